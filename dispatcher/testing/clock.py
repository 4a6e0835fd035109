"""A clock that moves only when it is set."""

import heapq
import itertools
from collections.abc import Callable

from dispatcher.clock import Clock, Timer


class _VirtualTimer:
    def __init__(self, callback: Callable[[], object]) -> None:
        self.callback: Callable[[], object] | None = callback

    def cancel(self) -> None:
        self.callback = None


class VirtualClock(Clock):
    def __init__(self, millis: int) -> None:
        self.millis = millis
        self.seconds = lambda: (self.millis - millis) / 1000
        self._timers: list[tuple[int, int, _VirtualTimer]] = []
        self._order = itertools.count()

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        timer = _VirtualTimer(callback)
        heapq.heappush(
            self._timers, (self.millis + round(seconds * 1000), next(self._order), timer)
        )
        return timer

    def next_timer(self) -> int | None:
        while self._timers and self._timers[0][2].callback is None:
            heapq.heappop(self._timers)
        return self._timers[0][0] if self._timers else None

    def ring_due_timers(self) -> None:
        while (due := self.next_timer()) is not None and due <= self.millis:
            if callback := heapq.heappop(self._timers)[2].callback:
                callback()
