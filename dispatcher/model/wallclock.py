"""Turns a cron's days and times of day into instants in a zone, forwards and backwards.

Clock changes follow Debian cron. A fixed time that is repeated fires the first time, and one that
is skipped fires when the gap ends. A wildcard follows the real clock: both passes, and no gap.
"""

import functools
from bisect import bisect_right
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from dispatcher.model.cron import Cron
from dispatcher.model.times import localize, readings, to_datetime

_ONE_DAY = timedelta(days=1)
_MILLISECOND = timedelta(milliseconds=1)
# More matching days than this in a row with no slot: the times all lie in a yearly gap.
_MAX_EMPTY_DAYS = 60


class _Day(NamedTuple):
    """One local day's slots: `base` plus each of `offsets`, ascending."""

    base: int
    offsets: tuple[int, ...]
    clocks_change: bool

    def after(self, ms: int) -> list[int]:
        index = bisect_right(self.offsets, ms - self.base)
        return [self.base + offset for offset in self.offsets[index : index + 1]]

    def at_or_before(self, ms: int) -> list[int]:
        index = bisect_right(self.offsets, ms - self.base)
        return [self.base + self.offsets[index - 1]] if index else []


def next_match(cron: Cron, zone: tzinfo, ms: int) -> int:
    """The first instant strictly after `ms`."""
    # Clocks that go back over midnight interleave two days, so look one day to each side.
    day = to_datetime(ms).astimezone(zone).date() - _ONE_DAY
    found: list[int] = []
    for _ in range(_MAX_EMPTY_DAYS):
        day = cron.day_from(day)
        slots = _slots_on(cron, zone, day)
        settled = bool(found) or not slots.clocks_change
        found += slots.after(ms)
        if found and settled:
            return min(found)
        day += _ONE_DAY
    raise ValueError(
        f'The cron expression "{cron.text}" never matches in {zone}: clocks skip those times. '
        "Choose another hour."
    )


def previous_match(cron: Cron, zone: tzinfo, ms: int) -> int | None:
    """The last instant that is `ms` or earlier."""
    day = to_datetime(ms).astimezone(zone).date() + _ONE_DAY
    found: list[int] = []
    for _ in range(_MAX_EMPTY_DAYS):
        day = cron.day_until(day)
        slots = _slots_on(cron, zone, day)
        settled = bool(found) or not slots.clocks_change
        found += slots.at_or_before(ms)
        if found and settled:
            break
        day -= _ONE_DAY
    return max(found, default=None)


def _slots_on(cron: Cron, zone: tzinfo, day: date) -> _Day:
    midnight = _steady_midnight(zone, day)
    if midnight is not None:
        return _Day(midnight, cron.times, clocks_change=False)
    return _Day(0, _across_a_change(cron, zone, day), clocks_change=True)


@functools.lru_cache(maxsize=4096)
def _steady_midnight(zone: tzinfo, day: date) -> int | None:
    """When `day` starts, or None if clocks change during it."""
    edges = [
        datetime.combine(day, clock, zone).replace(fold=fold)
        for clock in (time.min, time.max)
        for fold in (0, 1)
    ]
    return _millis(edges[0]) if len({edge.utcoffset() for edge in edges}) == 1 else None


@functools.lru_cache(maxsize=256)
def _across_a_change(cron: Cron, zone: tzinfo, day: date) -> tuple[int, ...]:
    instants: set[datetime] = set()
    for offset in cron.times:
        wall = datetime.combine(day, time()) + offset * _MILLISECOND
        instants.update(readings(wall, zone) if cron.follows_real_clock else [localize(wall, zone)])
    return tuple(sorted(map(_millis, instants)))


def _millis(instant: datetime) -> int:
    return (instant.astimezone(UTC) - to_datetime(0)) // _MILLISECOND
