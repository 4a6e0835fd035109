"""Runs a command's coroutine: briefly with a client, or as a process that signals can stop."""

import asyncio
import contextlib
import logging
import os
import signal
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from dispatcher.errors import WorkerStuck
from dispatcher.features import Client
from dispatcher.logs import log_event, printable
from dispatcher.loops import new_loop, run_whatever_handlers_do

Result = TypeVar("Result")

EXIT_HUNG = 70
_SECONDS_AFTER_DRAIN = 3.7
# Time for `atexit`, in which Sentry and the like send what they have.
_SECONDS_TO_EXIT = 2.5
_SECONDS_FOR_LEFTOVER_TASKS = 0.25


def run(coroutine: Coroutine[Any, Any, Result]) -> Result:
    with asyncio.Runner(loop_factory=new_loop) as runner:
        return runner.run(coroutine)


def with_client(
    url: str | None, namespace: str | None, action: Callable[[Client], Awaitable[Result]]
) -> Result:
    async def act() -> Result:
        async with Client(url, namespace=namespace) as client:
            return await action(client)

    return run(act())


def run_until_signalled(
    work: Coroutine[Any, Any, None],
    *,
    seconds: float | None = None,
    drain_ms: int | None = None,
    last_words: Callable[[], None] | None = None,
) -> None:
    """SIGTERM, SIGINT or the end of `seconds` cancels `work`, which drains.

    A second Ctrl-C ends the process at once. A process that runs handlers gives `drain_ms`, and
    then ends within that and five seconds, at worst after calling `last_words` on another thread.
    """
    loop = new_loop()
    stopping = threading.Event()
    interrupts = 0

    code: int | None = None

    def give_up() -> None:
        if code is not None:
            exit_now(code)
        log_event(logging.ERROR, "shutdown_cut_short", error="something would not stop in time")
        if last_words:
            last_words()
        exit_now()

    async def supervise() -> None:
        task = asyncio.create_task(work)

        # Not through the loop, which a handler may be blocking.
        def stop(number: int, frame: object = None) -> None:
            nonlocal interrupts
            interrupts += number == signal.SIGINT
            if interrupts > 1:
                exit_now(128 + signal.SIGINT)
            if not stopping.is_set():
                stopping.set()
                if drain_ms is not None:
                    _call_later(drain_ms / 1000 + _SECONDS_AFTER_DRAIN, give_up)
                loop.call_soon_threadsafe(task.cancel)

        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, stop)
        if seconds is not None:
            loop.call_later(seconds, stop, signal.SIGTERM)
        try:
            with contextlib.suppress(asyncio.CancelledError):
                await task
        except WorkerStuck as error:
            print("Error:", printable(str(error)), file=sys.stderr)
            exit_now(EXIT_HUNG)
            raise
        finally:
            await _cancel_leftovers()

    try:
        run_whatever_handlers_do(loop, supervise())
        code = 0
    finally:
        code = 1 if code is None else code
        # Python waits at its exit for the threads and processes that handlers have left behind.
        if drain_ms is not None:
            _call_later(_SECONDS_TO_EXIT, give_up)


def exit_now(code: int = EXIT_HUNG) -> None:
    with contextlib.suppress(Exception):  # a signal may have come in the middle of a write
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(code)


async def _cancel_leftovers() -> None:
    if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=_SECONDS_FOR_LEFTOVER_TASKS)


def _call_later(seconds: float, action: Callable[[], None]) -> None:
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    timer.start()
