"""A Redis at its maxmemory makes room, and does not grow far past it."""

import pytest
from pydantic import BaseModel

from dispatcher import RedisFull
from dispatcher.scheduler.upkeep import Retention
from dispatcher.testing import Harness
from tests.support.servers import RedisServer
from tests.support.topologies import info, raw

MIB = 1 << 20


class Blob(BaseModel):
    text: str


@pytest.fixture
def small():
    with RedisServer(maxmemory="16mb") as server:
        yield server


async def test_succeeded_runs_give_up_their_arguments_oldest_first(make_app, small):
    app = make_app(small.url)

    @app.task(retries=0)
    async def work(ctx, text: str) -> int:
        assert text != "fails"
        return len(text)

    async with Harness(app, url=small.url) as clock:
        failed, runs = await work.enqueue("fails"), []
        for _ in range(40):  # 40 MB in all
            runs += await work.enqueue_many([{"text": "x" * 10_000}] * 100)
            await clock.advance("1s")

        oldest, newest = await runs[0].info(), await runs[-1].info()
        assert (oldest.args, oldest.args_dropped, oldest.result) == ({}, True, 10_000)
        assert (len(newest.args["text"]), newest.args_dropped) == (10_000, False)
        assert (await failed.info()).args == {"text": "fails"}
        assert await app.audit(event="arguments_dropped")


async def test_enqueues_return_once_a_full_redis_has_been_trimmed(make_app, own_redis):
    app = make_app(own_redis.url)
    work = app.task(name="work")(lambda ctx, text="": None)
    await work.enqueue_many([{"text": "x" * 10_000}] * 1000)
    await app.run_until_idle()
    raw(own_redis, "CONFIG", "SET", "maxmemory", "8mb")
    with pytest.raises(RedisFull):
        await work.enqueue()

    while await Retention(app._runtime.store).step():
        pass

    await work.enqueue()


@pytest.mark.parametrize("output", ["children", "artifacts", "results"])
async def test_work_that_adds_to_a_full_redis_overshoots_only_by_what_is_in_flight(
    make_app, small, output
):
    app, text, most = make_app(small.url), "x" * (MIB // 2), 0
    child = app.task(name="child")(lambda ctx, text="": None)

    @app.task
    async def grow(ctx) -> str | None:
        nonlocal most
        most = max(most, info(small, "memory")["used_memory"])
        if output == "children":
            ctx.enqueue(child, text=text)
        elif output == "artifacts":
            ctx.publish(Blob(text=text))
        return text if output == "results" else None

    async with Harness(app, url=small.url, concurrency=4) as clock:
        await grow.enqueue_many([{}] * 150)
        last = await child.options(priority=-1).enqueue()
        for _ in range(30):
            await clock.advance("1s")

        assert most < 26 * MIB
        assert await last.status() == "succeeded"
        waiting = (await app.status()).runs["waiting"]
        assert waiting == 0 if output == "children" else waiting > 100

        raw(small, "CONFIG", "SET", "maxmemory", 0)
        await clock.advance("1s")
        assert (await app.status()).runs["waiting"] == 0
