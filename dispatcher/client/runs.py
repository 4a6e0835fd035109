"""A handle on one run, and `app.runs`."""

import functools
import logging
import sys
import typing
from typing import Any, Generic, TypeVar, cast

from dispatcher.errors import RunFailed, RunNotFound
from dispatcher.logs import current_attempt, log_event
from dispatcher.model.durations import Duration, to_millis
from dispatcher.model.names import nearest, shown
from dispatcher.model.options import check_integer
from dispatcher.model.payloads import storable_text
from dispatcher.model.records import Page, RunInfo, RunStatus
from dispatcher.model.signature import Signature
from dispatcher.runtime import Runtime
from dispatcher.store import runs

Result = TypeVar("Result", covariant=True)

MAX_PAGE = 1000
STATUSES: tuple[RunStatus, ...] = typing.get_args(RunStatus)
_LIST_ORDER: tuple[RunStatus, ...] = (
    "running",
    "waiting",
    "failed",
    "lost",
    "cancelled",
    "succeeded",
)
_MAX_ID_LENGTH = 1000


class Run(Generic[Result]):
    """One dispatch of a task. `duplicate` is true if an enqueue found its key already taken."""

    __slots__ = ("_runtime", "_signature", "duplicate", "id")

    def __init__(
        self,
        runtime: Runtime,
        id: str,
        signature: Signature | None = None,
        *,
        duplicate: bool = False,
    ) -> None:
        self.id = id
        self.duplicate = duplicate
        self._runtime = runtime
        self._signature = signature

    async def result(self, timeout: Duration | None = None) -> Result:
        """Wait for the handler's value. Raises `RunFailed`, `TimeoutError` or `RunNotFound`."""
        seconds = None if timeout is None else to_millis(timeout, name="timeout") / 1000
        if (attempt := current_attempt.get()) is not None:
            _warn_of_held_slot(attempt.task.name)
        status, stored = await self._runtime.notices.ending(self._runtime.store, self.id, seconds)
        if status == "succeeded" and self._signature is not None:
            return cast(Result, self._signature.results.load(stored))
        ending = runs.read_json(stored)
        if status != "succeeded":
            raise RunFailed(self.id, status, ending.get("error", ""), ending.get("traceback"))
        return cast(Result, ending.get("value"))

    async def status(self) -> RunStatus:
        return (await self.info()).status

    async def info(self) -> RunInfo:
        """Everything on record about the run, as of now."""
        for found in await runs.read(self._runtime.store, [self.id], history=True):
            return found
        raise RunNotFound(self.id)

    async def cancel(self) -> bool:
        """Returns false if the run had already ended. A running one commits nothing from now on."""
        return await runs.cancel(self._runtime.store, self.id)

    def __repr__(self) -> str:
        return f"<Run {self.id}>"


@functools.cache
def _warn_of_held_slot(task: str) -> None:
    """Once for each task in a process."""
    mend = "Use ctx.call or ctx.map, which wait without one."
    reason = f"run.result() holds a worker slot for as long as it waits. {mend}"
    log_event(logging.WARNING, "result_awaited_in_handler", task=task, reason=reason)


class Runs:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def get(self, id: str) -> Run[Any]:
        """Raises `RunNotFound`."""
        if not isinstance(id, str):
            raise ValueError(f"A run's id is text, such as run.id, but got {shown(id)}.")
        if storable_text(id, _MAX_ID_LENGTH) != id:
            raise RunNotFound(storable_text(id, _MAX_ID_LENGTH))
        for found in await runs.read(self._runtime.store, [id], max_bytes=0):
            task = self._runtime.find_task(found.task)
            return Run(self._runtime, id, task.signature if task else None)
        raise RunNotFound(id)

    async def retry(self, id: str) -> Run[Any]:
        """Start a failed, cancelled or lost run again, under its own id, with fresh retries."""
        run = await self.get(id)
        await runs.retry(self._runtime.store, id)
        return run

    async def list(
        self,
        *,
        status: RunStatus | None = None,
        task: str | None = None,
        queue: str | None = None,
        schedule: str | None = None,
        parent: str | None = None,
        limit: int = 100,
        cursor: str | None = None,
        max_bytes: int | None = None,
    ) -> Page[RunInfo]:
        """One page of runs: status by status, and ended ones newest first.

        `parent` is the id of the run that started them.
        Arguments and results of more than `max_bytes` are not fetched, and `omitted` names them.
        """
        check_integer(limit, "limit", 1, MAX_PAGE)
        if max_bytes is not None:
            check_integer(max_bytes, "max_bytes", 0, sys.maxsize)
        if status is not None and status not in STATUSES:
            hint = nearest(str(status), STATUSES)
            raise ValueError(f"status: must be one of {', '.join(STATUSES)}.{hint}")
        statuses = _LIST_ORDER if status is None else (status,)
        first, _, place = (cursor or statuses[0]).partition(".")
        if first not in statuses:
            raise ValueError("cursor: pass the cursor of the page before, with the same filters.")
        page, store = Page[RunInfo](), self._runtime.store
        filters = {"task": task, "queue": queue, "schedule": schedule, "parent": parent}
        for each in statuses[statuses.index(first) :]:
            while True:
                if len(page) == limit:
                    page.cursor = f"{each}.{place}"
                    return page
                found = await runs.find(
                    store, each, limit - len(page), place or None, max_bytes, **filters
                )
                page += found
                if not (place := found.cursor or ""):
                    break
        return page
