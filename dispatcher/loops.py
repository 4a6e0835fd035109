"""The event loop of a process that is ours alone."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any, TypeVar

from dispatcher.logs import Failure, log_event

Result = TypeVar("Result")


def new_loop() -> asyncio.AbstractEventLoop:
    try:
        from uvloop import new_event_loop
    except ImportError:  # there is none for Windows
        return asyncio.new_event_loop()
    return new_event_loop()


def run_whatever_handlers_do(
    loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, Result]
) -> Result:
    """Run the loop until `work` is done, even if a handler stops it or exits from a callback."""
    asyncio.set_event_loop(loop)
    task = loop.create_task(work)
    task.add_done_callback(lambda _: loop.stop())
    while not task.done():
        try:
            loop.run_forever()
        except (SystemExit, KeyboardInterrupt) as error:
            if not task.done():
                log_event(logging.WARNING, "exit_ignored", Failure(error))
    return task.result()
