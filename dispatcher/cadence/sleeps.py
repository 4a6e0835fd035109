"""The sleeps that a loop really had, read from its audit. A decision is only a plan for one."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from dispatcher.cadence.policy import Cadence
from dispatcher.store.events import Event

Cause = Literal["timer", "keep-warm", "watch", "wake", "trigger"]


@dataclass(frozen=True, slots=True)
class Sleep:
    """From the end of one run to the start of the next."""

    started_at: datetime
    planned_seconds: float
    planned_for: str
    seconds: float
    cache: Literal["warm", "cold", "costly"]
    """What the next model call found, by the age of the last."""
    ended_by: Cause
    reasons: list[str]
    """Those of the wakes that ended it."""
    run_id: str


def sleeps_in(events: Iterable[Event], cadence: Cadence) -> list[Sleep]:
    """Those that are over, oldest first, as `events` are."""
    sleeps, decisions = [], list[Event]()
    for event in events:
        if event["event"] == "wakeup_scheduled":
            # There are several if a run was cancelled before its start, and the loop slept on.
            decisions.append(event)
        elif event["event"] == "dispatched" and decisions:
            sleeps.append(_sleep(decisions[0], decisions[-1], event, cadence))
            decisions.clear()
    return sleeps


def _sleep(first: Event, last: Event, dispatch: Event, cadence: Cadence) -> Sleep:
    slept = max(dispatch["ts"] - first["ts"], timedelta(0))
    cache_age = slept + timedelta(seconds=first.get("cache_age_seconds", 0))
    is_warm = cache_age < cadence.cache_ttl
    return Sleep(
        started_at=first["ts"],
        planned_seconds=(last["ts"] - first["ts"]).total_seconds() + last["delay_seconds"],
        planned_for=last["reason"],
        seconds=slept.total_seconds(),
        cache="warm" if is_warm else "costly" if cadence.is_costly(cache_age) else "cold",
        ended_by=_cause_of(dispatch),
        reasons=[wake["reason"] for wake in dispatch.get("wakes", ())],
        run_id=dispatch["run_id"],
    )


def _cause_of(dispatch: Event) -> Cause:
    if wakes := dispatch.get("wakes"):
        return "watch" if wakes[0].get("watch") else "wake"
    if dispatch.get("reason") in ("triggered by hand", "retried by hand"):
        return "trigger"
    return "keep-warm" if dispatch.get("keep_warm") else "timer"
