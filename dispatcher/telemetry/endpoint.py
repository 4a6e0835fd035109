"""Serves metrics over HTTP from a thread, so that a busy event loop cannot delay a scrape."""

import contextlib
import logging
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.registry import Collector

from dispatcher.errors import DispatcherError
from dispatcher.logs import log_event
from dispatcher.model.options import check_integer


@contextlib.contextmanager
def listening(collector: Collector, host: str, port: int) -> Iterator[None]:
    """Port 0 picks a free one, which the log then names."""
    check_integer(port, "metrics_port", 0, 65535)
    registry = CollectorRegistry()
    registry.register(collector)
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise DispatcherError(
            f"Cannot serve metrics on {host}:{port}: {error.strerror or error}. "
            "Give each process its own --metrics-port, and a --metrics-host of this machine."
        ) from None
    log_event(logging.INFO, "metrics_listening", host=host, port=server.server_port)
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
