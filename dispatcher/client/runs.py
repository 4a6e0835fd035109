"""A handle on one run, and `app.runs`."""

import functools
import logging
import math
import sys
import time
import typing
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any, Generic, TypeAlias, TypedDict, TypeVar, Unpack, cast

from dispatcher.errors import RunFailed, RunNotFound
from dispatcher.logs import current_attempt, log_event
from dispatcher.model import ranges
from dispatcher.model.durations import Duration, to_millis
from dispatcher.model.failures import Failures, Trouble
from dispatcher.model.names import nearest, shown
from dispatcher.model.options import check_integer, check_names
from dispatcher.model.payloads import storable_text
from dispatcher.model.records import RunInfo, RunStatus
from dispatcher.model.search import Among, BulkReport, RunFilter, RunPage, Selection
from dispatcher.model.signature import Signature
from dispatcher.runtime import Runtime
from dispatcher.store import bulk, runs
from dispatcher.store.search import BAD_CURSOR, Row, Walk, tally_failures

Moment: TypeAlias = datetime | Duration
"""A time, or a duration back from now."""
OnProgress: TypeAlias = Callable[[int], object]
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


class Filters(TypedDict, total=False):
    """As `Runs.list` has them."""

    task: str | None
    queue: str | None
    schedule: str | None
    parent: str | None
    key: str | None
    since: Moment | None
    until: Moment | None
    search: str | None
    cause: str | None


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
        return await bulk.cancel_one(self._runtime.store, self.id)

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
        await bulk.retry_one(self._runtime.store, id)
        return run

    async def list(
        self,
        *,
        status: Among | None = None,
        task: str | None = None,
        queue: str | None = None,
        schedule: str | None = None,
        parent: str | None = None,
        key: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        search: str | None = None,
        cause: str | None = None,
        limit: int = 100,
        cursor: str | None = None,
        max_bytes: int | None = None,
        within: Duration | None = None,
    ) -> RunPage:
        """One page of runs: status by status, and ended ones newest first.

        `parent` is the id of the run that started them, and `cause` that of a group of `failures`.
        `since` and `until` are times, or durations back from now. They compare a run's end, its
        start if it is running, or when it is due if it is waiting.
        `search` is text in the arguments or the error, in any case. It reads every run that the
        other filters leave. With `within`, the page is returned after about that long, however
        short it is: go on from its cursor.
        Arguments and results of more than `max_bytes` are not fetched, and `omitted` names them.
        """
        check_integer(limit, "limit", 1, MAX_PAGE)
        if max_bytes is not None:
            check_integer(max_bytes, "max_bytes", 0, sys.maxsize)
        seconds = math.inf if within is None else to_millis(within, name="within") / 1000
        statuses = _LIST_ORDER if status is None else _check_statuses([status], Among)
        first, _, place = (cursor or statuses[0]).partition(".")
        if first not in statuses:
            raise ValueError(BAD_CURSOR)
        wanted = await self._filter(
            task=task,
            queue=queue,
            schedule=schedule,
            parent=parent,
            key=key,
            since=since,
            until=until,
            search=search,
            cause=cause,
        )
        page, store, is_over = RunPage(), self._runtime.store, False
        stop_at = time.monotonic() + seconds
        for each in statuses[statuses.index(cast(Among, first)) :]:
            walk = Walk(store, each, wanted)
            while True:
                if is_over:
                    page.cursor = f"{each}.{place}"
                    return page
                found = await walk.slice(limit - len(page), place or None)
                page += await runs.read(store, found.ids, max_bytes=max_bytes)
                page.looked_at += found.looked_at
                is_over = len(page) == limit or time.monotonic() >= stop_at
                if not (place := found.cursor or ""):
                    break
        return page

    async def failures(
        self, *, status: Trouble = "failed", task: str | None = None, most: int | None = None
    ) -> Failures:
        """Failed, lost or retrying runs, by task and error. `most` reads only the newest."""
        _check_statuses([status], Trouble)
        if most is not None:
            check_integer(most, "most", 1, sys.maxsize)
        return await tally_failures(self._runtime.store, status, RunFilter(task=task), most)

    async def select(
        self,
        *,
        status: Among | Sequence[Among],
        progress: OnProgress | None = None,
        **filters: Unpack[Filters],
    ) -> Selection:
        """The ids of all the runs that match, for `retry_many` or `cancel_many`.

        `progress` is called now and then with how many have been found.
        """
        check_names(filters, list(Filters.__annotations__), "filter")
        statuses = _check_statuses(status if isinstance(status, list | tuple) else [status], Among)
        wanted, rows = await self._filter(**filters), dict[str, Row]()
        for each in statuses:
            async for found in Walk(self._runtime.store, each, wanted):
                rows |= {row["id"]: row for row in found.rows}
                if progress:
                    progress(len(rows))
        return Selection(
            ids=sorted(rows, key=lambda id: (rows[id]["enqueued_at"], id)),
            may_have_run=sum("claimed_once" in row for row in rows.values()),
        )

    async def retry_many(
        self, ids: Iterable[str], *, progress: OnProgress | None = None
    ) -> BulkReport:
        """Retry these runs, so that they start in the order in which they were first enqueued.

        `progress` is called now and then with how many have been dealt with.
        """
        return await bulk.act(self._runtime.store, "retry", _check_ids(ids), progress)

    async def cancel_many(
        self, ids: Iterable[str], *, progress: OnProgress | None = None
    ) -> BulkReport:
        """Cancel these runs, in the order in which they were enqueued."""
        return await bulk.act(self._runtime.store, "cancel", _check_ids(ids), progress)

    async def _filter(
        self, since: Moment | None = None, until: Moment | None = None, **others: str | None
    ) -> RunFilter:
        return RunFilter(
            since=await self._read_moment(since, "since", ranges.read_start),
            until=await self._read_moment(until, "until", ranges.read_end),
            **others,
        )

    async def _read_moment(
        self, value: Moment | None, name: str, read: Callable[[object, str, str], int]
    ) -> int | None:
        if (age := ranges.read_age(value, name)) is not None:
            return await self._runtime.store.now() - age
        return None if value is None else read(value, name, self._runtime.timezone)


def _check_statuses(given: Sequence[Any], choices: object) -> Sequence[Among]:
    known = typing.get_args(choices)
    for status in given:
        if status not in known:
            hint = nearest(str(status), known)
            raise ValueError(f"status: must be one of {', '.join(known)}.{hint}")
    return given


def _check_ids(given: Iterable[str]) -> list[str]:
    ids = list(given)
    if isinstance(given, str) or not all(isinstance(id, str) for id in ids):
        raise ValueError(f"ids: must be a list of runs' ids, as text, but got {shown(given)}.")
    return [storable_text(id, _MAX_ID_LENGTH) for id in ids]
