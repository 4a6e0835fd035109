"""Keeps a worker's session alive, from a thread where no handler can get in the way."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Sequence

from dispatcher.context.attempt import Attempt
from dispatcher.duty import Outage, being_cancelled
from dispatcher.errors import RedisUnavailable
from dispatcher.logs import log_event
from dispatcher.model.durations import format_millis
from dispatcher.store import background
from dispatcher.store.link import ANSWER_TIMEOUT
from dispatcher.store.sessions import Session
from dispatcher.worker.exchange import Exchange

_TASKS_NAMED = 10


def renewal_interval(lease_ms: int) -> float:
    return min(lease_ms / 5000, 1.0)


class Lease:
    def __init__(
        self, exchange: Exchange, lease_ms: int, on_hang: Callable[[], Awaitable[None]]
    ) -> None:
        """`on_hang` is called, on the lease's thread, if a handler has seized the event loop."""
        self._exchange = exchange
        self._seconds = lease_ms / 1000
        self._interval = renewal_interval(lease_ms)
        # A renewal on a connection that has gone silent must leave time for another.
        self._timeout = min(lease_ms / 4000, ANSWER_TIMEOUT)
        self._on_hang = on_hang
        self._loop = asyncio.get_running_loop()
        self._loop_answered = True

    async def keep(self) -> None:
        """Runs until cancelled."""
        await asyncio.wrap_future(background.renewals.submit(self._keep()))

    async def renew(self) -> None:
        session = self._exchange.session
        if session is None:
            return
        running = tuple(self._exchange.attempts.running)
        progress = {attempt.id: attempt.progress for attempt in running if attempt.progress}
        if not await session.renew(progress, self._timeout):
            self._tell_loop(lambda: self._exchange.lose(session))

    async def _keep(self) -> None:
        watch = asyncio.create_task(self._watch_for_stalls())
        try:
            await self._renew_for_ever()
        finally:
            watch.cancel()

    async def _renew_for_ever(self) -> None:
        outage = Outage("lease")
        while not being_cancelled() and not self._loop.is_closed():
            if not self._loop_answered and self._exchange.attempts.has_overdue():
                log_event(logging.ERROR, "event_loop_hung", error=_HUNG)
                await self._on_hang()
            self._loop_answered = False
            self._tell_loop(self._answer)
            try:
                await self.renew()
            except RedisUnavailable as error:
                await outage.wait(error)
            else:
                outage.over()
                await asyncio.sleep(self._interval)

    async def _watch_for_stalls(self) -> None:
        """If even this thread cannot run, the worker is taken for dead. Say what happened."""
        exchange = self._exchange
        while True:
            session, before, since = exchange.session, exchange.unsettled(), time.monotonic()
            await asyncio.sleep(self._interval)
            if session and (seconds := time.monotonic() - since) > self._seconds * 0.8:
                attempts = {*before, *exchange.unsettled(), *exchange.lost}
                await self._report_stall(session, list(attempts), seconds)

    async def _report_stall(
        self, session: Session, attempts: Sequence[Attempt], seconds: float
    ) -> None:
        stalled_since = time.monotonic() - seconds
        attempts = [x for x in attempts if (x.ended_seconds or time.monotonic()) > stalled_since]
        tasks = sorted({attempt.task.name for attempt in attempts})
        reason = (
            f"its worker stalled for {format_millis(round(seconds) * 1000 or 1000)} while running "
            f"{', '.join(tasks[:_TASKS_NAMED]) or 'nothing'}. Either its process was frozen, or a "
            'call held the GIL: give that task executor="process"'
        )
        log_event(logging.ERROR, "worker_stalled", tasks=tasks, error=reason)
        with contextlib.suppress(RedisUnavailable):
            if attempts and not await session.renew({}, self._timeout):
                await session.report_stall(reason, [(x.id, x.claim.token) for x in attempts])

    def _answer(self) -> None:
        self._loop_answered = True

    def _tell_loop(self, callback: Callable[[], None]) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(callback)


_HUNG = (
    "an async handler has blocked the event loop past its timeout and the drain time; "
    'declare blocking handlers with plain def, or give them executor="process"'
)
