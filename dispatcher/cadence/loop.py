"""From one wake of a self-paced loop to the next. Workers and the simulator both take this step."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from dispatcher.cadence.policy import Cadence, Need, Wakeup, Warmth, is_idle
from dispatcher.model.durations import SECOND
from dispatcher.money.prices import Multipliers


class CacheUse(NamedTuple):
    """A model call: when it started, and whether it read or wrote cached tokens."""

    at: int
    cached: bool


class Memory(NamedTuple):
    """What a loop carries from wake to wake. Times are in milliseconds."""

    idle_streak: int = 0
    last_call: CacheUse | None = None
    worked_at: int | None = None
    """The end of the last run that was not idle."""
    due_at: int | None = None
    """When keep-warm wakes are to give way to a real run, if anything has asked for a time."""
    due_reason: str = ""


@dataclass(frozen=True, slots=True)
class Findings:
    """What one run has to say."""

    waiting: Mapping[str, str] = field(default_factory=dict)
    worked: bool = False
    followup: Need | None = None
    call: CacheUse | None = None
    failed: bool = False
    keep_warm: bool = False


def cache_age_ms(call: CacheUse | None, now: int) -> int:
    """In whole seconds, so that a moment's work does not turn 240 s into 239.997.

    A loop that has never recorded a call is taken to have made one just now.
    """
    return 0 if call is None else max(0, now - call.at) // SECOND * SECOND


def step(
    cadence: Cadence,
    before: Memory,
    run: Findings,
    now: int,
    *,
    watched: bool,
    prices: Multipliers,
) -> tuple[Wakeup, Memory]:
    call = run.call or before.last_call
    age_ms = cache_age_ms(call, now)
    followup = None if run.failed else run.followup
    need = followup or cadence.need(
        run.waiting,
        before.idle_streak,
        age_ms,
        worked=run.worked,
        failed=run.failed,
        watched=watched,
    )
    idle = run.failed or is_idle(run.waiting, worked=run.worked)
    streak = before.idle_streak + 1 if idle else 0
    if cadence.policy == "ladder":
        if followup:
            delay, age = (followup.delay_ms or 0) / SECOND, age_ms / SECOND
            return cadence.exactly(delay, followup.reason, cache_age=age), Memory(streak, call)
        return cadence.sleep_for(need, Warmth(age_ms, True, None)), Memory(streak, call)

    cached = call is not None and call.cached
    if run.keep_warm:
        need, streak = _still_owed(before, need, now), before.idle_streak
        # A wait that is only repeated is no sign of more work to come.
        idle = run.failed or not run.worked
        # Another such wake would do no better, and be due at once.
        cached = cached and run.call is not None and not run.failed
    worked_at = before.worked_at if idle else now
    need = cadence.deadline(need, prices)
    since_work_ms = None if worked_at is None else now - worked_at
    wakeup = cadence.sleep_for(need, Warmth(age_ms, cached, since_work_ms), prices)
    due_at = None if need.delay_ms is None else now + need.delay_ms
    return wakeup, Memory(streak, call, worked_at, due_at, need.reason)


def _still_owed(before: Memory, asked: Need, now: int) -> Need:
    """A keep-warm wake can bring the real run forward, and never puts it off."""
    owed = Need(None if before.due_at is None else max(0, before.due_at - now), before.due_reason)
    if asked.delay_ms is None or (owed.delay_ms is not None and owed.delay_ms <= asked.delay_ms):
        return owed
    return asked
