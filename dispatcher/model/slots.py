"""When a schedule's slots fall. Pure arithmetic, in epoch milliseconds."""

from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from typing import Protocol, Unpack

from dispatcher.model import jitter, times
from dispatcher.model.cron import Cron, parse_cron
from dispatcher.model.durations import HOUR, MINUTE, SECOND
from dispatcher.model.names import shown
from dispatcher.model.schedule import (
    ScheduleDefinition,
    ScheduleError,
    ScheduleOptions,
    define_schedule,
)
from dispatcher.model.wallclock import next_match, previous_match

MAX_PREVIEW = 100_000
_YEAR_5000 = 95_617_584_000_000


class Slots(Protocol):
    """The endless, strictly increasing series of a schedule's slots."""

    def after(self, ms: int) -> int:
        """The first slot strictly later than `ms`."""

    def at_or_before(self, ms: int) -> int | None:
        """The newest slot that is not later than `ms`, if there is one."""

    def count(self, after: int, until: int, cap: int) -> int:
        """How many slots lie in (after, until]. A series that has to walk them stops at `cap`."""

    def back(self, slot: int, steps: int) -> int:
        """The slot that is `steps` before `slot`. There must be one."""


@dataclass(frozen=True)
class _Grid:
    origin: int
    period: int

    def after(self, ms: int) -> int:
        return self.origin + self._passed(ms) * self.period

    def at_or_before(self, ms: int) -> int | None:
        return self.after(ms) - self.period if ms >= self.origin else None

    def count(self, after: int, until: int, cap: int) -> int:
        return max(0, self._passed(until) - self._passed(after))

    def back(self, slot: int, steps: int) -> int:
        return slot - steps * self.period

    def _passed(self, ms: int) -> int:
        return max(0, (ms - self.origin) // self.period + 1)


@dataclass(frozen=True)
class _Calendar:
    origin: int
    cron: Cron
    zone: tzinfo

    def after(self, ms: int) -> int:
        return next_match(self.cron, self.zone, max(ms, self.origin - 1))

    def at_or_before(self, ms: int) -> int | None:
        slot = previous_match(self.cron, self.zone, ms) if ms >= self.origin else None
        return slot if slot is not None and slot >= self.origin else None

    def count(self, after: int, until: int, cap: int) -> int:
        found = 0
        while found < cap and (after := self.after(after)) <= until:
            found += 1
        return found

    def back(self, slot: int, steps: int) -> int:
        for _ in range(steps):
            slot = self.at_or_before(slot - 1) or slot
        return slot


def slots_for(definition: ScheduleDefinition, origin: int) -> Slots:
    """The slots of an `every`, cron or daily schedule.

    `origin` is first registration plus `after`: no slot is before it, and `every` starts on it.
    """
    if definition.kind == "every" and definition.period_ms is not None:
        return _Grid(origin, definition.period_ms)
    zone = times.find_zone(definition.timezone)
    if definition.cron is not None:
        return _Calendar(origin, parse_cron(definition.cron), zone)
    if (at := definition.daily_at) is not None:
        offset = at.hour * HOUR + at.minute * MINUTE + at.second * SECOND + at.microsecond // 1000
        return _Calendar(origin, Cron(at.isoformat(), (offset,)), zone)
    raise ValueError(f"A schedule of the kind {definition.kind!r} has no fixed series of slots.")


def jitter_for(definition: ScheduleDefinition, slot: int, next_slot: int | None) -> int:
    """How long after `slot` its run starts: the same on every host, and short of `next_slot`."""
    spread = definition.jitter_ms
    if next_slot is not None:
        spread = min(spread, next_slot - slot)
    return jitter.delay(jitter.seed_of(definition.id), slot, spread) if spread > 0 else 0


def first_slots(definition: ScheduleDefinition, registered: int, count: int) -> list[int]:
    """The first slots of a schedule that is new at `registered`, if its runs took no time."""
    origin = registered + definition.after_ms
    if definition.kind in ("once", "self-paced"):
        return [max(origin, definition.once_at_ms or 0)][:count]
    period = definition.period_ms
    series = _Grid(origin, period) if period else slots_for(definition, origin)
    slots: list[int] = []
    slot = origin - 1
    for _ in range(min(count, definition.max_repeats or count)):
        if (slot := series.after(slot)) >= _YEAR_5000:
            break
        slots.append(slot)
    return slots


def preview(
    *, start: datetime | str | None = None, count: int = 5, **options: Unpack[ScheduleOptions]
) -> list[datetime]:
    """The next `count` slots strictly after `start` (now), in UTC, of a schedule made at `start`.

    An `interval` is shown as if its runs took no time. Jitter is not shown: it moves no slot.
    """
    if isinstance(count, bool) or not isinstance(count, int) or not 0 <= count <= MAX_PREVIEW:
        raise ValueError(f"count: must be from 0 to {MAX_PREVIEW}, but got {shown(count)}.")
    try:
        definition = define_schedule("preview", "preview", None, options, default_timezone="UTC")
    except ScheduleError as error:
        raise ScheduleError(None, error.problems) from None
    if definition.kind == "self-paced":
        raise ValueError("cadence: each run picks the next wake. Try Cadence().decide(...).")
    if isinstance(start, str):
        start = times.parse_instant(start, definition.timezone)
    elif start is None:
        start = datetime.now(UTC)
    elif not isinstance(start, datetime):
        raise ValueError(f"start: must be a datetime, but got {shown(start)}.")
    elif start.utcoffset() is None and options.get("timezone") is not None:
        start = times.localize(start, times.find_zone(definition.timezone))
    since = times.to_epoch_millis(start)
    slots = [slot for slot in first_slots(definition, since, count + 1) if slot > since]
    return [times.to_datetime(slot) for slot in slots[:count]]
