"""`dev`: a scheduler, a worker and the dashboard together, with a Redis of their own."""

import contextlib
from typing import Annotated

import typer

from dispatcher.cli.apps import load_app, point_at
from dispatcher.cli.devsetup import has_dashboard, open_dashboard_port, serve_app, start_redis
from dispatcher.cli.options import Level, LogLevel, Namespace, OptionalApp, Url
from dispatcher.cli.running import run_until_signalled
from dispatcher.declare.registry import compile_all
from dispatcher.logs import around_import, configure_logging
from dispatcher.model.durations import positive_millis
from dispatcher.runtime import runtime_of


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
    reload: Annotated[
        bool, typer.Option("--reload", help="Restart the app when a .py or .yaml file changes.")
    ] = False,
    url: Url = None,
    namespace: Namespace = None,
    log_level: LogLevel = Level.INFO,
) -> None:
    """Run scheduler, worker and dashboard together. APP defaults to app:app."""
    name = name or "app:app"
    seconds = None if duration is None else positive_millis(duration, name="--for") / 1000
    if reload:
        from dispatcher.cli.reloading import AppProcess, keep_reloading

        configure_logging(log_level)
        process = AppProcess(name, url, namespace, log_level)
        run_until_signalled(keep_reloading(process, port), seconds=seconds)
        return

    with around_import(log_level):
        app = load_app(name, url, namespace)
    compile_all(runtime_of(app))
    with contextlib.ExitStack() as exits:
        if is_private := runtime_of(app).settings.url is None:
            point_at(app, start_redis(exits))
        listener = exits.enter_context(open_dashboard_port(port)) if has_dashboard(app) else None
        run_until_signalled(
            serve_app(app, listener, retire_all=is_private),
            seconds=seconds,
            drain_ms=runtime_of(app).settings.drain,
        )
