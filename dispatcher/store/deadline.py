"""A timeout that does not blame Redis for the time in which this process was not listening."""

import asyncio
import math
from typing import Any, Self

_SLICES = 4


class Deadline:
    """Like `asyncio.timeout`, but a blocked event loop or a frozen process uses up only one slice.

    A plain timeout would expire on waking, although the answer has long been waiting to be read.
    One deadline can time many calls, one after another. They then share a timer, which costs more
    to set and cancel than the rest of a small call.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._task: asyncio.Task[Any] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = self._slice_ends_at = math.inf
        self._slice = 0.0
        self._slices_left = self._earlier_cancels = 0

    def within(self, seconds: float) -> Self:
        self._slice, self._slices_left = seconds / _SLICES, _SLICES
        return self

    def __enter__(self) -> None:
        self._task = task = asyncio.current_task(self._loop)
        assert task is not None
        self._earlier_cancels = task.cancelling()
        self._slice_ends_at = self._loop.time() + self._slice
        if self._slice_ends_at < self._timer_at:
            self._set_timer()

    def __exit__(self, kind: type[BaseException] | None, error: Any, traceback: object) -> None:
        task, self._task = self._task, None
        if task is not None and not self._slices_left:
            only_ours = task.uncancel() <= self._earlier_cancels
            if only_ours and kind is asyncio.CancelledError:
                raise TimeoutError from error

    def _set_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer_at = self._slice_ends_at
        self._timer = self._loop.call_at(self._timer_at, self._ring)

    def _ring(self) -> None:
        was_set_for, self._timer_at, self._timer = self._timer_at, math.inf, None
        if self._task is None:
            return
        if was_set_for >= self._slice_ends_at:
            self._slices_left -= 1
            self._slice_ends_at = self._loop.time() + self._slice
        if self._slices_left:
            self._set_timer()
        else:
            self._task.cancel()
