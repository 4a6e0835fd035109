"""Evidence that each job ran, and when, kept outside Redis and outside the system under test.

The tally is a memory-mapped file that the runner and every worker share. Marking a job costs a
clock read and two stores, the same for every system. Peers import this: standard library only.
"""

import mmap
import os
import time
from functools import cache
from pathlib import Path

_TIME_BYTES = 8


class BenchmarkFailed(Exception):
    """A measurement cannot be trusted, so it gets no figure."""


class Tally:
    """For each job index: how many times it ran, and the wall-clock time of the last."""

    def __init__(self, folder: Path) -> None:
        with (folder / "tally").open("r+b") as file:
            self._map = mmap.mmap(file.fileno(), 0)
        # Touch every page now, or a worker would seem to grow as it marks its way through.
        self._map[:: mmap.PAGESIZE]
        self.bytes = len(self._map)
        self.jobs = len(self._map) // (_TIME_BYTES + 1)
        self._counts_at = self.jobs * _TIME_BYTES
        self._times = memoryview(self._map)[: self._counts_at].cast("d")
        self._counts = memoryview(self._map)[self._counts_at :]
        self._ticks = folder / "ticks"

    @classmethod
    def create(cls, folder: Path, jobs: int) -> "Tally":
        (folder / "tally").write_bytes(bytes(max(jobs, 1) * (_TIME_BYTES + 1)))
        (folder / "ticks").touch()
        return cls(folder)

    def mark(self, index: int) -> None:
        self._times[index] = time.time()
        self._counts[index] += 1

    def tick(self, slot: float) -> None:
        now = time.time()
        with self._ticks.open("a") as file:
            print(slot, now, file=file)

    def ran(self) -> int:
        """How many distinct jobs have run."""
        return self.jobs - self._counts.tobytes().count(0)

    def times(self, first: int = 0, end: int | None = None) -> list[float]:
        """When each job ran, by index; 0 for one that has not."""
        return list(self._times[first:end])

    def ticks(self) -> list[tuple[float, float]]:
        """The slot and the start time of each scheduled run."""
        rows = (line.split() for line in self._ticks.read_text().splitlines())
        return [(float(slot), float(started)) for slot, started in rows]

    def rate(self, skip: int = 1, *, after: float = 0, limit: int | None = None) -> float:
        """Jobs a second from the `skip`th to run until the last, so start-up is left out.

        `after` and `limit` narrow it to the first `limit` jobs that ran after that time.
        """
        times = sorted(moment for moment in self._times if moment > after)[:limit]
        if len(times) <= skip:
            raise BenchmarkFailed(f"{len(times)} jobs are too few for a rate: raise --scale")
        return (len(times) - skip) / (times[-1] - times[skip - 1])

    def require_each_ran_once(self, end: int | None = None) -> None:
        counts = self._counts[:end].tobytes()
        missing = counts.count(0)
        if missing:
            raise BenchmarkFailed(f"{missing:,} of {len(counts):,} jobs never ran")
        repeated = len(counts) - counts.count(1)
        if repeated:
            raise BenchmarkFailed(f"{repeated:,} of {len(counts):,} jobs ran more than once")


@cache
def _shared() -> Tally:
    return Tally(Path(os.environ["BENCH_FOLDER"]))


def mark(index: int) -> int:
    """Record from a handler that job `index` ran. Returns the index, to be kept as the result."""
    _shared().mark(index)
    return index


def tick(slot: float | None = None) -> None:
    """Record from a handler that a scheduled run began; by default, for the last whole second."""
    _shared().tick(time.time() // 1 if slot is None else slot)
