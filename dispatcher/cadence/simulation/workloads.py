"""Seeded pull-request traffic for the simulator. Times are seconds from Monday 00:00."""

from dataclasses import dataclass
from random import Random
from typing import Literal

HOUR = 3600
DAY = 24 * HOUR
WEEK = 7 * DAY
_WEBHOOK_LAG = 2


@dataclass(frozen=True, slots=True)
class Build:
    pushed_at: int
    ends_at: int


@dataclass(frozen=True, slots=True)
class PullRequest:
    """Every build but the last fails. The approval is of the last push."""

    builds: tuple[Build, ...]
    approved_at: int

    @property
    def opened_at(self) -> int:
        return self.builds[0].pushed_at

    @property
    def green_at(self) -> int:
        return self.builds[-1].ends_at

    @property
    def ready_at(self) -> int:
        return max(self.green_at, self.approved_at)

    @property
    def changes(self) -> list[int]:
        return [*(at for x in self.builds for at in (x.pushed_at, x.ends_at)), self.approved_at]

    def seen_at(self, now: float) -> tuple[Build, Literal["pending", "failed", "green", "ready"]]:
        """The head commit's build, and how the pull request stands."""
        build = next(build for build in reversed(self.builds) if build.pushed_at <= now)
        if now < build.ends_at:
            return build, "pending"
        if build != self.builds[-1]:
            return build, "failed"
        return build, "ready" if now >= self.approved_at else "green"


@dataclass(frozen=True, slots=True)
class Workload:
    description: str
    seconds: float
    pull_requests: tuple[PullRequest, ...] = ()

    def webhooks(self) -> list[int]:
        """Pushes and reviews notify. The end of a build does not: that has to be polled."""
        pushes = [build.pushed_at for pull in self.pull_requests for build in pull.builds]
        reviews = [pull.approved_at for pull in self.pull_requests]
        return sorted(at + _WEBHOOK_LAG for at in pushes + reviews)


def quiet(seconds: float = HOUR) -> Workload:
    return Workload("Nothing happens.", seconds)


def team_week(*, bursts_a_day: int, seed: int, seconds: float = WEEK) -> Workload:
    random = Random(seed)
    pulls = []
    for day in range(int(seconds // DAY) + 1):
        if day % 7 >= 5:
            continue
        for _ in range(bursts_a_day):
            burst = day * DAY + _between(random, 9 * HOUR, 17 * HOUR)
            for _ in range(_between(random, 1, 3)):
                pulls.append(_pull_request(random, burst + _between(random, 0, 20 * 60)))
    pulls = sorted((p for p in pulls if p.opened_at < seconds), key=lambda p: p.opened_at)
    description = (
        f"{len(pulls)} pull requests (seed {seed}): on weekdays, {bursts_a_day} bursts between"
        " 09:00 and 17:00, each of 1 to 3 within 20 minutes. A build takes 3 to 8 minutes; 30%"
        " fail and are pushed again 5 to 45 minutes later. 40% are approved 1 to 5 minutes after"
        " the last push, the rest after 10 to 120."
    )
    return Workload(description, seconds, tuple(pulls))


def _pull_request(random: Random, pushed_at: int) -> PullRequest:
    builds = []
    while True:
        builds.append(Build(pushed_at, pushed_at + _between(random, 3 * 60, 8 * 60)))
        if random.random() >= 0.3:
            break
        pushed_at = builds[-1].ends_at + _between(random, 5 * 60, 45 * 60)
    soonest, latest = (60, 5 * 60) if random.random() < 0.4 else (10 * 60, 120 * 60)
    return PullRequest(tuple(builds), approved_at=pushed_at + _between(random, soonest, latest))


def _between(random: Random, low: int, high: int) -> int:
    # Of the generator's methods only random() is promised to repeat across Python versions.
    return low + int(random.random() * (high - low + 1))
