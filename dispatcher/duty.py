"""Background loops. Each is written as a step, so that tests can drive it in virtual time."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Coroutine, Iterable
from typing import Any

from dispatcher.errors import RedisUnavailable
from dispatcher.logs import log_event

RETRY_SECONDS = 0.25


class Duty(ABC):
    interval: float = 1.0
    """Seconds between steps that found nothing to do."""

    next_deadline: int | None = None
    """When, by Redis's clock, a step will have something to do even if nothing else happens."""

    @abstractmethod
    async def step(self) -> bool:
        """Do one bounded piece of work. Returns whether to step again at once."""

    async def wait(self) -> None:
        """Return when another step may be worth taking."""
        await asyncio.sleep(self.interval)

    async def aclose(self) -> None:  # noqa: B027 - most duties hold nothing
        """Called once, after the last step."""

    async def run(self) -> None:
        """Step until cancelled, through any outage of Redis. Any other error is fatal."""
        outage = Outage(type(self).__name__.lower())
        while not being_cancelled():
            try:
                more = await self.step()
                outage.over()
                await (asyncio.sleep(0) if more else self.wait())
            except RedisUnavailable as error:
                await outage.wait(error)


class Outage:
    """Logs the start and the end of an outage, and a new kind of cause, but not every attempt."""

    def __init__(self, part: str) -> None:
        self._part = part
        self._causes: set[type[Exception]] = set()

    async def wait(self, error: Exception) -> None:
        if type(error) not in self._causes:
            log_event(logging.WARNING, "redis_unavailable", part=self._part, error=str(error))
        self._causes.add(type(error))
        await asyncio.sleep(RETRY_SECONDS)

    def over(self) -> None:
        if self._causes:
            log_event(logging.INFO, "redis_available", part=self._part)
            self._causes.clear()


def being_cancelled() -> bool:
    """True even if a library has swallowed the cancellation."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


async def run_together(loops: Iterable[Coroutine[Any, Any, object]]) -> None:
    """Run until the first ends, then cancel and await the rest. Raises the first's error."""
    tasks = [asyncio.create_task(loop) for loop in loops]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await stop_all(tasks)


async def stop_all(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Cancel tasks and wait for them. Raises the first error that is not the cancellation."""
    tasks = list(tasks)
    for task in tasks:
        task.cancel()
    for outcome in await asyncio.gather(*tasks, return_exceptions=True):
        if isinstance(outcome, Exception):
            raise outcome
