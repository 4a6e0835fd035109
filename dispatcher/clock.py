"""Local timers. They measure spans only: what time it is, Redis decides."""

import asyncio
import time
from collections.abc import Callable
from typing import Protocol


class Timer(Protocol):
    def cancel(self) -> object: ...


class Clock:
    """The real clock. The test harness puts a virtual one in its place."""

    def __init__(self) -> None:
        self.seconds: Callable[[], float] = time.monotonic

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        return asyncio.get_running_loop().call_later(seconds, callback)


class Alarm:
    """Calls back at the earliest of the times that it has been set for since it last rang."""

    def __init__(self, clock: Clock, callback: Callable[[], object]) -> None:
        self._clock = clock
        self._callback = callback
        self._timer: Timer | None = None
        self._rings_at = float("inf")

    def set(self, at: float) -> None:
        if at < self._rings_at:
            self.cancel()
            self._rings_at = at
            self._timer = self._clock.call_later(max(0, at - self._clock.seconds()), self._ring)

    def cancel(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer, self._rings_at = None, float("inf")

    def _ring(self) -> None:
        self._timer, self._rings_at = None, float("inf")
        self._callback()
