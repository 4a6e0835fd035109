"""Looks at the namespace while a trial runs, and notes what the liveness rules need."""

import asyncio
import contextlib
import itertools
from datetime import UTC, datetime, timedelta
from typing import Any

import redis

from chaos import workload
from chaos.backends import Backend
from chaos.history import History, true_time
from dispatcher import Dispatcher
from dispatcher.errors import RedisUnavailable
from dispatcher.model.records import RunStatus

_LOOK_EVERY = 0.5
_LOOKS_PER_LISTING = 4
_LISTED = (workload.UNSERVED, "limited", "paced", "tiny", "parent")


class Observer:
    def __init__(self, app: Dispatcher, backend: Backend, history: History) -> None:
        self._app, self._backend, self._history = app, backend, history
        self._parked: list[str] = []

    async def park_runs(self) -> None:
        """Leave runs waiting throughout: a delayed one, and a backfill that no worker can take."""
        app, name, now = self._app, workload.UNSERVED, datetime.now(UTC)
        await app.schedules.put(name, name, cron="0 0 * * *")
        await app.schedules.pause(name)
        runs = await app.schedules.backfill(name, now - timedelta(days=24), now)
        runs.append(await app.enqueue(name, delay="1d"))
        self._parked = [run.id for run in runs]
        self._history.add("acked", task=name, runs=self._parked)

    async def cancel_parked_runs(self) -> None:
        for id in self._parked:
            self._history.add("cancel", run=id)
            await (await self._app.runs.get(id)).cancel()

    async def run(self) -> None:
        tasks = itertools.cycle(_LISTED)
        for number in itertools.count():
            with contextlib.suppress(RedisUnavailable, redis.ConnectionError):
                await self._note_long_scripts()
                self._history.add("look", leader=(await self._app.status()).leader)
                if number % _LOOKS_PER_LISTING == 0:
                    await self._list(next(tasks))
            await asyncio.sleep(_LOOK_EVERY)

    async def _list(self, task: str) -> None:
        # A run that is claimed and handed back unstarted leaves no trace, so look on both sides.
        statuses: tuple[RunStatus, ...] = ("waiting", "running", "waiting")
        since, runs = true_time(), set[str]()
        for status in statuses:
            cursor = None
            while True:
                page = await self._app.runs.list(
                    status=status, task=task, limit=1000, cursor=cursor
                )
                runs.update(run.id for run in page)
                if not (cursor := page.cursor):
                    break
        self._history.add("listing", task=task, since=since, runs=sorted(runs))

    async def _note_long_scripts(self) -> None:
        for entry in await asyncio.to_thread(self._take_slow_log):
            if (command := entry["command"].decode(errors="replace")).upper().startswith("EVAL"):
                self._history.add("script", ms=entry["duration"] // 1000, command=command[:600])

    def _take_slow_log(self) -> list[dict[str, Any]]:
        with self._backend.primary.client() as client:
            pipeline = client.pipeline(transaction=False)  # a full Redis refuses MULTI
            return list(pipeline.slowlog_get(128).slowlog_reset().execute()[0])
