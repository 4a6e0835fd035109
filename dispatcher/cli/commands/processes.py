"""`scheduler` and `worker`: the production processes."""

import contextlib
import dataclasses
import gc
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Annotated

import typer
from pydantic import ByteSize, TypeAdapter, ValidationError

from dispatcher.app import Dispatcher
from dispatcher.cli.apps import load_app
from dispatcher.cli.children import supervise
from dispatcher.cli.options import App, Level, LogLevel, Namespace, OptionalApp, Url
from dispatcher.cli.running import exit_now, run_until_signalled
from dispatcher.declare.registry import compile_all
from dispatcher.declare.startup import new_scheduler, new_worker
from dispatcher.logs import around_import
from dispatcher.model.names import check_name, shown
from dispatcher.runtime import Runtime, runtime_of
from dispatcher.scheduler.idle import work_until_idle
from dispatcher.settings import MEBIBYTE
from dispatcher.store import background
from dispatcher.telemetry.metrics import METRICS_HOST, exposed
from dispatcher.worker.options import DEFAULT_CONCURRENCY, MAX_CONCURRENCY, Wear, WorkerOptions
from dispatcher.worker.worker import Worker

# Python's 700 is less than one batch of runs makes, all of it garbage a moment later.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 10_000

Concurrency = Annotated[
    int, typer.Option(min=1, max=MAX_CONCURRENCY, help="Runs at once in each process.")
]
MetricsPort = Annotated[
    int | None,
    typer.Option(min=0, max=65535, help="Serve /metrics, /healthz and /readyz on this port."),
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
    with around_import(log_level):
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
    process_slots: Annotated[
        int | None,
        typer.Option(min=1, help='Children of each for executor="process". Default: the cores.'),
    ] = None,
    max_runs: Annotated[
        int | None, typer.Option(min=1, help="Replace a process after this many runs.")
    ] = None,
    max_memory: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Replace a process that has grown past this, as 500MB."),
    ] = None,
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
    wear = Wear(max_runs, None if max_memory is None else _read_size(max_memory))
    options = WorkerOptions(concurrency, names, process_slots, wear=wear)
    process = _WorkerProcess(
        name, url, namespace, log_level, options, burst, metrics_host, metrics_port
    )
    if processes == 1 and wear == Wear():
        process()
    else:
        _supervise(process, processes)


def _read_size(text: str) -> int:
    try:
        size = int(TypeAdapter(ByteSize).validate_python(text))
    except ValidationError:
        size = 0
    if size < MEBIBYTE:
        raise ValueError(f"--max-memory: must be a size such as 500MB or 2GiB, not {shown(text)}.")
    return size


@dataclasses.dataclass(frozen=True)
class _WorkerProcess:
    name: str
    url: str | None
    namespace: str | None
    log_level: Level
    options: WorkerOptions
    burst: bool
    metrics_host: str
    metrics_port: int | None
    pipes: tuple[Connection, tuple[Connection, Connection]] | None = None
    """For metrics and for probes, to a parent that serves the port for all of its children."""

    def load(self) -> Runtime:
        with around_import(self.log_level):
            return runtime_of(load_app(self.name, self.url, self.namespace))

    def __call__(self, on_retiring: Callable[[], None] | None = None) -> None:
        runtime = self.load()
        options = dataclasses.replace(self.options, on_retiring=on_retiring, exit=exit_now)
        workers: list[Worker] = []

        async def work() -> None:
            workers.append(worker := new_worker(runtime, options, app_name=self.name))
            try:
                with self._measured(runtime, worker):
                    # What was imported lives for ever: spare the collector from walking it again.
                    gc.freeze()
                    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
                    await (work_until_idle(worker, None) if self.burst else worker.run())
            finally:
                await runtime.aclose()

        def last_words() -> None:
            for worker in workers:
                background.renewals.run(worker.farewell.say())

        run_until_signalled(work(), drain_ms=runtime.settings.drain, last_words=last_words)

    def _measured(
        self, runtime: Runtime, worker: Worker
    ) -> contextlib.AbstractContextManager[None]:
        if self.pipes is None:
            return exposed(runtime, self.metrics_host, self.metrics_port, worker=worker)
        from dispatcher.telemetry.pool import answering_parent
        from dispatcher.telemetry.pool_probes import answer_probes

        for_metrics, for_probes = self.pipes
        answer_probes(for_probes, runtime.store, worker)
        return answering_parent(for_metrics, runtime, worker)


def _supervise(process: _WorkerProcess, count: int) -> None:
    compile_all(process.load())
    if process.metrics_port is None:
        return run_until_signalled(supervise(lambda: process, count, may_finish=process.burst))
    from dispatcher.telemetry.endpoint import listening
    from dispatcher.telemetry.pool import PoolMetrics
    from dispatcher.telemetry.pool_probes import PoolProbes

    metrics, pool = PoolMetrics(), PoolProbes()

    def measured() -> _WorkerProcess:
        return dataclasses.replace(process, pipes=(metrics.connect(), pool.connect()))

    with listening(metrics, pool.probes, process.metrics_host, process.metrics_port):
        return run_until_signalled(supervise(measured, count, may_finish=process.burst))
