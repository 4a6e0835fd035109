"""What a simulated loop looks after."""

import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections import deque
from collections.abc import Sequence
from typing import Any

from dispatcher.cadence.loop import Findings
from dispatcher.cadence.simulation.workloads import PullRequest, Workload


class World(ABC):
    """Runs change it, so each pace gets its own."""

    def __init__(self, seconds: float, changes: Sequence[float], calls: Sequence[float]) -> None:
        self.seconds = seconds
        self.changes = sorted(changes)
        """When what a watch sees may change, other than by a run."""
        self.calls = sorted(calls)
        """When something outside would call `wake`."""
        self.reactions: list[float] = []
        """How long each thing that needed a run has waited for it."""

    @abstractmethod
    def view(self, now: float, before: Any = None) -> object:
        """What a watch returns, given its last result."""

    @abstractmethod
    def run(self, now: float) -> Findings:
        """Do what there is to do."""


def first_after(times: Sequence[float], now: float) -> float:
    place = bisect_right(times, now)
    return times[place] if place < len(times) else math.inf


class Repository(World):
    """Its runs do what the shepherd in handlers/ does."""

    def __init__(self, workload: Workload) -> None:
        pulls = workload.pull_requests
        changes = [at for pull in pulls for at in pull.changes]
        super().__init__(workload.seconds, changes, workload.webhooks())
        self.from_green: list[float] = []
        self._unopened = deque(pulls)
        self._cursors: dict[PullRequest, object] = {}

    def view(self, now: float, before: Any = None) -> object:
        seen = {(pull, pull.seen_at(now)) for pull in self._open(now)}
        return before if before is not None and seen <= before else seen

    def run(self, now: float) -> Findings:
        waiting, worked = {}, False
        for pull in self._open(now):
            seen = _, state = pull.seen_at(now)
            worked |= seen != self._cursors[pull]
            self._cursors[pull] = seen
            if state == "pending":
                waiting["ci"] = "a build is running"
            elif state == "ready":
                waiting["confirmation"] = "a merge was sent"
                self.reactions.append(now - pull.ready_at)
                self.from_green.append(now - pull.green_at)
                del self._cursors[pull]
        return Findings(waiting, worked)

    def _open(self, now: float) -> list[PullRequest]:
        while self._unopened and self._unopened[0].opened_at <= now:
            self._cursors[self._unopened.popleft()] = None
        return list(self._cursors)
