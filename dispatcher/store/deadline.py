"""A timeout that does not blame Redis for the time in which this process was not listening."""

import asyncio
from types import TracebackType

_SLICES = 4


class Deadline:
    """Like `asyncio.timeout`, but a blocked event loop or a frozen process uses up only one slice.

    A plain timeout would expire on waking, although the answer has long been waiting to be read.
    """

    __slots__ = ("_loop", "_slice", "_timeout", "_timer")

    def __init__(self, seconds: float) -> None:
        self._slice = seconds / _SLICES
        self._timeout = asyncio.timeout(None)
        self._loop = asyncio.get_running_loop()

    async def __aenter__(self) -> None:
        await self._timeout.__aenter__()
        self._count_down(_SLICES)

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._timer.cancel()
        await self._timeout.__aexit__(kind, error, traceback)

    def _count_down(self, slices: int) -> None:
        if slices:
            self._timer = self._loop.call_later(self._slice, self._count_down, slices - 1)
        else:
            self._timeout.reschedule(self._loop.time())
