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
_SECONDS_FOR_LAST_ANSWER = 0.2


class PoolMetrics(Collector):
    def __init__(self) -> None:
        self._children: list[_Child] = []
        self._of_the_gone: list[Metric] = []
        self._lock = threading.Lock()

    def connect(self) -> Connection:
        """The end of a pipe for one more child, which passes it to `answering_parent`."""
        ours, theirs = multiprocessing.Pipe()
        with self._lock:
            # What children that have gone had counted stays in the sum, so that no counter falls.
            gone = [child for child in self._children if child.has_gone()]
            self._of_the_gone = _add_up([*self._of_the_gone, *(x for c in gone for x in c.read(0))])
            self._children = [*(c for c in self._children if c not in gone), _Child(ours)]
        return theirs

    def collect(self) -> list[Metric]:
        with self._lock:
            for child in self._children:
                child.ask()
            deadline = time.monotonic() + _SECONDS_TO_ANSWER
            answers = [family for child in self._children for family in child.read(deadline)]
            return _add_up([*self._of_the_gone, *answers])


class _Child:
    """One that is frozen counts with its last answer, and one that has gone with its counts."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._latest: list[Metric] = []
        self._owes_answer = self._has_gone = False

    def has_gone(self) -> bool:
        self.read(deadline=0)
        return self._has_gone

    def ask(self) -> None:
        if not self.has_gone() and not self._owes_answer:
            with contextlib.suppress(OSError):
                self._pipe.send(None)
                self._owes_answer = True

    def read(self, deadline: float) -> list[Metric]:
        try:
            while self._pipe.poll(max(0, deadline - time.monotonic()) * self._owes_answer):
                self._latest, self._owes_answer = self._pipe.recv(), False
        except (EOFError, OSError):
            self._latest = [family for family in self._latest if family.type != "gauge"]
            self._has_gone = True
        return self._latest


@contextlib.contextmanager
def answering_parent(pipe: Connection, runtime: Runtime, worker: Worker) -> Iterator[None]:
    sending = threading.Lock()

    def send() -> None:
        with sending:
            pipe.send(metrics.collect())

    def answer() -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                pipe.recv()
                send()

    def say_last() -> None:
        with contextlib.suppress(OSError):
            send()

    with measured(runtime, None, worker) as metrics:
        threading.Thread(target=answer, name="dispatcher-metrics", daemon=True).start()
        try:
            yield
        finally:
            # In a thread, since a large answer blocks until the parent next reads.
            last = threading.Thread(target=say_last, daemon=True)
            last.start()
            last.join(_SECONDS_FOR_LAST_ANSWER)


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
