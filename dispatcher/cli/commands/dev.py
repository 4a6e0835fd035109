"""`dev`: everything in one process, with a Redis of its own."""

import contextlib
import logging
import socket
from typing import Annotated

import typer

from dispatcher.app import Dispatcher
from dispatcher.cli.apps import load_app, point_at
from dispatcher.cli.devserver import LOOPBACK, find_server, private_server
from dispatcher.cli.options import Level, LogLevel, Namespace, OptionalApp, Url
from dispatcher.cli.running import run_until_signalled
from dispatcher.declare.registry import compile_all
from dispatcher.duty import run_together
from dispatcher.errors import MissingExtra
from dispatcher.logs import around_import, log_event
from dispatcher.model.durations import positive_millis
from dispatcher.runtime import runtime_of
from dispatcher.store.address import DEV_FOLDER

_NOTHING_IS_KEPT = (
    "no redis-server or valkey-server on PATH, so this runs on fakeredis: "
    "nothing is kept, and other processes cannot connect"
)


def register(cli: typer.Typer) -> None:
    cli.command(rich_help_panel="Run")(dev)


def dev(
    name: OptionalApp = None,
    duration: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="Stop after this long.")
    ] = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The dashboard's. If it is taken, a free one.")
    ] = 8000,
    url: Url = None,
    namespace: Namespace = None,
    log_level: LogLevel = Level.INFO,
) -> None:
    """Run scheduler, worker and dashboard together. APP defaults to app:app."""
    seconds = None if duration is None else positive_millis(duration, name="--for") / 1000
    with around_import(log_level):
        app = load_app(name or "app:app", url, namespace)
    compile_all(runtime_of(app))
    with contextlib.ExitStack() as exits:
        is_private = runtime_of(app).settings.url is None
        if is_private and (program := find_server()):
            point_at(app, exits.enter_context(private_server(program)))
            log_event(logging.INFO, "private_redis", program=program, folder=str(DEV_FOLDER))
        elif is_private:
            point_at(app, "memory://")
            log_event(logging.WARNING, "in_memory", message=_NOTHING_IS_KEPT)
        listener = exits.enter_context(_listen(port)) if _has_dashboard(app) else None
        run_until_signalled(
            _serve(app, listener, retire_all=is_private),
            seconds=seconds,
            drain_ms=runtime_of(app).settings.drain,
        )


def _has_dashboard(app: Dispatcher) -> bool:
    try:
        from dispatcher.web.access import find_tokens
    except MissingExtra:
        log_event(
            logging.WARNING, "no_dashboard", message=str(MissingExtra("The dashboard", "web"))
        )
        return False
    find_tokens(app)  # refuses an unusable one before any run has started
    return True


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        message = f"cannot use port {port} ({cause}), so the dashboard takes a free one"
        log_event(logging.WARNING, "port_taken", message=message)
        return socket.create_server((LOOPBACK, 0))


async def _serve(app: Dispatcher, listener: socket.socket | None, *, retire_all: bool) -> None:
    async with app:
        parts = [app.serve(retire_all=retire_all)]
        if listener is not None:
            from dispatcher.web import serve_web

            print(f"Dashboard: http://{LOOPBACK}:{listener.getsockname()[1]}/", flush=True)
            parts.append(serve_web(app, sock=listener))
        await run_together(parts)
