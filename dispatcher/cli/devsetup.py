"""What `dev` sets up around an app, with `--reload` or without: a Redis and a dashboard."""

import contextlib
import logging
import shutil
import socket
import sys

from dispatcher.app import Dispatcher
from dispatcher.cli.devserver import LOOPBACK, find_server, private_server
from dispatcher.duty import run_together
from dispatcher.errors import MissingExtra
from dispatcher.features import Client
from dispatcher.logs import log_event
from dispatcher.store.address import DEV_FOLDER

_NOTHING_IS_KEPT = (
    "no redis-server or valkey-server on PATH, so this runs on fakeredis: "
    "nothing is kept, and other processes cannot connect"
)
_LINUX_PACKAGES = {
    "apt-get": "install redis-server",
    "dnf": "install valkey",
    "apk": "add redis",
    "pacman": "-S valkey",
}


def start_redis(exits: contextlib.ExitStack) -> str:
    """The URL of a Redis for an app that names none. It lasts until `exits` is closed."""
    if (program := find_server()) is None:
        log_event(logging.WARNING, "in_memory", message=_NOTHING_IS_KEPT + _how_to_install())
        return "memory://"
    url = exits.enter_context(private_server(program))
    log_event(logging.INFO, "private_redis", program=program, folder=str(DEV_FOLDER))
    return url


def _how_to_install() -> str:
    if sys.platform == "darwin":
        return ". To get one, run: brew install redis"
    for tool, package in _LINUX_PACKAGES.items():
        if shutil.which(tool):
            return f". To get one, run: sudo {tool} {package}"
    return ""


def has_dashboard(app: Dispatcher) -> bool:
    try:
        from dispatcher.web.access import find_tokens
    except MissingExtra:
        log_event(
            logging.WARNING, "no_dashboard", message=str(MissingExtra("The dashboard", "web"))
        )
        return False
    find_tokens(app)  # refuses an unusable one before any run has started
    return True


def open_dashboard_port(port: int) -> socket.socket:
    """Listens, and prints the address."""
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        message = f"cannot use port {port} ({cause}), so the dashboard takes a free one"
        log_event(logging.WARNING, "port_taken", message=message)
        listener = socket.create_server((LOOPBACK, 0))
    print(f"Dashboard: http://{LOOPBACK}:{listener.getsockname()[1]}/", flush=True)
    return listener


async def serve_dashboard(client: Client, listener: socket.socket) -> None:
    """Runs until cancelled, and leaves `listener` open."""
    from dispatcher.web import serve_web

    await serve_web(client, sock=listener.dup())


async def serve_app(app: Dispatcher, listener: socket.socket | None, *, retire_all: bool) -> None:
    async with app:
        parts = [app.serve(retire_all=retire_all)]
        if listener is not None:
            parts.append(serve_dashboard(app, listener))
        await run_together(parts)
