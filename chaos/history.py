"""What the processes did, in files of their own, so that it does not depend on Redis."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import orjson

Event = dict[str, Any]


def find_epoch(wall: Callable[[], float], steady: Callable[[], float]) -> float:
    """Losing the CPU between two readings makes their difference too small, so take the largest."""
    return max(wall() - steady() for _ in range(10))


# Taken on import, which is before `launch` sets the process's clock wrong.
_EPOCH = find_epoch(time.time, time.monotonic)


def true_time() -> float:
    """Milliseconds by the machine's real clock, which is also Redis's."""
    return (_EPOCH + time.monotonic()) * 1000


def record(kind: str, **fields: object) -> None:
    """One unbuffered write, so a SIGKILL cannot lose the record of something that happened."""
    event = {"kind": kind, "at": true_time(), **fields}
    os.write(_journal(), orjson.dumps(event, option=orjson.OPT_APPEND_NEWLINE))


@cache
def _journal() -> int:
    return os.open(os.environ["CHAOS_JOURNAL"], os.O_WRONLY | os.O_CREAT | os.O_APPEND)


@dataclass
class History:
    """Events by kind:

    start     a handler began: task, run, attempt, and its label, slot or inputs
    end       it returned: run, attempt
    ready     a worker or a producer has started
    acked     an enqueue was acknowledged: task, runs
    published likewise a publish: label
    refused   either was refused, with the promise that nothing was written: labels
    cancel    a producer is about to cancel a run
    pulse     a worker has made a write, and says whether it `has_room`
    look      the observer has seen who the `leader` is
    listing   it has listed the unfinished `runs` of a task, beginning at `since`
    script    it has found a script in the slow log: ms, command
    active    a `schedule` is to fire at least once a second from now on
    fault     the name and target of a fault
    mended    a fault on Redis or on the whole fleet is over: name, since
    step      Redis's clock is about to be set `to` another time
    exit      a process ended in a way that nobody asked for
    launch    a process was started, with its clock off by `skew` seconds
    timeout   the trial gave up waiting for something
    single    a `schedule` is to fire so many `times` in the whole trial
    calm      the last fault is over
    pausing   the schedules are about to be paused
    """

    events: dict[str, list[Event]] = field(default_factory=dict)
    _offsets: dict[Path, int] = field(default_factory=dict)

    def __getitem__(self, kind: str) -> list[Event]:
        return self.events.setdefault(kind, [])

    def add(self, kind: str, **fields: object) -> None:
        self[kind].append({"kind": kind, "at": true_time(), "process": "trial", **fields})

    def read(self, folder: Path) -> None:
        """Take in the whole lines that the journals have gained."""
        for path in folder.glob("*.journal"):
            with path.open("rb") as journal:
                journal.seek(self._offsets.get(path, 0))
                lines, newline, _ = journal.read().rpartition(b"\n")
            self._offsets[path] = self._offsets.get(path, 0) + len(lines + newline)
            for event in map(orjson.loads, lines.splitlines()):
                event["process"] = path.stem
                self[event["kind"]].append(event)
