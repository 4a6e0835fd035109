"""Decides what becomes of a grid schedule's slots: run, skipped as an overlap, or missed.

Every slot up to `position` is accounted for. A plan moves `position` over slots that will not run,
reporting each, and names at most one slot to fire; the claim of that slot moves `position` again.
Nothing here lists slots one by one, so a year's outage costs no more than an hour's.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from dispatcher.model.schedule import MissedRunPolicy, Overlap, ScheduleDefinition
from dispatcher.model.slots import jitter_for, slots_for

COUNT_CAP = 1001
_SKIPS_REPORTED_SINGLY = 10
_HEARTBEAT_WAIT = 1000
_LEAST_WAIT_WHILE_BLOCKED = 50

Event = dict[str, Any]


@dataclass(frozen=True, slots=True)
class GridState:
    origin: int
    position: int
    active: bool = True
    has_fire_event: bool = False
    found_stale: bool = False
    """A worker reached the last fire event too late."""
    flying: int = 0
    one_at_a_time: bool = False
    """The run in flight is part of a backfill."""
    backfill_until: int = 0
    busy: Sequence[Sequence[int]] = ()
    """Spans [from, to) in which a run was under way."""
    busy_since: int | None = None
    alive_at: int = 0
    """When the run in flight was last known to be under way."""


@dataclass(slots=True)
class Plan:
    position: int
    upcoming: int | None = None
    events: list[Event] = field(default_factory=list)
    fire: dict[str, Any] | None = None
    keep: bool = False
    replace: bool = False
    backfill_until: int | None = None
    look_at: int | None = None


@dataclass(frozen=True, slots=True)
class _Stretch:
    """The slots in (after, until], of which there is at least one."""

    after: int
    until: int
    overlapped: bool


def plan(definition: ScheduleDefinition, state: GridState, now: int) -> Plan:
    if not state.active:
        return Plan(state.position)
    return _Planner(definition, state, now).plan()


def report_abandoned(
    definition: ScheduleDefinition, origin: int, after: int, until: int, reason: str
) -> list[Event]:
    """The event for slots that were due when their schedule was paused, edited or retired."""
    planner = _Planner(definition, GridState(origin, after), until)
    stretches = planner.stretch(after, until, overlapped=False)
    return [planner.missed(stretches, f"{reason} before they ran")] if stretches else []


class _Planner:
    def __init__(self, definition: ScheduleDefinition, state: GridState, now: int) -> None:
        self.definition = definition
        self.state = state
        self.now = now
        self.slots = slots_for(definition, state.origin)
        self.first = self.slots.after(state.position)
        self.holds_newest = definition.overlap in (Overlap.QUEUE, Overlap.REPLACE)

    def plan(self) -> Plan:
        state, due = self.state, self.due(self.first)
        blocked = state.flying > 0 and (
            self.definition.overlap is not Overlap.ALLOW or state.one_at_a_time
        )
        if state.has_fire_event and (not blocked or due > self.now):
            # Even a stale event is left for a worker to find. An outage then ends in one decision,
            # whether it was the workers or the schedulers that were down.
            return Plan(state.position, keep=True, look_at=due if blocked else None)
        if due > self.now:
            return self.write_ahead(Plan(state.position), self.first, blocked)
        return self.while_blocked() if blocked else self.catch_up()

    def while_blocked(self) -> Plan:
        """Skip what has surely overlapped. The rest waits for the end of the run in flight."""
        state, newest = self.state, self.due_by(self.now)
        # Until its worker is heard from again, a slot may yet turn out to be missed instead.
        certain = self.due_by(min(self.now, state.alive_at))
        if self.holds_newest and (held := self.slots.at_or_before(newest)) is not None:
            certain = min(certain, held - 1)
        result = Plan(state.position, backfill_until=state.backfill_until or None)
        for stretch in self.stretches(certain):
            if not stretch.overlapped:
                break
            result.events += self.skipped(stretch)
            result.position = stretch.until
        result.upcoming = self.slots.after(result.position)
        if result.upcoming > newest:
            return self.write_ahead(result, result.upcoming, blocked=True)
        if state.busy_since is not None:
            overlapped = newest > self.due_by(state.busy_since - 1)
            result.replace = self.definition.overlap is Overlap.REPLACE and overlapped
            wait = self.due(self.slots.after(newest)) - self.now
            if state.alive_at < self.now:
                wait = _HEARTBEAT_WAIT
            result.look_at = self.now + max(wait, _LEAST_WAIT_WHILE_BLOCKED)
        return result

    def catch_up(self) -> Plan:
        newest = self.due_by(self.now)
        stretches = self.stretches(newest)
        chosen = self.choose([stretch for stretch in stretches if not stretch.overlapped])
        queued = self.holds_newest and stretches[-1].overlapped
        if queued and not (chosen and self.policy is MissedRunPolicy.BACKFILL):
            chosen = [self.last(stretches[-1])]
        else:
            queued = False

        result = Plan(chosen[0] - 1 if chosen else newest)
        passed = self.stretches(result.position)
        reason = f"nothing could run them in time, and the policy is {self.policy}"
        # Each event covers consecutive slots only, so that no slot lies in two ranges.
        for overlapped, group in groupby(passed, key=lambda stretch: stretch.overlapped):
            if overlapped:
                result.events += [event for stretch in group for event in self.skipped(stretch)]
            else:
                result.events.append(self.missed(list(group), reason))
        if not chosen:
            return self.write_ahead(result, self.slots.after(newest), blocked=False)

        slot = result.upcoming = chosen[0]
        result.backfill_until = chosen[-1] if len(chosen) > 1 else self.state.backfill_until or None
        one_at_a_time = slot <= (result.backfill_until or 0)
        if one_at_a_time and self.state.flying:
            return result
        # After a stale event the next one runs however late, from the same place in the queue.
        # Otherwise a backlog longer than the period would starve the schedule for good.
        firm = self.state.found_stale
        result.fire = self.fire_event(
            slot,
            stale_at=None if firm else self.due(self.slots.after(newest)),
            graced=not queued,
            decided=True,
            catching_up=one_at_a_time or not all(stretch.overlapped for stretch in passed),
            one_at_a_time=one_at_a_time,
        )
        if firm:
            result.fire["place"] = self.first
        return result

    def choose(self, missed: list[_Stretch]) -> list[int]:
        """The oldest and the newest of the late slots that the missed-run policy runs, if any."""
        if not missed:
            return []
        oldest = newest = self.last(missed[-1])
        if self.policy is MissedRunPolicy.SKIP:
            if self.now - self.due(newest) > self.definition.grace_ms:
                return []
        elif self.policy is MissedRunPolicy.BACKFILL:
            wanted = self.definition.max_backfill
            for stretch in reversed(missed):
                if taken := min(wanted, self.slots.count(stretch.after, stretch.until, wanted)):
                    oldest, wanted = self.slots.back(self.last(stretch), taken - 1), wanted - taken
        return sorted({oldest, newest})

    def write_ahead(self, result: Plan, slot: int, blocked: bool) -> Plan:
        result.upcoming = slot
        result.fire = self.fire_event(slot, stale_at=self.due(self.slots.after(slot)), graced=True)
        if blocked:
            # No worker may be free to find that this slot overlaps.
            result.look_at = max(self.due(slot), self.now + _LEAST_WAIT_WHILE_BLOCKED)
        return result

    def fire_event(
        self, slot: int, *, stale_at: int | None, graced: bool, **marks: bool
    ) -> dict[str, Any]:
        due = self.due(slot)
        if graced and self.policy is MissedRunPolicy.SKIP:
            grace_ends = due + self.definition.grace_ms + 1
            stale_at = min(stale_at or grace_ends, grace_ends)
        header = {"next_slot": self.slots.after(slot), "stale_at": stale_at, **marks}
        given = {name: value for name, value in header.items() if value}
        return {"fire_time": slot, "due": due, "place": due, "header": given}

    def stretches(self, until: int) -> list[_Stretch]:
        """Split the slots in (position, until] by whether a run was under way when they came."""
        spans = list(self.state.busy)
        if self.state.busy_since is not None:
            spans.append((self.state.busy_since, self.now + 1))
        found, cursor = [], self.state.position
        for since, to in spans:
            start = max(cursor, min(until, self.due_by(since - 1)))
            end = max(start, min(until, self.due_by(to - 1)))
            found += self.stretch(cursor, start, False) + self.stretch(start, end, True)
            cursor = end
        return found + self.stretch(cursor, until, False)

    def stretch(self, after: int, until: int, overlapped: bool) -> list[_Stretch]:
        has_slots = after < until and self.slots.after(after) <= until
        return [_Stretch(after, until, overlapped)] if has_slots else []

    def missed(self, stretches: list[_Stretch], reason: str) -> Event:
        return self.range_event("slots_missed", stretches, reason)

    def skipped(self, stretch: _Stretch) -> list[Event]:
        reason = f"a run was still in flight, and overlap is {self.definition.overlap}"
        whole = self.range_event("overlap_skipped", [stretch], reason)
        if whole["count"] > _SKIPS_REPORTED_SINGLY:
            return [whole]
        events, slot = [], stretch.after
        while (slot := self.slots.after(slot)) <= stretch.until:
            events.append(whole | {"fire_time": slot, "first": slot, "last": slot, "count": 1})
        return events

    def range_event(self, event: str, stretches: list[_Stretch], reason: str) -> Event:
        counts = [self.slots.count(each.after, each.until, COUNT_CAP) for each in stretches]
        return {
            "event": event,
            "first": self.slots.after(stretches[0].after),
            "last": self.last(stretches[-1]),
            "count": sum(counts),
            "at_least": self.definition.kind != "every" and COUNT_CAP in counts,
            "reason": reason,
        }

    def last(self, stretch: _Stretch) -> int:
        return self.slots.at_or_before(stretch.until) or stretch.until

    def due(self, slot: int) -> int:
        if not self.definition.jitter_ms:
            return slot
        return slot + jitter_for(self.definition, slot, self.slots.after(slot))

    def due_by(self, time: int) -> int:
        """A bound such that the slots up to it are exactly those that are due at `time`."""
        slot = self.slots.at_or_before(time) if self.definition.jitter_ms else None
        return slot - 1 if slot is not None and self.due(slot) > time else time

    @property
    def policy(self) -> MissedRunPolicy:
        return self.definition.missed_run_policy
