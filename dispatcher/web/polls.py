"""Long polls, which end early when the server stops so that they do not hold it up."""

import asyncio
import contextlib
from collections.abc import AsyncIterator


class LongPolls:
    def __init__(self) -> None:
        self._deadlines: set[asyncio.Timeout] = set()
        self._ended = False

    @contextlib.asynccontextmanager
    async def at_most(self, seconds: float) -> AsyncIterator[None]:
        """Leaves the block, without an error, after `seconds` or at `end`."""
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
