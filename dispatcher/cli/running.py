"""Runs a command's coroutine: briefly with a client, or as a process that signals can stop."""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from dispatcher.errors import WorkerStuck
from dispatcher.features import Client
from dispatcher.logs import printable

Result = TypeVar("Result")

EXIT_HUNG = 70


def run(coroutine: Coroutine[Any, Any, Result]) -> Result:
    try:
        from uvloop import new_event_loop
    except ImportError:  # there is none for Windows
        return asyncio.run(coroutine)
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        return runner.run(coroutine)


def with_client(
    url: str | None, namespace: str | None, action: Callable[[Client], Awaitable[Result]]
) -> Result:
    async def act() -> Result:
        async with Client(url, namespace=namespace) as client:
            return await action(client)

    return run(act())


def run_until_signalled(work: Coroutine[Any, Any, None], *, seconds: float | None = None) -> None:
    """SIGTERM, SIGINT or the end of `seconds` cancels `work`, which drains.

    A second Ctrl-C ends the process at once.
    """

    async def supervise() -> None:
        loop, task = asyncio.get_running_loop(), asyncio.create_task(work)
        interrupts = 0

        def stop() -> None:
            if not task.cancelling():
                task.cancel()

        def interrupt() -> None:
            nonlocal interrupts
            interrupts += 1
            if interrupts > 1:
                exit_now(128 + signal.SIGINT)
            stop()

        if os.name == "posix":
            loop.add_signal_handler(signal.SIGTERM, stop)
            loop.add_signal_handler(signal.SIGINT, interrupt)
        if seconds is not None:
            loop.call_later(seconds, stop)
        try:
            with contextlib.suppress(asyncio.CancelledError):
                await task
        except WorkerStuck as error:
            # Closing the loop would wait for the very handler that will not stop.
            print("Error:", printable(str(error)), file=sys.stderr)
            exit_now(EXIT_HUNG)

    run(supervise())


def exit_now(code: int = EXIT_HUNG) -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)
