"""Threads for plain `def` handlers.

They are daemons, unlike those of `concurrent.futures`, so a handler that never returns cannot keep
its process from exiting. Results go back to the event loop in batches.
"""

import asyncio
import contextlib
import contextvars
import queue
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

_Job = tuple[contextvars.Context, Callable[[], Any], "asyncio.Future[tuple[Any, Any]]"]


class Threads:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._finished: deque[tuple[asyncio.Future[tuple[Any, Any]], tuple[Any, Any]]] = deque()
        self._delivery_is_due = False
        self._count = self._busy = 0

    async def run(self, function: Callable[[], Any]) -> Any:
        """Cancelling this leaves the thread running, so `Attempts` does not."""
        self._busy += 1
        if self._busy > self._count:
            threading.Thread(target=self._work, name="dispatcher-handler", daemon=True).start()
            self._count += 1
        future = self._loop.create_future()
        self._jobs.put((contextvars.copy_context(), function, future))
        try:
            value, error = await future
        finally:
            self._busy -= 1
        if error is not None:
            raise error
        return value

    def close(self) -> None:
        for _ in range(self._count):
            self._jobs.put(None)

    def _work(self) -> None:
        while job := self._jobs.get():
            context, function, future = job
            try:
                self._finished.append((future, (context.run(function), None)))
            except BaseException as error:
                self._finished.append((future, (None, error)))
            del job, context, function, future
            if not self._delivery_is_due:
                self._delivery_is_due = True
                with contextlib.suppress(RuntimeError):  # the loop has closed
                    self._loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._delivery_is_due = False
        while self._finished:
            future, outcome = self._finished.popleft()
            if not future.cancelled():
                future.set_result(outcome)
