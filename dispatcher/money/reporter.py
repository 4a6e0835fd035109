"""Takes usage to Redis while its attempt is still running, so that it survives the worker."""

import asyncio
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from itertools import islice

from dispatcher.context.attempt import Attempt
from dispatcher.duty import Duty, Outage
from dispatcher.errors import DispatcherError
from dispatcher.money import store
from dispatcher.money.meter import REMEMBERED_MS, Meter
from dispatcher.store import background
from dispatcher.store.core import Store

# Most handlers return right after their call, and then their ending takes the usage along.
_SECONDS_TO_END = 0.005
_ATTEMPTS_IN_A_CALL = 100
# Any later, and Redis might have forgotten that the attempt's ending has counted the same calls.
_SECONDS_TO_KEEP_TRYING = 0.8 * REMEMBERED_MS / 1000


class Reporter(Duty):
    """It sends from a thread of its own, which no handler can hold up, in a worker or its child.

    Its steps as a duty send too, which is what puts usage at the right virtual time.
    """

    def __init__(self) -> None:
        self._unsent: dict[Attempt, Store] = {}
        self._sender: Future[None] | None = None
        self._lock = threading.Lock()

    def send_soon(self, attempt: Attempt) -> None:
        with self._lock:
            # Only now, so that an app which calls no model pays for no hook.
            if self._forget not in (on_endings := attempt.runtime.hooks.on_endings):
                on_endings.append(self._forget)
            self._unsent[attempt] = attempt.runtime.store
            if self._sender is None:
                self._sender = background.blocking.submit(self._send_all())

    def _forget(self, committed: Sequence[Attempt]) -> None:
        if self._unsent:
            with self._lock:
                for attempt in committed:
                    self._unsent.pop(attempt, None)

    async def step(self) -> bool:
        with self._lock:
            for attempt in [each for each in self._unsent if _is_too_late(each)]:
                del self._unsent[attempt]
            batch = dict(islice(self._unsent.items(), _ATTEMPTS_IN_A_CALL))
        if not batch:
            return False
        statements = [attempt.state(Meter).statement(attempt) for attempt in batch]
        await store.record(next(iter(batch.values())), statements)
        with self._lock:
            for attempt, sent in zip(batch, statements, strict=True):
                if len(sent.calls) == len(attempt.state(Meter).calls):
                    self._unsent.pop(attempt, None)
        return len(batch) == _ATTEMPTS_IN_A_CALL

    async def aclose(self) -> None:
        with self._lock:
            sender, self._sender = self._sender, None
        if sender is not None:
            sender.cancel()
        while await self.step():
            pass

    async def _send_all(self) -> None:
        outage = Outage("usage")
        while True:
            await asyncio.sleep(_SECONDS_TO_END)
            try:
                await self.step()
                outage.over()
            except DispatcherError as error:
                await outage.wait(error)
            with self._lock:
                if not self._unsent:
                    self._sender = None
                    return


def _is_too_late(attempt: Attempt) -> bool:
    ended = attempt.ended_seconds
    return ended is not None and attempt.claim.clock.seconds() > ended + _SECONDS_TO_KEEP_TRYING
