"""Serves the API with uvicorn, as one task among others on the caller's event loop."""

import asyncio
import contextlib
import logging
import socket
from collections.abc import Iterator

import uvicorn

from dispatcher.features import Client
from dispatcher.logs import log_event
from dispatcher.web.access import find_tokens, is_loopback
from dispatcher.web.api import create_app

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8000
_SECONDS_TO_FINISH = 10
# Longer than the 60 s for which load balancers commonly reuse an idle connection.
_KEEP_ALIVE_SECONDS = 75


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to whoever runs the loop."""
        yield


async def serve_web(
    client: Client,
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    *,
    sock: socket.socket | None = None,
) -> None:
    """Serve until cancelled, then finish the requests under way.

    Port 0 picks a free one. A bound `sock` stands in for host and port, and is closed at the end.
    Raises `ValueError` for a host beyond loopback with no token, and `OSError` if it cannot listen.
    """
    api, has_token = create_app(client), bool(find_tokens(client))
    config = uvicorn.Config(
        api,
        lifespan="off",
        ws="none",
        log_config=None,
        log_level=logging.WARNING,  # `web_listening` says what its start-up lines would
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    server = _Server(config)
    with sock or await _bind(host, port, has_token) as listener:
        address, port = listener.getsockname()[:2]
        _check_exposure(address, has_token)
        # Accepted sockets inherit it. Without it, a body waits 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        listener.listen()
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        serving = asyncio.create_task(server.serve([listener]))
        log_event(logging.INFO, "web_listening", url=url, token_required=has_token)
        try:
            await asyncio.shield(serving)
        finally:
            server.should_exit = True
            api.state.polls.end()
            await serving


async def _bind(host: str, port: int, has_token: bool) -> socket.socket:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(
            host.strip("[]") or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
        )
        # IPv4 first: a name such as localhost has both, and every client tries that one.
        family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        _check_exposure(str(address[0]), has_token)
        both = address[0] == "::" and socket.has_dualstack_ipv6()
        return socket.create_server(address, family=family, dualstack_ipv6=both)
    except OSError as error:
        cause = str(error.strerror or error).partition(" (while")[0]
        raise OSError(
            f"Cannot listen on {host!r}, port {port}: {cause}. Choose another --host or --port."
        ) from None


def _check_exposure(address: str, has_token: bool) -> None:
    if not (has_token or is_loopback(address)):
        raise ValueError(
            f"Whoever reaches {address} could start and cancel runs. Set DISPATCHER_TOKEN to "
            f"serve there, or stay on {DEFAULT_HOST}."
        )
