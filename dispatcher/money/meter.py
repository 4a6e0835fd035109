"""The model calls of one attempt."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import astuple, replace

from dispatcher.context.attempt import Attempt, Effect
from dispatcher.model.durations import MINUTE
from dispatcher.money.ledger import Account, Call, Category, Tally
from dispatcher.money.prices import Currency
from dispatcher.money.store import USAGE, Statement
from dispatcher.money.usage import Usage
from dispatcher.store.endings import Ending

REMEMBERED_MS = 15 * MINUTE
"""For how long after an attempt's end Redis knows what it has counted of it."""


class Meter(Effect):
    """Calls count however the attempt ends, and even if it has lost its run: they are paid for."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.categorise: Callable[[Attempt], Category] = _as_work
        """Asked when the attempt has ended. Until then, its calls count as work."""
        self.counts_without_calls = False
        """Whether the run is a wake in the ledger even if it calls no model."""
        self.before_steps: list[str] = []
        """What a journal, if the attempt comes to have one, is to know of the earlier calls."""
        self._tallies: dict[tuple[int, str, Currency | None], Tally] = {}
        self._is_measured = False
        self._lock = threading.Lock()

    def is_replayed(self, attempt: Attempt, calls: Sequence[Call]) -> bool:
        """Whether an earlier pass of a durable run has recorded just this, outside its steps.

        By the counts, since a call that is itself outside steps is made and paid for again.
        """
        name = " ".join(f"{call.model} {call.usage and astuple(call.usage)}" for call in calls)
        if attempt.journal:
            return attempt.journal.is_repeat("usage", name)
        self.before_steps.append(name)
        return False

    def add(self, call: Call, now: int, currency: Currency | None) -> None:
        currency = None if call.cost is None else currency
        name = now // MINUTE, call.model, currency
        with self._lock:
            before = self._tallies.get(name) or Tally(call.model, currency=currency)
            self._tallies[name] = replace(
                before,
                at=now,
                measured=before.measured + (call.usage is not None and not self._is_measured),
                calls=before.calls + 1,
                unknown_calls=before.unknown_calls + (call.usage is None),
                usage=before.usage + (call.usage or Usage()),
                cost=before.cost + (call.cost or 0),
            )
            self._is_measured |= call.usage is not None
            self.calls.append(call)

    def contribute(self, attempt: Attempt, ending: Ending) -> None:
        is_final = attempt.ended_seconds is not None
        ends_run = is_final and ending.outcome in ("succeeded", "failed")
        if self.calls or (ends_run and self.counts_without_calls):
            ending.write(USAGE, [self.statement(attempt, is_final=is_final, ends_run=ends_run)])

    def statement(
        self, attempt: Attempt, *, is_final: bool = False, ends_run: bool = False
    ) -> Statement:
        with self._lock:
            tallies, calls = [*self._tallies.values()], tuple(self.calls)
        own = attempt.header.schedule
        schedule = own or attempt.meta.get("origin")
        # A run is one wake however many attempts it takes, and a schedule's child run is none.
        if ends_run and schedule == own:
            tallies.append(replace(tallies.pop() if tallies else Tally("", attempt.now()), wakes=1))
        category = self.categorise(attempt) if is_final else "work"
        return Statement(
            attempt=f"{attempt.id}\t{attempt.claim.token}",
            account=Account(schedule, None if schedule else attempt.task.name, category),
            budgets=attempt.header.budgets,
            tallies=tallies,
            is_final=is_final,
            keep_for=REMEMBERED_MS + (0 if is_final else attempt.task.timeout_ms),
            retention=attempt.runtime.settings.ledger_retention,
            calls=calls,
        )


def _as_work(attempt: Attempt) -> Category:
    return "work"
