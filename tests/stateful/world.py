"""A real app on a virtual clock, beside its model."""

import dataclasses
import random
from collections import Counter
from datetime import datetime, timedelta
from typing import NamedTuple

from dispatcher import Context, Dispatcher, Fail
from dispatcher.runtime import runtime_of
from dispatcher.scheduler.idle import step_all
from dispatcher.testing import Harness
from tests.stateful.model import MINUTE, START, Model, Tick

JOB_TAKES = 3 * MINUTE


class JobStart(NamedTuple):
    run: str
    tenant: str
    at: datetime


def fails(tick):
    return tick.revision % 3 == 0


class World:
    def __init__(self, seed, url):
        self.random = random.Random(seed)
        self.model = Model()
        # The model forgets no run.
        self.app = Dispatcher(succeeded_retention="1000d", failed_retention="1000d")
        self.clock = Harness(self.app, start=START, url=url)
        self.started = Counter()
        self.job_starts = []
        self.jobs_running = {}
        self.jobs_done = []
        self.is_settled = False
        """Whether the last operation let everything run that was due."""
        self._declare_tasks()
        self._apply_limits()

    def _declare_tasks(self):
        @self.app.task
        async def tick(ctx: Context, revision: int) -> None:
            given = Tick(ctx.schedule_id, ctx.fire_time, revision)
            self.started[given, self.clock.now] += 1
            if fails(given):
                self.model.retriable[ctx.run_id] = given
                raise Fail("as planned")

        @self.app.task(concurrency_key="tenant", max_concurrency=1)
        async def job(ctx: Context, tenant: str) -> None:
            self.job_starts.append(JobStart(ctx.run_id, tenant, self.clock.now))
            self.jobs_running[ctx.run_id] = tenant
            try:
                # A second death would make it a suspect, which the model knows nothing of.
                if ctx.attempt == 1:
                    await self.clock.sleep(JOB_TAKES)
            finally:
                del self.jobs_running[ctx.run_id]
            self.jobs_done.append(ctx.run_id)

    async def waiting(self):
        """Read in small pages, so that cursors are tried too."""
        runs, cursor = [], None
        while True:
            page = await self.app.runs.list(status="waiting", limit=7, cursor=cursor)
            runs += page
            if not (cursor := page.cursor):
                return runs

    async def outage(self, minutes):
        await self.clock.outage(minutes * MINUTE)
        self.model.now += minutes * MINUTE

    async def deploy(self):
        """Replace the worker, a minute later, with one that has the model's limits."""
        await self.outage(1)
        self._apply_limits()
        exchange = self.clock._worker.exchange
        if session := exchange.session:
            await session.leave()
            exchange.lose(session)
        await exchange.join()
        await self.clock._recover()
        # A leader would notice the change within seconds. The harness looks only as `advance` ends.
        while await step_all(self.clock._scheduler.upkeep):
            pass

    def _apply_limits(self):
        tasks, limits = runtime_of(self.app).tasks, self.model.limits
        rate = limits.rate_count, limits.rate_window // timedelta(milliseconds=1)
        tasks["job"] = dataclasses.replace(
            tasks["job"], max_concurrency=limits.max_concurrency, rate=rate
        )
