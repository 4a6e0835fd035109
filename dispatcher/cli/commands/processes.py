"""`scheduler` and `worker`: the production processes."""

import functools
import gc
from typing import Annotated

import typer

from dispatcher.app import Dispatcher
from dispatcher.cli.apps import load_app
from dispatcher.cli.children import supervise
from dispatcher.cli.options import App, Level, LogLevel, Namespace, OptionalApp, Url
from dispatcher.cli.running import exit_now, run_until_signalled
from dispatcher.logs import configure_logging
from dispatcher.scheduler.idle import work_until_idle
from dispatcher.worker.worker import DEFAULT_CONCURRENCY

Concurrency = Annotated[int, typer.Option(min=1, help="Runs at once in each process.")]


def register(cli: typer.Typer) -> None:
    cli.command(rich_help_panel="Run")(scheduler)
    cli.command(rich_help_panel="Run")(worker)


def scheduler(
    name: OptionalApp = None,
    retire_all: Annotated[
        bool, typer.Option("--retire-all", help="Start even if that retires every schedule.")
    ] = False,
    url: Url = None,
    namespace: Namespace = None,
    log_level: LogLevel = Level.INFO,
) -> None:
    """Store the app's schedules, then lead or stand by. Without APP, it stores and retires none."""
    configure_logging(log_level)
    app = load_app(name, url, namespace) if name else Dispatcher(url, namespace=namespace)

    async def work() -> None:
        async with app:
            await app._scheduler(declaring=name is not None, retire_all=retire_all).run()

    run_until_signalled(work())


def worker(
    name: App,
    concurrency: Concurrency = DEFAULT_CONCURRENCY,
    queues: Annotated[
        list[str] | None, typer.Option(help="Serve only these queues, separated by commas.")
    ] = None,
    processes: Annotated[int, typer.Option(min=1, help="Worker processes to start.")] = 1,
    burst: Annotated[bool, typer.Option("--burst", help="Exit once nothing is due.")] = False,
    url: Url = None,
    namespace: Namespace = None,
    log_level: LogLevel = Level.INFO,
) -> None:
    """Run the app's handlers. SIGTERM drains: no new runs, and time for those under way."""
    names = [queue.strip() for listed in queues or () for queue in listed.split(",")] or None
    work = functools.partial(_work, name, url, namespace, log_level, concurrency, names, burst)
    if processes == 1:
        work()
    else:
        configure_logging(log_level)
        load_app(name, url, namespace)._compile()
        run_until_signalled(supervise(work, processes, may_finish=burst))


def _work(
    name: str,
    url: str | None,
    namespace: str | None,
    log_level: Level,
    concurrency: int,
    queues: list[str] | None,
    burst: bool,
) -> None:
    configure_logging(log_level)
    app = load_app(name, url, namespace)

    async def work() -> None:
        async with app:
            worker = app._worker(concurrency=concurrency, queues=queues, on_hang=exit_now)
            # What was imported lives for ever: spare the collector from walking it again and again.
            gc.freeze()
            await (work_until_idle(app._store, worker, None) if burst else worker.run())

    run_until_signalled(work())
