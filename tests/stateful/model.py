"""What must run, worked out from the manual alone. It imports nothing of the product."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

START = datetime(2027, 1, 1, 0, 1, tzinfo=UTC)
MINUTE = timedelta(minutes=1)
MAX_BACKFILL = 3
CRONS = {
    "*/5 * * * *": lambda time: time.minute % 5 == 0,
    "0,7 * * * *": lambda time: time.minute in (0, 7),
    "0 0 1 * *": lambda time: (time.day, time.hour, time.minute) == (1, 0, 0),
}


class Tick(NamedTuple):
    """What one run of a schedule is given."""

    schedule: str
    slot: datetime
    revision: int


@dataclass
class Schedule:
    id: str
    registered_at: datetime
    position: datetime
    """No slot up to this time is still to come."""
    trigger: int | str = 0
    """Minutes for `every`, or one of `CRONS`."""
    policy: str = "run-once"
    revision: int = 0
    is_paused: bool = False
    on_record: set[datetime] = field(default_factory=set)
    """The slots that have a run, whatever became of it."""

    def slots(self, first, last):
        times = (first + n * MINUTE for n in range((last - first) // MINUTE + 1))
        if self.trigger in CRONS:
            return list(filter(CRONS[self.trigger], times))
        return [time for time in times if not (time - self.registered_at) % (self.trigger * MINUTE)]

    def take(self, slots):
        """A slot gets one run, however it is reached."""
        new = [slot for slot in slots if slot not in self.on_record]
        self.on_record.update(new)
        return [Tick(self.id, slot, self.revision) for slot in new]

    def fire(self, now):
        due = [] if self.is_paused else self.slots(self.position + MINUTE, now)
        self.position = now
        if self.policy == "skip":
            return self.take([slot for slot in due if slot == now])
        return self.take(due[-MAX_BACKFILL:] if self.policy == "backfill" else due[-1:])


class Limits(NamedTuple):
    max_concurrency: int
    rate_count: int
    rate_window: timedelta
    since: datetime


@dataclass
class Model:
    """Time passes in whole minutes."""

    now: datetime = START
    schedules: dict[str, Schedule] = field(default_factory=dict)
    asked_for: dict[str, Tick] = field(default_factory=dict)
    """By run id: triggered, backfilled and retried runs, which start at the next chance."""
    retriable: dict[str, Tick] = field(default_factory=dict)
    started: Counter[tuple[Tick, datetime]] = field(default_factory=Counter)
    limits: Limits = Limits(2, 2, 10 * MINUTE, START)  # noqa: RUF009 - immutable
    jobs: dict[str, str] = field(default_factory=dict)
    """By run id: the tenant of each limited run that has not been cancelled."""

    def advance(self, minutes):
        self.started.update((tick, self.now) for tick in self.asked_for.values())
        self.asked_for.clear()
        for self.now in [self.now + n * MINUTE for n in range(minutes + 1)]:
            for schedule in self.schedules.values():
                self.started.update((tick, self.now) for tick in schedule.fire(self.now))
