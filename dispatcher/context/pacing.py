"""`ctx` and the pace of its schedule: what the run waits for, follow-ups, wakes and usage."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from dispatcher.client.runs import Run
from dispatcher.context.attempt import Attempt, Effect
from dispatcher.context.base import BaseContext, Children
from dispatcher.errors import TooLarge
from dispatcher.model.cadence import Cadence, check_reason, is_idle
from dispatcher.model.durations import SECOND, Duration, to_millis
from dispatcher.model.ledger import Account, Call, Category, categorise, tally_attempt
from dispatcher.model.names import check_name, shown
from dispatcher.model.payloads import storable_text
from dispatcher.model.times import to_datetime
from dispatcher.model.usage import read_counts, read_usage
from dispatcher.store import ledger
from dispatcher.store.core import Blobs, without_none
from dispatcher.store.runs import NewRun, group_runs

MAX_REASON_LENGTH = 1000
MAX_TRACKED = 1000

_DEFAULT_CADENCE = Cadence()
_NOT_GIVEN = object()


@dataclass(frozen=True, slots=True)
class Wake:
    """One call of `wake`, or with `run_id` the end of a tracked run."""

    reason: str
    at: datetime
    run_id: str | None = None


class _Followup(NamedTuple):
    delay_ms: int
    reason: str
    run: NewRun | None
    """What stands in for a follow-up where there is no schedule."""


class Pacing(Effect):
    """What a run has said about its pace. Of an attempt that fails, only the usage counts."""

    def __init__(self, attempt: Attempt) -> None:
        super().__init__(attempt)
        stored = attempt.brief.get("cadence")
        self.self_paced = stored is not None
        self.cadence = Cadence(**stored) if stored is not None else _DEFAULT_CADENCE
        self.waiting: dict[str, str] = {}
        self.worked = False
        self.tracked: dict[str, None] = {}
        self.followup: _Followup | None = None
        self.calls: list[Call] = []
        self.last_call_at: int | None = None

    def contribute(self, ending: dict[str, Any], blobs: Blobs) -> None:
        outcome = self.attempt.outcome
        if self.calls or (self.self_paced and outcome in ("succeeded", "failed")):
            ending["usage"] = self._usage()
        if outcome == "failed" and self.self_paced:
            ending["pacing"] = {"wakeup": self._wakeup_after_failure()}
        elif outcome == "succeeded" and self.followup and self.followup.run:
            ending.setdefault("children", []).extend(group_runs([self.followup.run], blobs))
        elif outcome == "succeeded":
            pacing = {
                "track": list(self.tracked) or None,
                "wakeup": self._wakeup() if self.self_paced else None,
                "followup": None if self.self_paced else self._extra_run(),
            }
            ending["pacing"] = without_none(pacing)

    def _wakeup(self) -> dict[str, Any]:
        waiting, worked, age = self._waits(), self._has_worked(), self._cache_age()
        if self.followup:
            reason = f"follow-up: {self.followup.reason}"
            wakeup = self.cadence.exactly(self.followup.delay_ms / SECOND, reason, cache_age=age)
        else:
            wakeup = self.cadence.decide(waiting, self._streak, cache_age=age, worked=worked)
        return {
            "delay": wakeup.delay_ms,
            "reason": wakeup.reason,
            "cache_warm": wakeup.cache_warm,
            "costly": self.cadence.is_costly(wakeup.delay_seconds, cache_age=age),
            "idle": is_idle(waiting, worked=worked),
        }

    def _wakeup_after_failure(self) -> dict[str, Any]:
        wakeup = self.cadence.decide({}, self._streak, cache_age=self._cache_age(), failed=True)
        return {
            "delay": wakeup.delay_ms,
            "reason": wakeup.reason,
            "cache_warm": wakeup.cache_warm,
            "idle": True,
        }

    def _extra_run(self) -> dict[str, Any] | None:
        if self.followup is None:
            return None
        delay, reason, _ = self.followup
        costly = self.cadence.is_costly(delay / SECOND, cache_age=self._cache_age())
        return {"delay": delay, "reason": reason, "costly": costly}

    def _usage(self) -> dict[str, Any]:
        attempt = self.attempt
        own = attempt.header.get("schedule")
        schedule = own or attempt.meta.get("origin")
        account = Account(schedule, None if schedule else attempt.task.name, self._category())
        # A run is one wake however many attempts it takes, and a schedule's child run is none.
        is_wake = attempt.outcome in ("succeeded", "failed") and schedule == own
        retention = attempt.claim.host.writer.store.settings.ledger_retention
        return ledger.describe(account, tally_attempt(self.calls, is_wake=is_wake), retention)

    def _category(self) -> Category:
        waiting, worked = self._waits(), self._has_worked()
        idle = is_idle(waiting, worked=worked)
        return categorise(
            idle=self.self_paced and idle and not self.followup,
            polling=bool(waiting or self.followup) and not worked,
            consecutive_idle=0 if idle else self._streak,
        )

    def _waits(self) -> dict[str, str]:
        runs = list(dict.fromkeys([*self.attempt.header.get("tracked", ()), *self.tracked]))
        if not runs:
            return self.waiting
        more = f" and {len(runs) - 1} more" if len(runs) > 1 else ""
        return {"task": f"run {runs[0]}{more}"} | self.waiting

    def _has_worked(self) -> bool:
        children = (self.attempt.effects or {}).get(Children)
        return self.worked or bool(self.attempt.drafts or (children and children.runs))

    def _cache_age(self) -> int:
        """In whole seconds, so that a moment's work does not turn 240 s into 239.997."""
        if self.last_call_at is None:
            return 0
        return max(0, self.attempt.now() - self.last_call_at) // SECOND

    @property
    def _streak(self) -> int:
        return int(self.attempt.header.get("idle_streak", 0))


class PacingContext(BaseContext):
    __slots__ = ()

    @property
    def wakes(self) -> list[Wake]:
        """The wakes that this run answers, oldest first: the newest 100 at most."""
        return [
            Wake(wake["reason"], to_datetime(wake["at"]), wake.get("run_id"))
            for wake in self._attempt.header.get("wakes", ())
        ]

    def waiting_for(self, kind: str, reason: str = "") -> None:
        """Say what the run waits for, and why. A self-paced loop sleeps for the shortest need."""
        pacing = self._attempt.effect(Pacing)
        pacing.cadence.check_wait(kind, reason)
        earlier = pacing.waiting.get(kind)
        both = f"{earlier}; {reason}" if earlier and reason not in earlier.split("; ") else earlier
        pacing.waiting[kind] = _brief(both or reason)

    def worked(self) -> None:
        """End the idle streak. Publishing or enqueueing anything does so too."""
        self._attempt.effect(Pacing).worked = True

    def track(self, run_id: str | Run[Any]) -> None:
        """Wake this run's schedule when that run ends. Until then it is waiting for "task"."""
        id = run_id.id if isinstance(run_id, Run) else run_id
        if not isinstance(id, str) or not id or id != storable_text(id, MAX_REASON_LENGTH):
            raise ValueError(f"track takes a run or its id, but got {shown(id)}.")
        if id == self.run_id:
            raise ValueError("A run cannot track itself. Use schedule_followup to run again.")
        if self.schedule_id is None:
            self.log.warning("track(%r) does nothing: this run has no schedule to wake", id)
            return
        # Tracking the run whose end caused this one would wake the schedule again, without end.
        if any(wake.get("run_id") == id for wake in self._attempt.header.get("wakes", ())):
            return
        tracked = self._attempt.effect(Pacing).tracked
        if len(tracked) >= MAX_TRACKED and id not in tracked:
            raise TooLarge(
                f"A schedule can track {MAX_TRACKED:,} runs. Track one that waits for the rest, or "
                'poll with waiting_for("queue", …).'
            )
        tracked[id] = None

    def schedule_followup(self, delay_seconds: Duration, reason: str = "") -> None:
        """Run again exactly this long after this run succeeds. Of several, the earliest counts."""
        delay = to_millis(delay_seconds, name="delay_seconds")
        check_reason(reason, "A follow-up")
        pacing = self._attempt.effect(Pacing)
        if pacing.followup is None or delay < pacing.followup.delay_ms:
            run = self._same_run_again(delay) if self.schedule_id is None else None
            pacing.followup = _Followup(delay, _brief(reason), run)

    def record_usage(
        self,
        usage: object = _NOT_GIVEN,
        *,
        model: str = "unknown",
        took: Duration = 0,
        **tokens: int | None,
    ) -> None:
        """Put one model call in the ledger, even if the attempt goes on to fail.

        Give the response's `usage`, or the numbers `input_tokens` (uncached), `cache_read_tokens`,
        `cache_write_tokens` and `output_tokens`. `took` is how long the call ran: the provider's
        cache ages from its start.
        """
        if (usage is _NOT_GIVEN) == (not tokens):
            raise TypeError(
                "record_usage takes either a response's usage, or numbers: input_tokens=, "
                "cache_read_tokens=, cache_write_tokens=, output_tokens=."
            )
        counted = read_counts(tokens) if tokens else read_usage(usage)
        call = Call(check_name(model, kind="model name"), counted)
        started_at = self._attempt.now() - to_millis(took, name="took")
        pacing = self._attempt.effect(Pacing)
        pacing.calls.append(call)
        pacing.last_call_at = max(started_at, pacing.last_call_at or 0)

    def _same_run_again(self, delay: int) -> NewRun:
        attempt = self._attempt
        spec = {
            "task": attempt.task.name,
            "delay": delay,
            "parent": attempt.id,
            **{name: attempt.header.get(name) for name in ("queue", "priority", "limit")},
        }
        writer = attempt.claim.host.writer
        return writer.new_run(without_none(spec), attempt.arguments, attempt.meta)


def _brief(reason: str) -> str:
    return storable_text(reason, MAX_REASON_LENGTH)
