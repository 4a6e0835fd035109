"""How one worker is to run."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import psutil

from dispatcher.model.names import check_name
from dispatcher.model.options import check_integer
from dispatcher.runtime import Runtime

DEFAULT_CONCURRENCY = 64
MAX_CONCURRENCY = 100_000


class Wear(NamedTuple):
    """When a process is to be replaced. Each goes by its own count and its own memory."""

    max_runs: int | None = None
    max_memory: int | None = None

    def reason(self, runs: int) -> str | None:
        """Why this process, which has started so many attempts, is to start no more."""
        if self.max_runs is not None and runs >= self.max_runs:
            return f"it has started {runs:,} runs"
        if self.max_memory is not None and runs:
            used = psutil.Process().memory_info().rss
            return f"it uses {used / 2**20:,.0f} MiB" if used > self.max_memory else None
        return None


@dataclass
class WorkerOptions:
    concurrency: int = DEFAULT_CONCURRENCY
    queues: Sequence[str] | None = None
    process_slots: int | None = None
    """By default, one for each core."""
    load_app: Callable[[], Runtime] | None = None
    """Pickled, and called in a child process. Without it, no task gets a process."""
    wear: Wear = Wear()  # noqa: RUF009
    on_retiring: Callable[[], None] | None = None
    """Called when the worker has chosen to take no more work."""
    exit: Callable[[], None] | None = None
    """Ends the process at once, if that is the worker's to do. Safe on any thread."""

    def __post_init__(self) -> None:
        check_integer(self.concurrency, "concurrency", 1, MAX_CONCURRENCY)
        if self.process_slots is not None:
            check_integer(self.process_slots, "process_slots", 1, MAX_CONCURRENCY)
        names = [self.queues] if isinstance(self.queues, str) else self.queues or ()
        self.queues = [check_name(name, kind="queue name") for name in names] or None

    @property
    def children(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return min(self.process_slots or cores or 1, self.concurrency)
