"""Requests that may take long. None outlasts its client, and no poll holds up a server's stop."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from starlette.requests import Request

from dispatcher.web.problems import Refusal


class LongPolls:
    def __init__(self) -> None:
        self._deadlines: set[asyncio.Timeout] = set()
        self._ended = False

    @contextlib.asynccontextmanager
    async def at_most(self, seconds: float, request: Request) -> AsyncIterator[None]:
        """Leaves the block, without an error, after `seconds` or at `end`."""
        async with while_connected(request):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0 if self._ended else seconds) as deadline:
                    self._deadlines.add(deadline)
                    try:
                        yield
                    finally:
                        self._deadlines.discard(deadline)

    def end(self) -> None:
        self._ended = True
        for deadline in self._deadlines:
            if not deadline.expired():
                deadline.reschedule(0)


@contextlib.asynccontextmanager
async def while_connected(request: Request) -> AsyncIterator[None]:
    """Gives up the request when its client hangs up. The block must not read the body."""

    async def watch(deadline: asyncio.Timeout) -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        deadline.reschedule(0)

    try:
        async with asyncio.timeout(None) as deadline:
            watcher = asyncio.create_task(watch(deadline))
            try:
                yield
            finally:
                watcher.cancel()
    except TimeoutError:
        if not deadline.expired():
            raise
        raise Refusal(499, "hung_up", "The client hung up.") from None
