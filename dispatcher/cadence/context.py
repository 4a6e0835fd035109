"""`ctx` and the pace of its schedule: what the run waits for, follow-ups and wakes."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import orjson

from dispatcher.cadence.header import CadenceHeader
from dispatcher.cadence.pacing import Followup, Pacing, cadence_of
from dispatcher.client.runs import Run
from dispatcher.context.base import BaseContext
from dispatcher.errors import TooLarge
from dispatcher.model.durations import Duration, to_millis
from dispatcher.model.ids import new_id
from dispatcher.model.names import check_reason, shown
from dispatcher.model.payloads import load_value, storable_text
from dispatcher.model.times import to_datetime
from dispatcher.store.core import without_none
from dispatcher.store.runs import NewRun

MAX_REASON_LENGTH = 1000
MAX_TRACKED = 1000
_FOLLOWUPS_AUDITED = 100


@dataclass(frozen=True, slots=True)
class Wake:
    """A call of `wake`, a reminder, a watch's change, or with `run_id` a tracked run's end."""

    reason: str
    at: datetime
    run_id: str | None = None


class CadenceContext(BaseContext):
    __slots__ = ()

    @property
    def wakes(self) -> list[Wake]:
        """The wakes that this run answers, oldest first: the newest 100, and reminders."""
        return [
            Wake(wake["reason"], to_datetime(wake["at"]), wake.get("run_id"))
            for wake in self._attempt.header.wakes
        ]

    @property
    def watched(self) -> Any:
        """What the schedule's watch had last returned when this run started, as JSON values.

        None if there is no watch, or no result yet. In the watch itself, the result before.
        """
        text = CadenceHeader.of(self._attempt.header).watched
        return None if text is None else load_value(text.encode())

    @property
    def keep_warm(self) -> bool:
        """Whether this wake is made only to use the prompt cache: send the prompt, and return."""
        return CadenceHeader.of(self._attempt.header).keep_warm

    def waiting_for(self, kind: str, reason: str = "") -> None:
        """Say what the run waits for, and why. A self-paced loop sleeps for the shortest need."""
        pacing = self._attempt.effect(Pacing)
        cadence_of(self._attempt).check_wait(kind, reason)
        earlier = pacing.waiting.get(kind)
        both = f"{earlier}; {reason}" if earlier and reason not in earlier.split("; ") else earlier
        pacing.waiting[kind] = _shortened(both or reason)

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
        if any(wake.get("run_id") == id for wake in self._attempt.header.wakes):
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
        asked, earlier = Followup(delay, _shortened(reason), None), pacing.followup
        if earlier is None or delay < earlier.delay_ms:
            run = self._same_run_again(delay) if self.schedule_id is None else None
            pacing.followup = asked._replace(run=run)
        if earlier and len(pacing.later_followups) < _FOLLOWUPS_AUDITED:
            pacing.later_followups.append(earlier if delay < earlier.delay_ms else asked)

    def _same_run_again(self, delay: int) -> NewRun:
        attempt, header = self._attempt, self._attempt.header
        meta = attempt.meta | attempt.runtime.hooks.carried("enqueue", attempt.task.name)
        spec = {
            "task": attempt.task.name,
            "delay": delay,
            "parent": attempt.id,
            "queue": header.queue,
            "priority": header.priority,
            "limit": header.limit,
            "ordered": header.ordered or None,
            "order": header.order,
            "signature": header.signature,
            "shapes": header.shapes,
            "redact": header.redact or None,
            "budgets": header.budgets or None,
            "meta": orjson.dumps(meta).decode() if meta else None,
        }
        return NewRun(new_id(), without_none(spec), attempt.arguments)


def _shortened(reason: str) -> str:
    return storable_text(reason, MAX_REASON_LENGTH)
