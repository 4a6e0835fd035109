"""Threads for plain `def` handlers.

They are daemons, unlike those of `concurrent.futures`, so a handler that never returns cannot keep
its process from exiting. Results go back to the event loop in batches.
"""

import asyncio
import contextlib
import contextvars
import os
import queue
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from dispatcher.logs import current_attempt
from dispatcher.worker.containment import Forks

_Job = tuple[contextvars.Context, Callable[[], Any], "asyncio.Future[tuple[Any, Any]]"]


class Threads:
    def __init__(
        self, loop: asyncio.AbstractEventLoop, *, lent: int = 0, grows: bool = True
    ) -> None:
        """`lent` is how many threads of the caller's are going to call `work`.

        Unless it `grows`, calls wait for one of those.
        """
        self._grows = grows
        self._loop = loop
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._finished: deque[tuple[asyncio.Future[tuple[Any, Any]], tuple[Any, Any]]] = deque()
        self._delivery_is_due = False
        self._count, self._busy = lent, 0

    async def run(self, function: Callable[[], Any]) -> Any:
        """Cancelling this leaves the thread running, so `Attempts` does not."""
        if self._busy >= self._count and self._grows:
            threading.Thread(target=self.work, name="dispatcher-handler", daemon=True).start()
            self._count += 1
        self._busy += 1
        future = self._loop.create_future()
        self._jobs.put((contextvars.copy_context(), function, future))
        value, error = await future
        if error is not None:
            raise error
        return value

    def close(self) -> None:
        for _ in range(self._count):
            self._jobs.put(None)

    def work(self) -> None:
        while job := self._jobs.get():
            context, function, future = job
            if attempt := context.get(current_attempt):
                attempt.thread = threading.get_ident()
            try:
                self._finished.append((future, (context.run(function), None)))
            except BaseException as error:
                self._finished.append((future, (None, error)))
            if Forks.is_child:  # The handler has forked, and both copies of it have returned.
                os._exit(0)
            if attempt:
                attempt.thread = None
            del job, context, function, future, attempt
            if not self._delivery_is_due:
                self._delivery_is_due = True
                with contextlib.suppress(RuntimeError):  # the loop has closed
                    self._loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._delivery_is_due = False
        while self._finished:
            future, outcome = self._finished.popleft()
            self._busy -= 1
            if not future.cancelled():
                future.set_result(outcome)
