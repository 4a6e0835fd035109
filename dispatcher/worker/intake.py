"""What the duties that take work in from other programs' keys have in common."""

import asyncio
import logging
import random
from abc import abstractmethod

from dispatcher.duty import Duty
from dispatcher.logs import log_event
from dispatcher.store.core import WrongType

_REST_SECONDS = 0.5, 1.0


class Intake(Duty):
    """Every worker tries, and Redis lets one succeed. A worker that was beaten to a whole batch
    rests, so a fleet does not repeat the work, and the one that won is still listening."""

    def __init__(self) -> None:
        self._should_rest = self._has_complained = False

    @abstractmethod
    async def take(self) -> tuple[int, int]:
        """Take one batch. Returns how many items there were, and how many this worker got."""

    @abstractmethod
    async def listen(self) -> None:
        """Return when there may be more."""

    async def step(self) -> bool:
        try:
            seen, taken = await self.take()
        except WrongType as error:  # another program's mistake must not stop the fleet
            if not self._has_complained:
                log_event(logging.ERROR, "intake_blocked", error=str(error))
            self._should_rest = self._has_complained = True
            return False
        self._has_complained = False
        self._should_rest = seen > 0 and taken == 0
        return taken > 0

    async def wait(self) -> None:
        if self._should_rest:
            await asyncio.sleep(random.uniform(*_REST_SECONDS))
        else:
            await self.listen()
