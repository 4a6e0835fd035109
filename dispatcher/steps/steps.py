"""A step in two halves, between which its function runs wherever the caller is."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from dispatcher.model.payloads import check_size
from dispatcher.model.results import NO_VALUE, Results
from dispatcher.steps.failures import USUAL_POLICY, ErrorPolicy
from dispatcher.steps.journal import Journal, RunningStep, current_step
from dispatcher.steps.record import Entry, Identity, Status
from dispatcher.steps.returns import results_of
from dispatcher.worker import outcomes


class Step(RunningStep):
    __slots__ = ("_failures", "_layers", "_order", "_results", "_started_at", "_token", "is_stored")

    def __init__(self, journal: Journal, identity: Identity, results: Results) -> None:
        super().__init__(journal, identity)
        self._results = results
        entry = journal.record.entries.get(identity.field)
        self.is_stored = entry is not None and entry.status != "retrying"
        self._failures = entry.failures if entry else 0
        self._order = journal.next_order(identity)
        self._started_at = entry.started_at if entry else journal.attempt.now()

    @classmethod
    async def begin(
        cls, journal: Journal, name: str, function: Callable[..., Any], caller: object
    ) -> "Step":
        """Unless the step `is_stored`, it counts as running until `journal.finish`."""
        identity, attempt = journal.identify("step", name, caller), journal.attempt
        try:
            results = results_of(function)
        except ValueError as error:
            journal.refuse(f"{identity}: {error}")
        step = cls(journal, identity, results)
        if step.is_stored:
            return step
        journal.start(step)
        try:
            if not journal.is_durable:
                await journal.committer.require_fleet()
            for may_start in attempt.runtime.hooks.before_step:
                if not await may_start(attempt):
                    journal.finish(step)
                    await journal.suspend()
            journal.check_alive()
        except BaseException:
            journal.finish(step)
            raise
        return step

    def __enter__(self) -> None:
        """Around the call of its function. Safe on any thread."""
        self._token, self._layers, attempt = current_step.set(self), None, self.journal.attempt
        if attempt.runtime.hooks.around_step:
            self._layers = contextlib.ExitStack()
            for around in attempt.runtime.hooks.around_step:
                self._layers.enter_context(around(attempt, self.identity.name))

    def __exit__(self, *exception: Any) -> None:
        self.is_over = True
        current_step.reset(self._token)
        if self._layers is not None:
            self._layers.__exit__(*exception)

    def replay(self, policy: ErrorPolicy = USUAL_POLICY) -> Any:
        record, field = self.journal.record, self.identity.field
        entry, stored = record.entries[field], record.values.get(field, NO_VALUE)
        if entry.status == "failed":
            raise self._final_error(policy, stored, entry.error or "")
        return self._load(stored)

    async def succeed(self, value: object) -> Any:
        journal = self.journal
        self._check_may_store()
        try:
            stored = self._results.dump(value)
            check_size(stored, journal.attempt.runtime.settings.max_payload_bytes, "it")
        except Exception as error:  # a user's own serializer can raise anything
            journal.refuse(f"{self.identity}: its value cannot be stored: {error}")
        value = self._load(stored)
        kept = None if stored == NO_VALUE else stored
        await journal.store(self.identity, self._entry("succeeded"), kept, self.outputs)
        return value

    async def fail(self, error: Exception, policy: ErrorPolicy = USUAL_POLICY) -> Any:
        journal, attempt = self.journal, self.journal.attempt
        self._check_may_store()
        self._failures += 1
        delay, text = outcomes.judge(attempt, error, self._failures)
        if (verdict := policy.judged_as(error)) is not error:
            delay, _ = outcomes.judge(attempt, verdict, self._failures)
        if delay is None:
            stored = policy.dump(error, attempt.runtime.settings.max_payload_bytes)
            await journal.store(self.identity, self._entry("failed", text), stored)
            raise self._final_error(policy, stored, text) from error
        await journal.store(self.identity, self._entry("retrying", text), None)
        text = f"{self.identity}: {text}"
        journal.retries.append(functools.partial(outcomes.of_failure, attempt, error, text, delay))
        journal.finish(self)
        await journal.suspend()

    def _check_may_store(self) -> None:
        """A function that was told to stop may have returned early, or raised for that reason."""
        self.journal.check_held()
        if self.is_refused:
            self.journal.check_alive()

    def _entry(self, status: Status, error: str | None = None) -> Entry:
        now = self.journal.attempt.now()
        return Entry(self._order, self._started_at, now, status, self._failures, error)

    def _final_error(self, policy: ErrorPolicy, stored: bytes, text: str) -> Exception:
        return self.journal.note_final(policy.load(stored, self.identity.name, text), self.identity)

    def _load(self, stored: bytes) -> Any:
        try:
            return self._results.load(stored)
        except Exception as error:
            self.journal.refuse_misfit(self.identity, error)
