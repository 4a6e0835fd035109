"""`dev`: everything in one process, with a Redis of its own."""

import contextlib
import logging
from typing import Annotated

import typer

from dispatcher.app import Dispatcher
from dispatcher.cli.apps import load_app, point_at
from dispatcher.cli.devserver import find_server, private_server
from dispatcher.cli.options import Level, LogLevel, Namespace, OptionalApp, Url
from dispatcher.cli.running import run_until_signalled
from dispatcher.logs import configure_logging, log_event
from dispatcher.model.durations import positive_millis
from dispatcher.store.address import DEV_FOLDER


def register(cli: typer.Typer) -> None:
    cli.command(rich_help_panel="Run")(dev)


def dev(
    name: OptionalApp = None,
    duration: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="Stop after this long.")
    ] = None,
    url: Url = None,
    namespace: Namespace = None,
    log_level: LogLevel = Level.INFO,
) -> None:
    """Run scheduler and worker together. APP defaults to app:app."""
    seconds = None if duration is None else positive_millis(duration, name="--for") / 1000
    configure_logging(log_level)
    app = load_app(name or "app:app", url, namespace)
    app._compile()
    with contextlib.ExitStack() as exits:
        is_private = app._settings.url is None
        if is_private and (program := find_server()):
            point_at(app, exits.enter_context(private_server(program)))
            log_event(logging.INFO, "private_redis", program=program, folder=str(DEV_FOLDER))
        elif is_private:
            point_at(app, "memory://")
            log_event(logging.WARNING, "in_memory", message=_NOTHING_IS_KEPT)
        run_until_signalled(_serve(app, retire_all=is_private), seconds=seconds)


async def _serve(app: Dispatcher, *, retire_all: bool) -> None:
    async with app:
        await app.serve(retire_all=retire_all)


_NOTHING_IS_KEPT = (
    "no redis-server or valkey-server on PATH, so this runs on fakeredis: "
    "nothing is kept, and other processes cannot connect"
)
