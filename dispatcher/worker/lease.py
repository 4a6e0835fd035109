"""Keeps a worker's session alive, from a thread where no handler can get in the way."""

import asyncio
import contextlib
import logging
from collections.abc import Callable

from dispatcher.duty import Outage, being_cancelled
from dispatcher.errors import RedisUnavailable
from dispatcher.logs import log_event
from dispatcher.store import background
from dispatcher.store.link import ANSWER_TIMEOUT
from dispatcher.worker.exchange import Exchange


def renewal_interval(lease_ms: int) -> float:
    return min(lease_ms / 5000, 1.0)


class Lease:
    def __init__(self, exchange: Exchange, lease_ms: int, on_hang: Callable[[], None] | None):
        self._exchange = exchange
        self._interval = renewal_interval(lease_ms)
        # A renewal on a connection that has gone silent must leave time for another.
        self._timeout = min(lease_ms / 4000, ANSWER_TIMEOUT)
        self._on_hang = on_hang
        self._loop = asyncio.get_running_loop()
        self._loop_answered = True

    async def keep(self) -> None:
        """Runs until cancelled."""
        await asyncio.wrap_future(background.renewals.submit(self._renew_for_ever()))

    async def renew(self) -> None:
        session = self._exchange.session
        if session is None:
            return
        running = tuple(self._exchange.attempts.running)
        progress = {attempt.id: attempt.progress for attempt in running if attempt.progress}
        if not await session.renew(progress, self._timeout):
            self._tell_loop(lambda: self._exchange.lose(session))

    async def _renew_for_ever(self) -> None:
        outage, hung = Outage("lease"), False
        while not being_cancelled() and not self._loop.is_closed():
            if not self._loop_answered and self._exchange.attempts.has_overdue():
                # Nothing here can stop the handler. Letting the lease run out frees its run.
                if not hung:
                    log_event(logging.ERROR, "event_loop_hung", error=_HUNG)
                if self._on_hang:
                    self._on_hang()
                hung = True
            else:
                self._loop_answered = hung = False
                self._tell_loop(self._answer)
                try:
                    await self.renew()
                except RedisUnavailable as error:
                    await outage.wait(error)
                    continue
                outage.over()
            await asyncio.sleep(self._interval)

    def _answer(self) -> None:
        self._loop_answered = True

    def _tell_loop(self, callback: Callable[[], None]) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(callback)


_HUNG = (
    "an async handler has blocked the event loop past its timeout and the drain time; "
    "declare blocking handlers with plain def"
)
