"""What a run has said about its pace, and what follows from that when it ends."""

from typing import Any, NamedTuple

from dispatcher.cadence.header import CadenceHeader
from dispatcher.cadence.loop import CacheUse, Findings, Memory, cache_age_ms, step
from dispatcher.cadence.policy import Cadence, Need, is_idle
from dispatcher.context.attempt import Attempt, Effect
from dispatcher.context.children import write_children
from dispatcher.model.durations import SECOND
from dispatcher.money.ledger import Category
from dispatcher.money.prices import Multipliers
from dispatcher.store.core import without_none
from dispatcher.store.endings import Ending, WriteKind
from dispatcher.store.runs import NewRun

PACING = WriteKind("pacing")
CACHE = WriteKind("cache")

_DEFAULT_CADENCE = Cadence()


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
        self.later_followups: list[Followup] = []
        self.last_call: CacheUse | None = None

    def contribute(self, attempt: Attempt, ending: Ending) -> None:
        decision, schedule = _Decision(self, attempt), attempt.header.schedule
        if schedule and self.last_call:
            ending.write(CACHE, [self.last_call._asdict() | {"schedule": schedule}])
        if decision.self_paced and ending.outcome in ("succeeded", "failed"):
            ending.note("wakeup", decision.wakeup(failed=ending.outcome == "failed"))
        if ending.outcome != "succeeded":
            return
        if self.followup and self.followup.run:
            write_children(ending, [self.followup.run])
        if asked := decision.requests():
            ending.write(PACING, [asked])


def cadence_of(attempt: Attempt) -> Cadence:
    stored = attempt.schedule_settings.get("cadence")
    return _DEFAULT_CADENCE if stored is None else Cadence(**stored)


def category_of(attempt: Attempt) -> Category:
    """Where the ledger puts an attempt that has ended."""
    return _Decision(attempt.state(Pacing), attempt).category()


class _Decision:
    def __init__(self, pacing: Pacing, attempt: Attempt) -> None:
        self.self_paced = "cadence" in attempt.schedule_settings
        self._header = header = CadenceHeader.of(attempt.header)
        self._pacing = pacing
        self._attempt = attempt
        self._cadence = cadence_of(attempt)
        self._memory = _memory_in(header)
        self._waiting = _waiting_for_runs([*header.tracked, *pacing.tracked]) | pacing.waiting
        self._worked = pacing.worked or attempt.output_bytes > 0

    def wakeup(self, *, failed: bool) -> dict[str, Any]:
        """As `pacing.rearm` takes it."""
        attempt, header, asked = self._attempt, self._header, self._pacing.followup
        followup = Need(asked.delay_ms, f"follow-up: {asked.reason}") if asked else None
        run = Findings(
            self._waiting, self._worked, followup, self._pacing.last_call, failed, header.keep_warm
        )
        wakeup, memory = step(
            self._cadence,
            self._memory,
            run,
            attempt.now(),
            watched=header.has_watch,
            prices=Multipliers.of(attempt.runtime.settings),
        )
        described = {
            "delay": wakeup.delay_ms,
            "reason": wakeup.reason,
            "cache_warm": wakeup.cache_warm,
            "costly": not (failed or wakeup.keep_warm) and self._is_costly(wakeup.delay_ms),
            "keep_warm": wakeup.keep_warm or None,
            "waiting_for": None if failed else sorted(self._waiting) or None,
            "worked": (self._worked and not failed) or None,
            "streak": memory.idle_streak,
            "worked_at": memory.worked_at,
            "due_at": memory.due_at,
            "due_reason": memory.due_reason or None,
        }
        return without_none(described)

    def requests(self) -> dict[str, Any]:
        """As `pacing.commit` takes them."""
        pacing, followup = self._pacing, self._pacing.followup
        asked: dict[str, Any] = {
            "track": list(pacing.tracked) or None,
            "later": [*map(self._describe, pacing.later_followups)] or None,
        }
        if followup and not self.self_paced:
            asked["followup"] = self._describe(followup)
            asked["run_id"] = followup.run.id if followup.run else None
        asked = without_none(asked)
        return asked and asked | without_none({"schedule": self._header.schedule})

    def category(self) -> Category:
        followup, idle = self._pacing.followup, is_idle(self._waiting, worked=self._worked)
        if self._header.keep_warm:
            return "keep-warm"
        if self.self_paced and idle and not followup:
            return "idle-backoff"
        if self._header.idle_streak and not idle:
            return "post-idle"
        return "active-polling" if (self._waiting or followup) and not self._worked else "work"

    def _describe(self, followup: Followup) -> dict[str, Any]:
        delay, reason, _ = followup
        return {"delay": delay, "reason": reason, "costly": self._is_costly(delay)}

    def _is_costly(self, delay_ms: int) -> bool:
        call = self._pacing.last_call or self._memory.last_call
        age_ms = cache_age_ms(call, self._attempt.now())
        return self._cadence.is_costly(delay_ms / SECOND, cache_age=age_ms / SECOND)


def _memory_in(header: CadenceHeader) -> Memory:
    pace = header.pace
    call = CacheUse(pace["called_at"], "cached" in pace) if "called_at" in pace else None
    due = pace.get("due_at"), pace.get("due_reason", "")
    return Memory(header.idle_streak, call, pace.get("worked_at"), *due)


def _waiting_for_runs(ids: list[str]) -> dict[str, str]:
    runs = list(dict.fromkeys(ids))
    more = f" and {len(runs) - 1} more" if len(runs) > 1 else ""
    return {"task": f"run {runs[0]}{more}"} if runs else {}
