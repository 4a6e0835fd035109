import asyncio
import contextlib
from collections import Counter

import pytest
from pydantic import BaseModel

from dispatcher import OutcomeUnknown, RunNotFound
from tests.support.waiting import PATIENCE, eventually


class Note(BaseModel):
    number: int


class Load:
    """An app that uses every part of the store, and a producer that keeps it busy."""

    def __init__(self, app):
        self.app = app
        self.acked, self.executions, self.slots, self.reactions = [], Counter(), [], []

        @app.task(max_concurrency=32, rate_limit="100000/1s")
        async def job(ctx, number: int) -> int:
            self.executions[ctx.run_id] += 1
            await ctx.store.aset("last", number, ttl="1h")
            ctx.publish(Note(number=number))
            ctx.record_usage({"input_tokens": 1, "output_tokens": 1}, model="any")
            return number

        @app.task
        async def tick(ctx):
            self.slots.append(ctx.fire_time)

        @app.agent("reader").consumes(Note).handler
        async def read(ctx):
            self.reactions.append(ctx.artifacts[0].number)

        self.job = job
        app.schedule("grid", tick, every="100ms")

    @contextlib.asynccontextmanager
    async def producing(self):
        stop = asyncio.Event()

        async def produce():
            while not stop.is_set():
                with contextlib.suppress(OutcomeUnknown):
                    number = len(self.acked)
                    self.acked.append(await self.job.options(key=str(number)).enqueue(number))
                await asyncio.sleep(0.005)

        producer = asyncio.create_task(produce())
        try:
            yield
        finally:
            stop.set()
            await producer

    async def progresses(self):
        runs, slots = len(self.executions), len(self.slots)
        await eventually(lambda: len(self.executions) >= runs + 30 and len(self.slots) >= slots + 2)

    async def lost(self):
        """Wait for all acknowledged runs, and return the numbers of those that Redis forgot."""
        lost = []
        for number, run in enumerate(self.acked):
            try:
                assert await run.result(timeout=PATIENCE) == number
            except RunNotFound:
                lost.append(number)
        return lost

    async def assert_exactly_once(self):
        assert await self.lost() == []
        everything = list(range(len(self.acked)))
        await eventually(lambda: len(self.reactions) >= len(everything))
        assert set(self.executions.values()) == {1}
        assert sorted(note.number for note in await self.app.get_artifacts(Note)) == everything
        assert sorted(self.reactions) == everything
        assert len(set(self.slots)) == len(self.slots)

    async def notes(self):
        return [note.number for note in await self.app.get_artifacts(Note)]


@pytest.fixture
def load_on(make_app):
    return lambda url, **settings: Load(make_app(url, **settings))


@pytest.fixture
def exercise(load_on, serving):
    """`await exercise(url)` puts a short load on it, and checks that each thing happened once."""

    async def exercise(url):
        load = load_on(url)
        async with serving(load.app):
            async with load.producing():
                await load.progresses()
            await load.assert_exactly_once()
        return load

    return exercise
