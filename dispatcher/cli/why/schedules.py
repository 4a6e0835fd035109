"""Explains a schedule in plain words, from its record and its audit: now, or at a past time."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import takewhile

from dispatcher.cli.why.narrator import NOTICEABLY_LATE, Event, Narrator, span
from dispatcher.model.durations import format_millis
from dispatcher.model.records import RunInfo, ScheduleInfo
from dispatcher.money.prices import Multipliers

_NOT_RUN = {"slots_missed": "missed", "overlap_skipped": "skipped", "slot_cancelled": "cancelled"}
_STOPS = {"schedule_paused": "schedule_resumed", "schedule_retired": "schedule_restored"}
_BY_HAND = ("triggered by hand", "backfilled by hand", "retried by hand")
_SHOWN = 3


class ScheduleStory:
    def __init__(self, schedule: ScheduleInfo, events: Sequence[Event], words: Narrator) -> None:
        """`events` are the schedule's, oldest first."""
        self._schedule = schedule
        self._events = events
        self._words = words

    def heading(self) -> str:
        schedule = self._schedule
        trigger = schedule.definition.describe() if schedule.definition else "unreadable"
        return f"{schedule.id} runs the task {schedule.task}: {trigger}."

    def run_for(self, moment: datetime) -> Event | None:
        """The dispatch of the last run that was due by then, however late it started."""
        due = [event for event in self._named("dispatched") if event["fire_time"] <= moment]
        return max(reversed(due), key=lambda event: event["fire_time"], default=None)

    def present(self, last_run: RunInfo | None) -> Iterator[str]:
        now = self._words.now
        if dispatch := self.run_for(now):
            yield from self._run("It last ran", dispatch, last_run)
        elif self._schedule.last_started_at:
            yield f"It last ran at {self._words.relative(self._schedule.last_started_at)}."
        else:
            yield "It has never run."
        yield from self._pace(now)
        yield from map(self._not_run, self._named(*_NOT_RUN)[-_SHOWN:])
        yield from self._next()
        yield from self._other_wakes()

    def advice(self, prices: Multipliers) -> Iterator[str]:
        cadence = self._schedule.definition and self._schedule.definition.cadence
        yield from filter(None, (self._schedule.warning, cadence and cadence.advice(prices)))

    def past(self, moment: datetime, run: RunInfo | None) -> Iterator[str]:
        time, registered = self._words.time, self._schedule.registered_at
        if registered and moment < registered:
            yield f"At {time(moment)} it did not exist: it was registered at {time(registered)}."
            return
        if not self.reaches_back_to(moment):
            oldest = (
                f" Its oldest event is of {time(self._events[0]['ts'])}." if self._events else ""
            )
            yield (
                f"The audit no longer reaches back to {time(moment)}.{oldest} To keep more, raise"
                " DISPATCHER_DECLARED_AUDIT_LIMIT or DISPATCHER_RUNTIME_AUDIT_LIMIT."
            )
            return
        yield f"At {time(moment)}:"
        yield from self._stopped(moment)
        dispatch = self.run_for(moment)
        since = dispatch["fire_time"] if dispatch else None
        lost = [
            event
            for event in self._named(*_NOT_RUN)
            if _slots(event)[0] <= moment and (since is None or _slots(event)[1] > since)
        ]
        yield from map(self._not_run, lost[-_SHOWN:])
        if dispatch:
            yield from self._run("The last run due by then started", dispatch, run)
        else:
            yield "The audit has no run that was due by then."
        yield from self._pace(moment)
        if later := [event for event in self._named("dispatched") if event["fire_time"] > moment]:
            yield from self._run("The next started", later[0], None)
        else:
            yield "It has not run since."
            yield from self._next()
        if edits := [event for event in self._named("schedule_edited") if event["ts"] > moment]:
            yield f"It has been edited since, last at {time(edits[-1]['ts'])}."

    def reaches_back_to(self, moment: datetime) -> bool:
        return bool(self._events) and self._events[0]["ts"] <= moment

    def _run(self, opening: str, dispatch: Event, run: RunInfo | None) -> Iterator[str]:
        words = self._words
        yield f"{opening} at {words.relative(dispatch['ts'])}, because {_cause(dispatch)}."
        if (late := dispatch["ts"] - dispatch["fire_time"]) > NOTICEABLY_LATE:
            due = words.time(dispatch["fire_time"])
            yield f"That was {span(late)} after its time, {due}: {self._delay_of(dispatch)}."
        for loss in self._named("lease_lost"):
            if loss["run_id"] == dispatch["run_id"]:
                yield f"Its worker died or froze, which was noticed at {words.time(loss['ts'])}."
        if run:
            yield words.outcome(run)

    def _delay_of(self, dispatch: Event) -> str:
        due, started, definition = dispatch["fire_time"], dispatch["ts"], self._schedule.definition
        if dispatch.get("reason") in _BY_HAND:
            return "it was asked for later, or waited its turn"
        if any(due <= event["ts"] <= started for event in self._named("schedule_resumed")):
            return "the schedule was paused"
        if definition and started - due <= timedelta(milliseconds=definition.jitter_ms):
            return "that is within its jitter"
        return "no worker or scheduler was running or free, or an earlier run was still in flight"

    def _pace(self, moment: datetime) -> Iterator[str]:
        """The sleep that was in force at the moment, and the unbroken stretch of equal ones."""
        sleeps = self._named("wakeup_scheduled", "followup_scheduled")
        before = [event for event in sleeps if event["ts"] <= moment]
        dispatch = self.run_for(moment)
        if not before:
            return
        sleep, time = before[-1], self._words.time
        delay = _seconds(sleep["delay_seconds"])
        if sleep["event"] == "wakeup_scheduled":
            cache = "still warm" if sleep["cache_warm"] else "cold"
            yield (
                f"At {time(sleep['ts'])} it chose to sleep {delay}, to wake with the cache {cache}."
                f" Reason: {sleep['reason']}."
            )
        elif dispatch is None or sleep["ts"] >= dispatch["ts"]:
            yield f"At {time(sleep['ts'])} it asked for a follow-up in {delay}: {sleep['reason']}."
        else:
            return

        def alike(event: Event) -> bool:
            return bool(event["delay_seconds"] == sleep["delay_seconds"])

        stretch = [*takewhile(alike, reversed(before))][::-1]
        stretch += takewhile(alike, sleeps[len(before) :])
        if len(stretch) > 1:
            first, last = stretch[0], stretch[-1]
            began = "" if first["reason"] == sleep["reason"] else f" The first: {first['reason']}."
            yield (
                f"It chose {delay} {len(stretch):,} times in a row, from {time(first['ts'])}"
                f" to {time(last['ts'])}.{began}"
            )
        hour = [
            e for e in self._named("woken") if timedelta() <= moment - e["ts"] < timedelta(hours=1)
        ]
        if len(hour) > 1:
            yield (
                f"It was woken from outside {len(hour):,} times in the hour before,"
                f" last for: {hour[-1]['reason']}."
            )

    def _stopped(self, moment: datetime) -> Iterator[str]:
        time = self._words.time
        for stop, start in _STOPS.items():
            changes = self._named(stop, start)
            before = [event for event in changes if event["ts"] <= moment]
            if before and before[-1]["event"] == stop:
                after = changes[len(before) :]
                until = f"until {time(after[0]['ts'])}" if after else "on"
                state = stop.removeprefix("schedule_")
                yield f"It was {state}, from {time(before[-1]['ts'])} {until}, so no slot ran."

    def _not_run(self, event: Event) -> str:
        first, last = map(self._words.time, _slots(event))
        what = _NOT_RUN[event["event"]]
        reason = event.get("reason", "someone cancelled its run before it started")
        if first == last:
            return f"The slot of {first} was {what}: {reason}."
        count = f"{'At least ' if event.get('at_least') else ''}{event['count']:,}"
        return f"{count} slots from {first} to {last} were {what}: {reason}."

    def _next(self) -> Iterator[str]:
        schedule, words = self._schedule, self._words
        definition, due = schedule.definition, schedule.next_fire_time
        if schedule.status == "broken":
            yield f"It will not run, because it is broken: {schedule.error}."
        elif schedule.status == "retired":
            yield "It will not run: it is retired, because the app no longer declares it."
        elif schedule.status == "paused":
            yield f"It is paused. To go on: dispatcher schedules resume {schedule.id}"
        elif schedule.status == "finished":
            once = definition is not None and definition.kind == "once"
            why = "it was for one time only" if once else "it has reached its max_repeats"
            yield f"It will not run again: {why}."
        else:
            reason = f" Reason: {schedule.next_reason}." if schedule.next_reason else ""
            if due is None:
                after = "the run in flight ends" if schedule.in_flight else "a scheduler plans it"
                yield f"Its next run will be set when {after}."
            elif schedule.wait_reason:
                yield f"Its next run, of {words.relative(due)}, waits while {schedule.wait_reason}."
            elif due < words.now - NOTICEABLY_LATE:
                wait = " A run is still in flight." if schedule.in_flight else ""
                yield f"Its next run is overdue since {words.relative(due)}.{reason}{wait}"
            else:
                yield f"It runs next at {words.relative(due)}.{reason}"
            if tracked := schedule.tracked_runs:
                more = f" or any of {len(tracked) - 1:,} more" if len(tracked) > 1 else ""
                yield f"It will wake sooner if run {tracked[0]}{more} ends."
            on_grid = definition is not None and definition.kind in ("every", "cron", "daily")
            if on_grid and words.status.leader is None:
                yield "No scheduler is running, so its slots are not being planned."
            yield from words.obstacles(schedule.task)

    def _other_wakes(self) -> Iterator[str]:
        watch, reminders, when = (
            self._schedule.watch,
            self._schedule.reminders,
            self._words.relative,
        )
        if watch and watch.failures:
            yield (
                f"Its watch, {watch.task}, fails ({watch.failures:,} in a row), so it hears of no"
                f" change: {watch.error}"
            )
        elif watch and watch.looked_at and watch.changed_at:
            yield (
                f"Its watch, {watch.task}, last looked at {when(watch.looked_at)}, and has seen no"
                f" change since {when(watch.changed_at)}."
            )
        elif watch:
            yield f"Its watch, {watch.task}, has not looked yet."
        if watch:
            yield from self._words.obstacles(watch.task) if watch.next_look_at else ()
        for each in reminders[:_SHOWN]:
            yield f"It has a reminder for {when(each.at)}: {each.reason}."
        if len(reminders) > _SHOWN:
            yield f"It has {len(reminders) - _SHOWN:,} later reminders."

    def _named(self, *names: str) -> list[Event]:
        return [event for event in self._events if event["event"] in names]


def _seconds(seconds: float) -> str:
    return f"{seconds:g}s" if seconds < 120 else format_millis(round(seconds * 1000))


def _slots(event: Event) -> tuple[datetime, datetime]:
    return event.get("first") or event["fire_time"], event.get("last") or event["fire_time"]


def _cause(dispatch: Event) -> str:
    reason, wakes = dispatch.get("reason", "due"), dispatch.get("wakes", ())
    if reason == "woken":
        said = [f"run {w['run_id']} ended" if "run_id" in w else w["reason"] for w in wakes]
        return f"it was woken ({'; '.join(list(dict.fromkeys(said))[-_SHOWN:])})"
    if reason in ("due", "catching up", *_BY_HAND):
        return f"it was {reason}"
    if dispatch.get("keep_warm"):
        return "its prompt cache was about to expire"
    if reason.startswith("follow-up: "):
        return f"the run before asked for a {reason}"
    return f"its sleep was over ({reason})"
