"""`scheduler` and `worker`: the production processes."""

import contextlib
import dataclasses
import gc
from multiprocessing.connection import Connection
from typing import Annotated

import typer

from dispatcher.app import Dispatcher
from dispatcher.cli.apps import load_app
from dispatcher.cli.children import supervise
from dispatcher.cli.options import App, Level, LogLevel, Namespace, OptionalApp, Url
from dispatcher.cli.running import exit_now, run_until_signalled
from dispatcher.declare.registry import compile_all
from dispatcher.declare.startup import new_scheduler, new_worker
from dispatcher.logs import configure_logging
from dispatcher.model.names import check_name
from dispatcher.runtime import runtime_of
from dispatcher.scheduler.idle import work_until_idle
from dispatcher.telemetry.metrics import METRICS_HOST, exposed
from dispatcher.worker.options import DEFAULT_CONCURRENCY, MAX_CONCURRENCY, WorkerOptions
from dispatcher.worker.worker import Worker

# Python's 700 is less than one batch of runs makes, all of it garbage a moment later.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 10_000

Concurrency = Annotated[
    int, typer.Option(min=1, max=MAX_CONCURRENCY, help="Runs at once in each process.")
]
MetricsPort = Annotated[
    int | None, typer.Option(min=0, max=65535, help="Serve Prometheus metrics on this port.")
]
MetricsHost = Annotated[str, typer.Option(help="The address for --metrics-port to listen on.")]


def register(cli: typer.Typer) -> None:
    cli.command(rich_help_panel="Run")(scheduler)
    cli.command(rich_help_panel="Run")(worker)


def scheduler(
    name: OptionalApp = None,
    retire_all: Annotated[
        bool, typer.Option("--retire-all", help="Start even if that retires every schedule.")
    ] = False,
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = METRICS_HOST,
    url: Url = None,
    namespace: Namespace = None,
    log_level: LogLevel = Level.INFO,
) -> None:
    """Store the app's schedules, then lead or stand by. Without APP, it stores and retires none."""
    configure_logging(log_level)
    app = load_app(name, url, namespace) if name else Dispatcher(url, namespace=namespace)

    async def work() -> None:
        async with app:
            scheduler = new_scheduler(
                runtime_of(app), declaring=name is not None, retire_all=retire_all
            )
            with exposed(runtime_of(app), metrics_host, metrics_port, scheduler=scheduler):
                await scheduler.run()

    run_until_signalled(work())


def worker(
    name: App,
    concurrency: Concurrency = DEFAULT_CONCURRENCY,
    queues: Annotated[
        list[str] | None, typer.Option(help="Serve only these queues, separated by commas.")
    ] = None,
    processes: Annotated[int, typer.Option(min=1, help="Worker processes to start.")] = 1,
    burst: Annotated[bool, typer.Option("--burst", help="Exit once nothing is due.")] = False,
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = METRICS_HOST,
    url: Url = None,
    namespace: Namespace = None,
    log_level: LogLevel = Level.INFO,
) -> None:
    """Run the app's handlers. SIGTERM drains: no new runs, and time for those under way."""
    listed = [queue.strip() for each in queues or () for queue in each.split(",")]
    names = [check_name(queue, kind="queue name") for queue in listed] or None
    process = _WorkerProcess(
        name, url, namespace, log_level, concurrency, names, burst, metrics_host, metrics_port
    )
    if processes == 1:
        process()
    else:
        _run_several(process, processes)


@dataclasses.dataclass(frozen=True)
class _WorkerProcess:
    name: str
    url: str | None
    namespace: str | None
    log_level: Level
    concurrency: int
    queues: list[str] | None
    burst: bool
    metrics_host: str
    metrics_port: int | None
    metrics_pipe: Connection | None = None
    """To a parent that serves the port for all of its children."""

    def __call__(self) -> None:
        configure_logging(self.log_level)
        run_until_signalled(self._work(load_app(self.name, self.url, self.namespace)))

    async def _work(self, app: Dispatcher) -> None:
        async with app:
            worker = new_worker(
                runtime_of(app), WorkerOptions(self.concurrency, self.queues, exit_now)
            )
            with self._measured(app, worker):
                # What was imported lives for ever: spare the collector from walking it again.
                gc.freeze()
                gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
                await (work_until_idle(worker, None) if self.burst else worker.run())

    def _measured(self, app: Dispatcher, worker: Worker) -> contextlib.AbstractContextManager[None]:
        if self.metrics_pipe is None:
            return exposed(runtime_of(app), self.metrics_host, self.metrics_port, worker=worker)
        from dispatcher.telemetry.pool import answering_parent

        return answering_parent(self.metrics_pipe, runtime_of(app), worker)


def _run_several(process: _WorkerProcess, count: int) -> None:
    configure_logging(process.log_level)
    compile_all(runtime_of(load_app(process.name, process.url, process.namespace)))
    children = [process] * count
    with contextlib.ExitStack() as exits:
        if process.metrics_port is not None:
            from dispatcher.telemetry.endpoint import listening
            from dispatcher.telemetry.pool import PoolMetrics

            pool = PoolMetrics()
            children = [dataclasses.replace(each, metrics_pipe=pool.connect()) for each in children]
            exits.enter_context(listening(pool, process.metrics_host, process.metrics_port))
        run_until_signalled(supervise(children, may_finish=process.burst))
