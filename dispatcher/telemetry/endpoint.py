"""Serves metrics and probes over HTTP from threads, so that a busy event loop cannot delay them."""

import contextlib
import logging
import socket
import threading
from collections.abc import Iterable, Iterator
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import orjson
from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.registry import Collector

from dispatcher.errors import DispatcherError
from dispatcher.logs import log_event
from dispatcher.model.options import check_integer
from dispatcher.telemetry.probes import Probes


class _Handler(WSGIRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        """Probes and scrapes come every few seconds."""


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True

    def __init__(self, host: str, port: int) -> None:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        self.address_family, *_, address = found[0]
        super().__init__((str(address[0]), port), _Handler)


@contextlib.contextmanager
def listening(collector: Collector, probes: Probes, host: str, port: int) -> Iterator[None]:
    """Port 0 picks a free one, which the log then names."""
    check_integer(port, "metrics_port", 0, 65535)
    application = _application(collector, probes)
    try:
        server = _Server(host, port)
    except OSError as error:
        raise DispatcherError(
            f"Cannot serve metrics on {host}:{port}: {error.strerror or error}. "
            "Give each process its own --metrics-port, and a --metrics-host of this machine."
        ) from None
    with server:
        server.set_app(application)
        threading.Thread(target=server.serve_forever, name="dispatcher-port", daemon=True).start()
        log_event(logging.INFO, "metrics_listening", host=host, port=server.server_port)
        try:
            yield
        finally:
            server.shutdown()


def _application(collector: Collector, probes: Probes) -> WSGIApplication:
    registry = CollectorRegistry()
    registry.register(collector)
    metrics: WSGIApplication = make_wsgi_app(registry)
    by_path = {"/healthz": probes.health, "/readyz": probes.readiness}

    def respond(request: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if (probe := by_path.get(request["PATH_INFO"].rstrip("/"))) is None:
            return metrics(request, start)
        reason = probe()
        headers = [("Content-Type", "application/json"), ("Cache-Control", "no-store")]
        start("503 Service Unavailable" if reason else "200 OK", headers)
        body = {"status": "unavailable", "reason": reason} if reason else {"status": "ok"}
        return [] if request["REQUEST_METHOD"] == "HEAD" else [orjson.dumps(body)]

    return respond
