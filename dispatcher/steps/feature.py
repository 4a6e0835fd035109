"""Gives an attempt its journal: at its start if the run has a record, or else at its first step."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from dispatcher.context.attempt import Attempt
from dispatcher.runtime import Feature, Runtime
from dispatcher.steps.committer import Committer
from dispatcher.steps.journal import Journal

_MOST_THREADS = 1024


class Steps(Feature):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self.threads = ThreadPoolExecutor(_MOST_THREADS, "dispatcher-step")
        """asyncio's own has so few that the steps of a busy worker would queue for them."""
        self._latest: Committer | None = None
        runtime.hooks.on_resume.append(self._resume)

    def journal_of(self, attempt: Attempt) -> Journal:
        """Call it on the attempt's own loop."""
        if isinstance(attempt.journal, Journal):
            return attempt.journal
        if attempt.ended_seconds is not None:
            raise attempt.too_late()
        return Journal(attempt, self._committer())

    def _committer(self) -> Committer:
        """A test harness brings its own store, and often its own loop."""
        latest, store, loop = self._latest, self.runtime.store, asyncio.get_running_loop()
        if latest is None or latest.store is not store or latest.loop is not loop:
            latest = self._latest = Committer(store, loop)
        return latest

    async def _resume(self, attempt: Attempt) -> None:
        await self.journal_of(attempt).load()
