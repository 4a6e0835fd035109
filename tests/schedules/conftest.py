"""An app with one task that notes its runs, on real Redis and a virtual clock."""

import contextlib
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import pytest

from dispatcher import Context, Fail
from dispatcher.declare import registry
from dispatcher.testing import Harness

START = datetime(2027, 1, 1, tzinfo=UTC)


class Start(NamedTuple):
    """One attempt. Times are seconds from START."""

    at: float
    slot: float
    iteration: int
    attempt: int
    schedule: str
    key: str
    label: str


class Lab:
    def __init__(self, app, url):
        self.app, self.url, self.clock = app, url, None
        self.starts, self.finished = [], []
        self.running = self.most_at_once = 0

        @app.task(name="work", retries=1, backoff=lambda failures: 25, timeout="1h")
        async def work(ctx: Context, takes: float = 0, fails: str = "", label: str = "") -> None:
            now, slot = self.seconds(self.clock.now), self.seconds(ctx.fire_time)
            facts = ctx.timer_iteration, ctx.attempt, ctx.schedule_id, ctx.dispatch_key
            self.starts.append(Start(now, slot, *facts, label))
            self.running += 1
            self.most_at_once = max(self.most_at_once, self.running)
            try:
                if takes:
                    await self.clock.sleep(takes)
            finally:
                self.running -= 1
            if fails == "for good":
                raise Fail("no")
            if fails == "once" and ctx.attempt == 1:
                raise RuntimeError("try again")
            self.finished.append(slot)

    @staticmethod
    def seconds(moment):
        return (moment - START).total_seconds()

    @staticmethod
    def time(seconds):
        return START + timedelta(seconds=seconds)

    @property
    def times(self):
        return [start.at for start in self.starts]

    @property
    def slots(self):
        return [start.slot for start in self.starts]

    async def put(self, id="s", *, takes=0, fails="", label="", **options):
        args = {"takes": takes, "fails": fails, "label": label}
        return await self.app.schedules.put(id, "work", args, **options)

    async def ranges(self, event, id="s"):
        """(first, last, count) of each audit event of that name."""
        return [
            (self.seconds(each["first"]), self.seconds(each["last"]), each["count"])
            for each in await self.app.audit(id, event=event)
        ]

    async def deploy(self, schedules, **how):
        """Start a scheduler that declares `schedules`, a dict of options by id."""
        self.app._runtime.schedules.clear()
        for id, options in schedules.items():
            self.app.schedule(id, "work", **options)
        return await registry.declare(self.app._runtime, None, **how)

    @contextlib.contextmanager
    def scheduler_down(self):
        election = self.clock._scheduler.election
        term, election.term = election.term, None
        yield
        election.term = term

    @contextlib.contextmanager
    def workers_down(self):
        exchange = self.clock._worker.exchange
        exchange.accepting = False
        yield
        exchange.accepting = True


@pytest.fixture
async def lab(make_app, redis_url):
    lab = Lab(make_app(runtime_audit_limit=10_000), redis_url)
    async with Harness(lab.app, start=START, url=redis_url) as lab.clock:
        yield lab
