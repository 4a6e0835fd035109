"""`worker --processes N`: keeps N workers going.

One that leaves by its own choice is replaced. If one ends in any other way, all are stopped.
"""

import asyncio
import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection, wait

from dispatcher.cli.output import reporting_errors
from dispatcher.errors import DispatcherError

Work = Callable[[Callable[[], None]], None]
"""Runs a worker in a child. It is given what to call when that has chosen to leave."""

_POLL_SECONDS = 0.05
# For each working process. Each still holds its memory, which may be why it is leaving.
_MOST_RETIRING = 4


class _Child:
    def __init__(self, work: Work) -> None:
        context = multiprocessing.get_context("spawn")
        self._notices, theirs = context.Pipe(duplex=False)
        self._is_retiring = False
        self.process = context.Process(target=_run_child, args=(work, theirs))
        with theirs:
            self.process.start()

    @property
    def is_retiring(self) -> bool:
        with contextlib.suppress(EOFError):
            if not self._is_retiring and self._notices.poll():
                self._is_retiring = self._notices.recv()
        return self._is_retiring


async def supervise(new_work: Callable[[], Work], count: int, *, may_finish: bool) -> None:
    """Cancelling this drains the children. With `may_finish`, one that ends well ends alone."""
    working: list[_Child] = []
    retiring: list[_Child] = []
    failed: list[_Child] = []
    try:
        working.extend(_Child(new_work()) for _ in range(count))
        while not failed and (working or retiring):
            await asyncio.sleep(_POLL_SECONDS)
            retiring = [child for child in retiring if child.process.is_alive()]
            for child in list(working):
                code = child.process.exitcode
                # Its runs may take long, so its successor starts at once.
                if child.is_retiring and (
                    code is not None or len(retiring) < _MOST_RETIRING * count
                ):
                    retiring.append(child)
                    working[working.index(child)] = _Child(new_work())
                elif code == 0 and may_finish:
                    working.remove(child)
                elif code is not None:
                    failed.append(child)
    finally:
        for child in (*working, *retiring):
            child.process.terminate()
        while any(child.process.is_alive() for child in (*working, *retiring)):  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        # One that was still starting has no handler for SIGTERM yet, and no work either.
        well = (0, -signal.SIGTERM)
        failed = failed or [
            x for x in working if x.process.exitcode not in well and not x.is_retiring
        ]
        if failed:
            process = failed[0].process
            raise DispatcherError(
                f"The worker process {process.pid} ended with code {process.exitcode}, "
                "so the others were drained. See its log above, and start the worker again."
            )


def _run_child(work: Work, notices: Connection) -> None:
    def say_retiring() -> None:
        with contextlib.suppress(OSError):
            notices.send(True)

    drain_when_orphaned()
    with reporting_errors():
        work(say_retiring)


def drain_when_orphaned() -> None:
    """Have this process send itself SIGTERM once its parent has gone."""
    threading.Thread(target=_wait_for_parent, daemon=True).start()


def _wait_for_parent() -> None:
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        with contextlib.suppress(OSError):
            os.kill(os.getpid(), signal.SIGTERM)
