"""Play a pull-request shepherd through a workload, on a timer or on the real cadence policy.

Every wake sends the same prompt once, and the unit of cost is that prompt uncached: a "context".
A wake sooner than the cache lifetime after the last reads it from the cache; any other writes it.
The cache starts cold, and runs take no time.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise
from statistics import median

from dispatcher.cadence.policy import Cadence, is_idle
from dispatcher.cadence.workloads import HOUR, PullRequest, Workload
from dispatcher.money.prices import Multipliers


@dataclass(frozen=True, slots=True)
class Outcome:
    """Cost is in contexts. The times to a merge are in seconds, and None if nothing was merged."""

    wakes: int
    cache_hits: int
    cost: float
    cost_per_hour: float
    longest_sleep: float
    merged: int
    median_green_to_merge: float | None
    median_ready_to_merge: float | None
    worst_ready_to_merge: float | None


class _Shepherd:
    """Reports what the shepherd in handlers/ does, given what has happened by each wake."""

    def __init__(self, workload: Workload) -> None:
        self._unopened = deque(workload.pull_requests)
        self._cursors: dict[PullRequest, object] = {}
        self.merges: list[tuple[PullRequest, float]] = []

    def run(self, now: float) -> tuple[dict[str, str], bool]:
        while self._unopened and self._unopened[0].opened_at <= now:
            self._cursors[self._unopened.popleft()] = None
        waiting, worked = {}, False
        for pull, cursor in list(self._cursors.items()):
            _, state = self._cursors[pull] = pull.seen_at(now)
            worked |= self._cursors[pull] != cursor
            if state == "pending":
                waiting["ci"] = "a build is running"
            elif state == "ready":
                waiting["confirmation"] = "a merge was sent"
                self.merges.append((pull, now))
                del self._cursors[pull]
        return waiting, worked


def simulate(
    pace: timedelta | Cadence,
    workload: Workload,
    *,
    cache_ttl: timedelta,
    multipliers: Multipliers,
    webhooks: bool = True,
) -> Outcome:
    """`pace` is a fixed period or a policy. Webhooks wake only the policy."""
    shepherd = _Shepherd(workload)
    if isinstance(pace, Cadence):
        wakes = list(_self_paced(pace, shepherd, workload, webhooks))
    else:
        wakes = list(_fixed(pace, shepherd, workload))
    hits = sum(timedelta(seconds=b - a) < cache_ttl for a, b in pairwise(wakes))
    cost = round(hits * multipliers.read + (len(wakes) - hits) * multipliers.write, 9)
    from_green = [at - pull.green_at for pull, at in shepherd.merges]
    from_ready = [at - pull.ready_at for pull, at in shepherd.merges]
    return Outcome(
        wakes=len(wakes),
        cache_hits=hits,
        cost=cost,
        cost_per_hour=round(cost * HOUR / workload.seconds, 9),
        longest_sleep=max(b - a for a, b in pairwise([*wakes, workload.seconds])),
        merged=len(shepherd.merges),
        median_green_to_merge=median(from_green) if from_green else None,
        median_ready_to_merge=median(from_ready) if from_ready else None,
        worst_ready_to_merge=max(from_ready, default=None),
    )


def _fixed(period: timedelta, shepherd: _Shepherd, workload: Workload) -> Iterator[float]:
    slot = timedelta()
    while (now := slot.total_seconds()) < workload.seconds:
        shepherd.run(now)
        yield now
        slot += period


def _self_paced(
    cadence: Cadence, shepherd: _Shepherd, workload: Workload, webhooks: bool
) -> Iterator[float]:
    calls = [*(workload.webhooks() if webhooks else ()), float("inf")]
    now, streak = 0.0, 0
    while now < workload.seconds:
        waiting, worked = shepherd.run(now)
        yield now
        wakeup = cadence.decide(waiting, streak, worked=worked)
        streak = streak + 1 if is_idle(waiting, worked=worked) else 0
        now = min(now + wakeup.delay_seconds, calls[bisect_right(calls, now)])
