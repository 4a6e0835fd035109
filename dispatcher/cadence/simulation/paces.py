"""The ways to decide when to call the model. Each runs a world, and yields its wakes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from dispatcher.cadence.loop import CacheUse, Findings, Memory, step
from dispatcher.cadence.policy import Cadence
from dispatcher.cadence.simulation.worlds import World, first_after
from dispatcher.model.durations import SECOND
from dispatcher.money.prices import Multipliers


class Cache(NamedTuple):
    ttl: float
    prices: Multipliers = Multipliers()

    @property
    def write(self) -> float:
        return self.prices.write_for(round(self.ttl * SECOND))


class Pace(Protocol):
    def wakes(self, world: World, cache: Cache) -> Iterator[float]: ...


@dataclass(frozen=True)
class Timer:
    period: float

    def wakes(self, world: World, cache: Cache) -> Iterator[float]:
        for slot in range(math.ceil(world.seconds / self.period)):
            world.run(now := round(slot * self.period, 3))
            yield now


@dataclass(frozen=True)
class Recorded:
    times: Sequence[float]

    def wakes(self, world: World, cache: Cache) -> Iterator[float]:
        for now in self.times:
            world.run(now)
            yield now


@dataclass(frozen=True)
class OnChange:
    """A timer that only looks, and calls the model when it sees something new."""

    period: float

    def wakes(self, world: World, cache: Cache) -> Iterator[float]:
        watch, now = _Watch(world, self.period), 0.0
        while now < world.seconds:
            world.run(now)
            yield now
            now = watch.next_change(now, world.seconds)


@dataclass(frozen=True)
class Foresight:
    """The floor for a loop that answers each change at the look that sees it.

    It knows how long each gap will be, and keeps the cache warm through just those where that pays.
    """

    period: float

    def wakes(self, world: World, cache: Cache) -> Iterator[float]:
        last = 0.0
        for now in OnChange(self.period).wakes(world, cache):
            reads = math.floor((now - last) / cache.ttl) + 1
            if reads * cache.prices.read < cache.write:
                yield from (last + (now - last) * n / reads for n in range(1, reads))
            yield (last := now)


@dataclass(frozen=True)
class Loop:
    """A self-paced schedule, which takes the very step that workers take."""

    cadence: Cadence
    watch_every: float | None = None
    webhooks: bool = False

    def wakes(self, world: World, cache: Cache) -> Iterator[float]:
        watch = _Watch(world, self.watch_every) if self.watch_every else None
        now, memory, keeps_warm = 0.0, Memory(), False
        while now < world.seconds:
            found = Findings(keep_warm=True) if keeps_warm else world.run(now)
            yield now
            millis = round(now * SECOND)
            found = replace(found, call=CacheUse(millis, cached=True))
            wakeup, memory = step(
                self.cadence, memory, found, millis, watched=bool(watch), prices=cache.prices
            )
            due = now + wakeup.delay_seconds
            called = first_after(world.calls, now) if self.webhooks else math.inf
            woken = min(called, watch.next_change(now, min(due, called))) if watch else called
            keeps_warm = wakeup.keep_warm and due <= woken and due < called
            now = min(due, woken)


class _Watch:
    def __init__(self, world: World, period: float) -> None:
        self._world, self._period = world, period
        self._look, self._seen = 0, world.view(0)

    def next_change(self, ran_at: float, before: float) -> float:
        """The first look before then that sees a change, or infinity.

        It makes only the looks that can: the one after the last run, and after each outside change.
        """
        look = max(self._look + 1, self._look_for(ran_at))
        while (at := round(look * self._period, 3)) < before:
            self._look = look
            if (view := self._world.view(at, self._seen)) != self._seen:
                self._seen = view
                return at
            if (change := first_after(self._world.changes, at)) == math.inf:
                break
            look = self._look_for(change)
        return math.inf

    def _look_for(self, time: float) -> int:
        return math.ceil(round(time / self._period, 9))
