"""A scheduler's life: declare, campaign and plan, resign."""

import contextlib
import logging
from collections.abc import AsyncIterator, Sequence

from dispatcher.duty import Duty, run_together
from dispatcher.errors import DispatcherError
from dispatcher.logs import log_event
from dispatcher.scheduler.election import Declare, Election
from dispatcher.scheduler.firing import Firing
from dispatcher.scheduler.upkeep import upkeep
from dispatcher.store.core import Store


class Scheduler:
    def __init__(self, store: Store, declare: Declare | None, chores: Sequence[Duty] = ()) -> None:
        self.election = Election(store, declare)
        self.firing = Firing(store, self.election)
        self.upkeep = upkeep(store, self.election, chores)
        self.duties = [self.election, self.firing, *self.upkeep]
        self.has_started = False

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Inside this, the declarations are stored, but no loop is running."""
        await self.election.start()
        self.has_started = True
        log_event(logging.INFO, "scheduler_started", scheduler=self.election.holder)
        try:
            yield
        finally:
            for duty in self.duties:
                with contextlib.suppress(DispatcherError):
                    await duty.aclose()

    async def work(self) -> None:
        """Runs until cancelled. Call it inside `opened`."""
        await run_together(duty.run() for duty in self.duties)

    async def run(self) -> None:
        async with self.opened():
            await self.work()
