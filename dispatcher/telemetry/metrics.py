"""The metrics port of a scheduler, a worker or both. Without a port, it loads and costs nothing."""

import contextlib
from collections.abc import Iterator

from dispatcher.runtime import Runtime
from dispatcher.scheduler.scheduler import Scheduler
from dispatcher.worker.worker import Worker

METRICS_HOST = "127.0.0.1"


@contextlib.contextmanager
def exposed(
    runtime: Runtime,
    host: str,
    port: int | None,
    *,
    scheduler: Scheduler | None = None,
    worker: Worker | None = None,
) -> Iterator[None]:
    if port is None:
        yield
        return
    from dispatcher.telemetry.endpoint import listening
    from dispatcher.telemetry.probes import probes_of
    from dispatcher.telemetry.process import measured

    probes = probes_of(runtime.store, worker, scheduler)
    with measured(runtime, scheduler, worker) as metrics, listening(metrics, probes, host, port):
        yield
