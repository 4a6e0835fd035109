"""One endpoint for `worker --processes N`: at a scrape, the parent adds up its children."""

import contextlib
import multiprocessing
import threading
import time
from collections.abc import Iterable, Iterator
from multiprocessing.connection import Connection

from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from dispatcher.runtime import Runtime
from dispatcher.telemetry.process import measured
from dispatcher.worker.worker import Worker

_SECONDS_TO_ANSWER = 2.0


class PoolMetrics(Collector):
    def __init__(self) -> None:
        self._children: list[_Child] = []
        self._lock = threading.Lock()

    def connect(self) -> Connection:
        """The end of a pipe for one more child, which passes it to `answering_parent`."""
        ours, theirs = multiprocessing.Pipe()
        self._children.append(_Child(ours))
        return theirs

    def collect(self) -> list[Metric]:
        with self._lock:
            for child in self._children:
                child.ask()
            deadline = time.monotonic() + _SECONDS_TO_ANSWER
            return _add_up(family for child in self._children for family in child.read(deadline))


class _Child:
    """One that is frozen or gone counts with its last answer, so that no counter ever falls."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._latest: list[Metric] = []
        self._owes_answer = False

    def ask(self) -> None:
        self.read(deadline=0)
        if not self._owes_answer:
            with contextlib.suppress(OSError):
                self._pipe.send(None)
                self._owes_answer = True

    def read(self, deadline: float) -> list[Metric]:
        with contextlib.suppress(EOFError, OSError):
            if self._owes_answer and self._pipe.poll(max(0, deadline - time.monotonic())):
                self._latest, self._owes_answer = self._pipe.recv(), False
        return self._latest


@contextlib.contextmanager
def answering_parent(pipe: Connection, runtime: Runtime, worker: Worker) -> Iterator[None]:
    def answer() -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                pipe.recv()
                pipe.send(metrics.collect())

    with measured(runtime, None, worker) as metrics:
        threading.Thread(target=answer, name="dispatcher-metrics", daemon=True).start()
        yield


def _add_up(families: Iterable[Metric]) -> list[Metric]:
    sums: dict[str, Metric] = {}
    places: dict[tuple[object, ...], int] = {}
    for family in families:
        empty = Metric(family.name, family.documentation, family.type)
        samples = sums.setdefault(family.name, empty).samples
        for sample in family.samples:
            place = places.setdefault((sample.name, *sample.labels.items()), len(samples))
            if place == len(samples):
                samples.append(sample)
            else:
                samples[place] = sample._replace(value=samples[place].value + sample.value)
    return list(sums.values())
