"""Which slots a schedule will have, and which a backfill would run."""

from datetime import datetime
from typing import NamedTuple

from pydantic import BaseModel

from dispatcher.model.records import RunStatus, ScheduleInfo
from dispatcher.model.schedule import ScheduleDefinition
from dispatcher.model.slots import first_slots, slots_for
from dispatcher.model.times import find_zone, to_datetime, to_epoch_millis

GRID_KINDS = ("every", "cron", "daily")
MAX_BACKFILL = 1000
SLOTS_PREVIEWED = 5


class SchedulePreview(BaseModel):
    trigger: str
    timezone: str
    slots: list[datetime]
    """In its zone, and before any jitter. Only a grid knows more than its first."""
    warning: str | None = None


class BackfillSlot(BaseModel):
    at: datetime
    """In the schedule's zone."""
    run_id: str
    status: RunStatus | None
    """That of its run, if one is on record."""
    ran: bool
    """It has started before, as far as the runs on record and the audit tell."""
    will_run: bool


class BackfillPreview(BaseModel):
    timezone: str
    slots: list[BackfillSlot]


class PastSlots(NamedTuple):
    slots: list[int]
    before: int
    """The slot that comes before them, or 0."""


def past_slots(definition: ScheduleDefinition, origin: int, first: int, last: int) -> PastSlots:
    # Extend the grid back to before the schedule existed.
    series = slots_for(definition, origin % definition.period_ms if definition.period_ms else 0)
    slots, slot = [], first - 1
    while (slot := series.after(slot)) <= last:
        slots.append(slot)
        if len(slots) > MAX_BACKFILL:
            raise ValueError(
                f"That range has more than {MAX_BACKFILL:,} slots. Backfill it in parts."
            )
    return PastSlots(slots, series.at_or_before(first - 1) or 0)


def coming_slots(
    definition: ScheduleDefinition, edited: ScheduleInfo | None, now: int
) -> list[int]:
    """The slots that follow a `put` at `now`. An edit keeps the origin and the count of runs."""
    most = SLOTS_PREVIEWED if definition.kind in GRID_KINDS else 1
    if edited is None or edited.registered_at is None:
        return first_slots(definition, now, most)
    most = min(most, (definition.max_repeats or most + edited.iteration) - edited.iteration)
    origin = to_epoch_millis(edited.registered_at) + definition.after_ms
    if definition.kind in GRID_KINDS:
        series, slot = slots_for(definition, origin), now
        return [slot := series.after(slot) for _ in range(most)]
    before = edited.definition
    if definition.kind == "once":
        due = definition.once_at_ms or 0
    elif before is None or before.kind != definition.kind or not edited.last_ended_at:
        due = now
    elif definition.period_ms:
        due = max(now, to_epoch_millis(edited.last_ended_at) + definition.period_ms)
    else:
        due = to_epoch_millis(edited.next_fire_time) if edited.next_fire_time else now
    return [max(origin, due)] if most > 0 else []


def in_zone(millis: int, definition: ScheduleDefinition) -> datetime:
    return to_datetime(millis).astimezone(find_zone(definition.timezone))
