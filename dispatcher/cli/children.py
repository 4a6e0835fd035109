"""`worker --processes N`: starts N workers, and stops them all when one ends."""

import asyncio
import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from dispatcher.cli.output import reporting_errors
from dispatcher.errors import DispatcherError

_POLL_SECONDS = 0.05


async def supervise(works: Sequence[Callable[[], None]], *, may_finish: bool) -> None:
    """Cancelling this drains the children. With `may_finish`, one that ends well ends alone."""
    context = multiprocessing.get_context("spawn")
    children = [context.Process(target=_child, args=(work,)) for work in works]
    failed: list[BaseProcess] = []
    try:
        for child in children:
            child.start()
        while not failed and any(child.is_alive() for child in children):
            await asyncio.sleep(_POLL_SECONDS)
            failed = [c for c in children if c.exitcode or (c.exitcode == 0 and not may_finish)]
    finally:
        for child in children:
            if child.is_alive():
                child.terminate()
        while any(child.is_alive() for child in children):  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        # One that was still starting has no handler for SIGTERM yet, and no work either.
        failed = failed or [c for c in children if c.exitcode not in (0, None, -signal.SIGTERM)]
        if failed:
            raise DispatcherError(
                f"The worker process {failed[0].pid} ended with code {failed[0].exitcode}, "
                "so the others were drained. See its log above, and start the worker again."
            )


def _child(work: Callable[[], None]) -> None:
    threading.Thread(target=_drain_when_orphaned, daemon=True).start()
    with reporting_errors():
        work()


def _drain_when_orphaned() -> None:
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        with contextlib.suppress(OSError):
            os.kill(os.getpid(), signal.SIGTERM)
