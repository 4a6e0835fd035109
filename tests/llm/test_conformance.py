"""pydantic-ai's own suite for durable engines, on real Redis."""

import itertools
import json

import pytest
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun

from dispatcher import Fail
from dispatcher.llm import DispatcherDurability
from dispatcher.runtime import runtime_of


class Engine:
    """A run ends by failing, which keeps its record, and is recovered by being retried."""

    name = "Dispatcher"

    def __init__(self, app, redis):
        self._app, self._redis = app, redis
        self._outputs, self._asked, self._keys = {}, {}, itertools.count()

        @app.task(retries=1, backoff=lambda _: 0)
        async def host(ctx, key: int):
            agent, prompt = self._asked[key]
            try:
                self._outputs[ctx.run_id] = (await agent.run(prompt)).output
            except Exception as error:
                self._outputs[ctx.run_id] = error
            raise Fail("to be recovered")

        self._host = host

    def durability(self):
        return DispatcherDurability()

    async def run(self, agent, prompt):
        self._asked[key := next(self._keys)] = agent, prompt
        return await self._finish(await self._host.enqueue(key))

    async def recover(self, run, *, after=None):
        if after is not None:
            self._cut(run.id, after)
        return await self._finish(await self._app.runs.retry(run.id))

    def _cut(self, id, kept):
        """Leaves the record as it was when `kept` steps had succeeded."""
        key = runtime_of(self._app).store.key
        stored = {x: json.loads(y) for x, y in self._redis.hgetall(key("steps", id)).items() if x}
        last = sorted(entry[0] for entry in stored.values() if entry[3] == "succeeded")[kept - 1]
        later = [field for field, entry in stored.items() if entry[0] > last]
        self._redis.hdel(key("steps", id), *later)
        self._redis.hdel(key("step_values", id), *later)

    async def _finish(self, run):
        await self._app.run_until_idle()
        steps = (await run.info()).steps
        units, failed = (
            [step.name.partition(": ")[2] for step in steps if step.status == status]
            for status in ("succeeded", "failed")
        )
        return EngineRun(run.id, self._outputs.pop(run.id), units, failed=failed)


class TestDispatcher(DurableEngineSuite):
    """Every cell is supported: none is listed in `support`."""

    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

    @pytest.fixture
    def engine(self, app, redis, monkeypatch):
        monkeypatch.setenv("PYDANTIC_AI_REQUIRE_CONFORMANCE_EXTRAS", "1")
        return Engine(app, redis)
