"""What a run has said about its pace, and what follows from that when it ends."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from dispatcher.cadence.policy import Cadence, Wakeup, is_idle
from dispatcher.context.attempt import Attempt, Effect
from dispatcher.context.children import write_children
from dispatcher.model.durations import SECOND
from dispatcher.model.header import Header
from dispatcher.money.ledger import Category
from dispatcher.store.core import without_none
from dispatcher.store.endings import Ending, WriteKind
from dispatcher.store.runs import NewRun

PACING = WriteKind("pacing")

_DEFAULT_CADENCE = Cadence()


class CadenceHeader(Header):
    idle_streak: int = 0
    tracked: Sequence[str] = ()
    trackers: Sequence[str] = ()


class Followup(NamedTuple):
    delay_ms: int
    reason: str
    run: NewRun | None
    """What stands in for a follow-up where there is no schedule."""


class Pacing(Effect):
    def __init__(self) -> None:
        self.waiting: dict[str, str] = {}
        self.worked = False
        self.tracked: dict[str, None] = {}
        self.followup: Followup | None = None
        self.last_call_at: int | None = None

    def contribute(self, attempt: Attempt, ending: Ending) -> None:
        decision, followup = _Decision(self, attempt), self.followup
        is_last = ending.outcome in ("succeeded", "failed")
        if decision.self_paced and is_last:
            ending.note("wakeup", decision.wakeup(failed=ending.outcome == "failed"))
        if ending.outcome != "succeeded":
            return
        if followup and followup.run:
            write_children(ending, [followup.run])
        elif asked := decision.asked_of_schedule():
            ending.write(PACING, [asked | {"schedule": attempt.header.schedule}])


def cadence_of(attempt: Attempt) -> Cadence:
    stored = attempt.schedule_settings.get("cadence")
    return _DEFAULT_CADENCE if stored is None else Cadence(**stored)


def category_of(attempt: Attempt) -> Category:
    """Where the ledger puts an attempt that has ended."""
    return _Decision(attempt.state(Pacing), attempt).category()


class _Decision:
    def __init__(self, pacing: Pacing, attempt: Attempt) -> None:
        header = CadenceHeader.of(attempt.header)
        self.self_paced = "cadence" in attempt.schedule_settings
        self._pacing = pacing
        self._attempt = attempt
        self._cadence = cadence_of(attempt)
        self._streak = header.idle_streak
        self._waiting = _waiting_for_runs([*header.tracked, *pacing.tracked]) | pacing.waiting
        self._worked = pacing.worked or attempt.output_bytes > 0
        self._idle = is_idle(self._waiting, worked=self._worked)
        # In whole seconds, so that a moment's work does not turn 240 s into 239.997.
        called_at = pacing.last_call_at
        self._cache_age = 0 if called_at is None else max(0, attempt.now() - called_at) // SECOND

    def wakeup(self, *, failed: bool) -> dict[str, Any]:
        cadence, age, followup = self._cadence, self._cache_age, self._pacing.followup
        if failed:
            return _describe(cadence.decide({}, self._streak, cache_age=age, failed=True), True)
        if followup:
            reason = f"follow-up: {followup.reason}"
            wakeup = cadence.exactly(followup.delay_ms / SECOND, reason, cache_age=age)
        else:
            wakeup = cadence.decide(self._waiting, self._streak, cache_age=age, worked=self._worked)
        costly = cadence.is_costly(wakeup.delay_seconds, cache_age=age)
        return _describe(wakeup, self._idle) | {"costly": costly}

    def asked_of_schedule(self) -> dict[str, Any]:
        asked: dict[str, Any] = {"track": list(self._pacing.tracked) or None}
        if self._pacing.followup and not self.self_paced:
            delay, reason, _ = self._pacing.followup
            costly = self._cadence.is_costly(delay / SECOND, cache_age=self._cache_age)
            asked["followup"] = {"delay": delay, "reason": reason, "costly": costly}
        return without_none(asked)

    def category(self) -> Category:
        followup = self._pacing.followup
        if self.self_paced and self._idle and not followup:
            return "idle-backoff"
        if self._streak and not self._idle:
            return "post-idle"
        return "active-polling" if (self._waiting or followup) and not self._worked else "work"


def _waiting_for_runs(ids: list[str]) -> dict[str, str]:
    runs = list(dict.fromkeys(ids))
    more = f" and {len(runs) - 1} more" if len(runs) > 1 else ""
    return {"task": f"run {runs[0]}{more}"} if runs else {}


def _describe(wakeup: Wakeup, idle: bool) -> dict[str, Any]:
    return {
        "delay": wakeup.delay_ms,
        "reason": wakeup.reason,
        "cache_warm": wakeup.cache_warm,
        "idle": idle,
    }
