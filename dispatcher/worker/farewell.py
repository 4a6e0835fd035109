"""Ends the attempts whose handlers will not stop, so that a leaving worker is not taken for dead.

Nothing here needs the worker's event loop, which a handler may have seized.
"""

import asyncio
import contextlib
import sys
import threading
import traceback

from dispatcher.context.attempt import Attempt
from dispatcher.errors import DispatcherError
from dispatcher.store.sessions import MAX_EXCHANGE
from dispatcher.worker import outcomes
from dispatcher.worker.exchange import Exchange, describe_endings

_SECONDS_TO_REPORT = 1.0


class Farewell:
    def __init__(self, exchange: Exchange, hold_off_ms: int) -> None:
        """A run that is to start again waits `hold_off_ms`, for this process to end first."""
        self.left_running: list[Attempt] = []
        self._exchange = exchange
        self._hold_off = hold_off_ms
        self._loop, self._loop_thread = asyncio.get_running_loop(), threading.get_ident()
        self._once = threading.Lock()

    async def say(self) -> None:
        """Call it on any loop. Only the first call does anything."""
        if not self._once.acquire(blocking=False):
            return
        exchange, attempts = self._exchange, self._exchange.attempts
        exchange.accepting, self.left_running = False, list(attempts.running)
        attempts.running.clear()
        for attempt in self.left_running:
            self._end(attempt)
        if (session := exchange.session) is None:
            return
        ended = [x for x in (*attempts.ended, *self.left_running) if x.claim.session == session.id]
        with contextlib.suppress(DispatcherError, TimeoutError):
            async with asyncio.timeout(_SECONDS_TO_REPORT):
                for call, first in enumerate(range(0, len(ended), MAX_EXCHANGE), 1):
                    request, blobs = describe_endings(ended[first : first + MAX_EXCHANGE])
                    request.update(channel="farewell", call=call, wanted=0)
                    await session.exchange(request, blobs)
                await session.leave()

    def _end(self, attempt: Attempt) -> None:
        has_loop = attempt is self._attempt_on_the_loop()
        if attempt.stop is None:
            is_overdue = attempt.claim.clock.seconds() > attempt.deadline
            attempt.stop = "timeout" if has_loop and is_overdue else "drain"
        if attempt.started:
            threads = [self._loop_thread] if has_loop else attempt.abandoned_threads()
            attempt.end(outcomes.of_error(attempt, None, _stack(attempt, threads)))
            attempt.ending.delay = max(attempt.ending.delay or 0, self._hold_off)

    def _attempt_on_the_loop(self) -> Attempt | None:
        task = asyncio.current_task(self._loop)
        return next((x for x in self.left_running if task and vars(x).get("runner") is task), None)


def _stack(attempt: Attempt, threads: list[int]) -> str | None:
    frames = sys._current_frames()  # noqa: SLF001
    stacks = [traceback.format_stack(frames[x]) for x in (attempt.thread, *threads) if x in frames]
    if not stacks and (runner := vars(attempt).get("runner")):
        stacks = [traceback.format_list(_awaiting(runner.get_coro()))]
    return "".join("Stuck at (most recent call last):\n" + "".join(each) for each in stacks) or None


def _awaiting(coroutine: object) -> traceback.StackSummary:
    frames = []
    while frame := getattr(coroutine, "cr_frame", None):
        frames.append((frame, frame.f_lineno))
        coroutine = getattr(coroutine, "cr_await", None)
    return traceback.StackSummary.extract(iter(frames))
