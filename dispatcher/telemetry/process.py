"""What one scheduler or worker process measures. Every series here can be added up."""

import contextlib
from collections.abc import Iterator

from prometheus_client import ProcessCollector
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from dispatcher.runtime import Runtime
from dispatcher.scheduler.scheduler import Scheduler
from dispatcher.store import background
from dispatcher.telemetry.attempts import AttemptFigures
from dispatcher.telemetry.families import Families
from dispatcher.telemetry.fleet import add_fleet
from dispatcher.telemetry.pacing import PacingFigures
from dispatcher.worker.worker import Worker

_RESOURCES = ("process_cpu_seconds", "process_resident_memory_bytes", "process_open_fds")


class ProcessMetrics(Collector):
    def __init__(
        self, runtime: Runtime, scheduler: Scheduler | None, worker: Worker | None
    ) -> None:
        self.attempts = AttemptFigures(runtime.tasks if worker else ())
        self.pacing = PacingFigures(runtime.schedules)
        self._runtime = runtime
        self._scheduler = scheduler
        self._worker = worker
        self._resources = ProcessCollector(registry=None)

    def collect(self) -> list[Metric]:
        """Blocks, so it must not be called on an event loop."""
        families = Families(self._runtime.settings.namespace)
        families.extend(each for each in self._resources.collect() if each.name in _RESOURCES)
        self.pacing.add_to(families)
        if self._worker is not None:
            self.attempts.add_to(families)
            running = len(self._worker.exchange.attempts.running)
            families.gauge("worker_running_attempts", "Attempts executing here now.", running)
        if self._scheduler is not None:
            leading = self._scheduler.election.term is not None
            families.gauge("scheduler_leading", "Whether this scheduler is the leader.", leading)
            if leading:
                background.blocking.run(add_fleet(families, self._runtime.store, as_leader=True))
        return families.collect()


@contextlib.contextmanager
def measured(
    runtime: Runtime, scheduler: Scheduler | None, worker: Worker | None
) -> Iterator[ProcessMetrics]:
    metrics = ProcessMetrics(runtime, scheduler, worker)
    on_endings, on_event = runtime.hooks.on_endings, runtime.store.on_event
    recorders = [metrics.attempts.record, metrics.pacing.record_usage]
    on_endings += recorders
    on_event.append(metrics.pacing.record_event)
    try:
        yield metrics
    finally:
        on_event.remove(metrics.pacing.record_event)
        for recorder in recorders:
            on_endings.remove(recorder)
