"""Judges Redis's clock, and says what a step of it has left waiting."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from dispatcher.health.findings import Finding, Verdict, span
from dispatcher.model.records import ClockStep, ScheduleInfo, Status

_LARGEST_SKEW = timedelta(seconds=30)
_STEP_IS_NEWS_FOR = timedelta(hours=1)
_NAMES_SHOWN = 5
_KEEP_TIME = "Let Redis's host slew its clock and never step it, as chrony does once it is set."


def examine_clock(
    status: Status, declared: Sequence[ScheduleInfo], host_now: datetime
) -> Iterator[Finding]:
    """`host_now` is this host's time, taken as `status` was read."""
    step, skew = status.clock_step, status.now - host_now
    if abs(skew) > _LARGEST_SKEW:
        way = "ahead of" if skew > timedelta() else "behind"
        detail = (
            f"Redis's clock is {span(abs(skew).total_seconds())} {way} this host's. "
            "All runs and slots are timed by Redis's."
        )
        yield Finding("clock", Verdict.WARNING, detail, "Set whichever clock is wrong.")
    if step and step.reached > status.now:
        yield _behind(step, status, declared)
    elif step and status.now - step.at < _STEP_IS_NEWS_FOR:
        yield _passed(step)
    elif abs(skew) <= _LARGEST_SKEW:
        yield Finding("clock", Verdict.OK, "Redis's clock agrees with this host's.")


def _behind(step: ClockStep, status: Status, declared: Sequence[ScheduleInfo]) -> Finding:
    """The clock has yet to get back to where it once was."""
    waiting = [
        f"the schedule {each.id!r} until {_time(each.next_fire_time)}"
        for each in declared
        if each.next_fire_time and each.last_started_at and each.last_started_at > status.now
    ]
    waiting += [
        f"runs of {queue.task!r} until {_time(queue.next_due_at)}"
        for queue in status.queues
        if queue.next_due_at and status.now < queue.next_due_at <= step.reached
    ]
    detail = (
        f"{_stepped(step)} No slot runs twice, so what was timed before that waits for the clock "
        f"to pass {_time(step.reached)} again."
    )
    if not waiting:
        return Finding("clock", Verdict.WARNING, detail, _KEEP_TIME)
    more = f"; and {len(waiting) - _NAMES_SHOWN:,} more" if len(waiting) > _NAMES_SHOWN else ""
    return Finding(
        "clock",
        Verdict.PROBLEM,
        f"{detail} Waiting: {'; '.join(waiting[:_NAMES_SHOWN])}{more}.",
        "To run sooner, `dispatcher schedules trigger ID`, or cancel and retry the runs. "
        + _KEEP_TIME,
    )


def _passed(step: ClockStep) -> Finding:
    effect = (
        "Delayed runs started early and slots were missed. Nothing waits now, but if it is set "
        f"back, schedules and new runs will wait until {_time(step.at)} or later."
        if step.by_seconds > 0
        else "It has caught up since, and nothing waits for it."
    )
    return Finding("clock", Verdict.WARNING, f"{_stepped(step)} {effect}", _KEEP_TIME)


def _stepped(step: ClockStep) -> str:
    way = "forward" if step.by_seconds > 0 else "back"
    return f"Redis's clock stepped {way} by {span(abs(step.by_seconds))}, to {_time(step.at)}."


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S %Z}"
