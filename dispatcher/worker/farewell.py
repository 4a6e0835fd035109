"""Ends the attempts whose handlers will not stop, so that a leaving worker is not taken for dead.

Nothing here needs the worker's event loop, which a handler may have seized.
"""

import asyncio
import contextlib
import itertools
import sys
import threading
import traceback

from dispatcher.context.attempt import Attempt
from dispatcher.errors import DispatcherError
from dispatcher.store.sessions import MAX_EXCHANGE
from dispatcher.worker import outcomes
from dispatcher.worker.exchange import Exchange, describe_endings, fitting_one_call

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
        if self._once.acquire(blocking=False):
            self._exchange.accepting = False
            await self.end_session(self.left_running)

    async def end_session(self, cut_short: list[Attempt]) -> None:
        """Adds the attempts that were still running to `cut_short`."""
        exchange, attempts = self._exchange, self._exchange.attempts
        culprit = self._attempt_on_the_loop()
        cut_short += attempts.running
        attempts.running.clear()
        for attempt in cut_short:
            # If a task that some handler started has the loop, any that is overdue may be to blame.
            self._end(attempt, has_loop=attempt is culprit, is_suspect=culprit in (None, attempt))
        if (session := exchange.session) is None:
            return
        ended = [
            each for each in (*exchange.unsettled(), *cut_short) if each.claim.session == session.id
        ]
        with contextlib.suppress(DispatcherError, TimeoutError):
            async with asyncio.timeout(_SECONDS_TO_REPORT):
                for call in itertools.count(1):
                    if not (count := fitting_one_call(ended[:MAX_EXCHANGE])[0]):
                        break
                    request, blobs = describe_endings(ended[:count])
                    request.update(channel="farewell", call=call, wanted=0, answered={})
                    await session.exchange(request, blobs)
                    del ended[:count]
                await session.leave()

    def _end(self, attempt: Attempt, *, has_loop: bool, is_suspect: bool) -> None:
        if attempt.stop is None:
            is_overdue = attempt.claim.clock.seconds() > attempt.deadline
            attempt.stop = "timeout" if is_suspect and is_overdue else "drain"
        if attempt.started:
            threads = [self._loop_thread] if has_loop else attempt.abandoned_threads()
            attempt.end(outcomes.of_error(attempt, None, _stack(attempt, threads)))
            attempt.ending.delay = max(attempt.ending.delay or 0, self._hold_off)

    def _attempt_on_the_loop(self) -> Attempt | None:
        task, running = asyncio.current_task(self._loop), tuple(self._exchange.attempts.running)
        return next((each for each in running if task and each.runner is task), None)


def _stack(attempt: Attempt, threads: list[int]) -> str | None:
    frames = sys._current_frames()  # noqa: SLF001
    stacks = [traceback.format_stack(frames[x]) for x in (attempt.thread, *threads) if x in frames]
    if not stacks and attempt.runner:
        stacks = [traceback.format_list(_awaiting(attempt.runner.get_coro()))]
    return "".join("Stuck at (most recent call last):\n" + "".join(each) for each in stacks) or None


def _awaiting(coroutine: object) -> traceback.StackSummary:
    frames = []
    while frame := getattr(coroutine, "cr_frame", None):
        frames.append((frame, frame.f_lineno))
        coroutine = getattr(coroutine, "cr_await", None)
    return traceback.StackSummary.extract(iter(frames))
