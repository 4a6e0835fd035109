import collections
from datetime import UTC, datetime
from typing import Annotated

import pytest
from pydantic import AfterValidator

from dispatcher import Client
from dispatcher.testing import Harness

START = datetime(2027, 1, 1, tzinfo=UTC)


@pytest.fixture(params=["redis", "memory"])
def clock(request, app, redis_url):
    return Harness(app, start=START, url=redis_url if request.param == "redis" else None)


def seconds(clock):
    return (clock.now - START).total_seconds()


async def test_max_concurrency_holds_runs_back_without_using_an_attempt(app, clock):
    starts = []

    @app.task(max_concurrency=2)
    async def work(ctx):
        starts.append((seconds(clock), ctx.attempt))
        await clock.sleep(10)

    async with clock:
        await work.enqueue_many([{}] * 5)
        await clock.advance("1m")

    assert starts == [(0, 1), (0, 1), (10, 1), (10, 1), (20, 1)]


async def test_each_key_value_has_its_own_share(app, clock):
    starts = collections.defaultdict(list)

    @app.task(max_concurrency=1, concurrency_key="user")
    async def work(ctx, user: int = 7):
        starts[user].append(seconds(clock))
        await clock.sleep(10)

    big = 130775545883395173
    async with clock:
        await work.enqueue_many([{"user": big}] * 3 + [{"user": big + 1}, {}, {"user": "7"}])
        await work.options(priority=5, delay=1).enqueue(big + 1)
        await clock.advance("1m")

    assert starts == {big: [0, 10, 20], big + 1: [0, 10], 7: [0, 10]}


async def test_a_rate_limit_holds_in_every_window(app, clock):
    starts = []

    @app.task(rate_limit="3/1m")
    async def call(ctx):
        starts.append(seconds(clock))

    async with clock:
        await call.enqueue()
        await call.options(delay=50).enqueue_many([{}] * 7)
        await clock.advance("10m")

    assert starts == [0, 50, 50, 60, 110, 110, 120, 170]


async def test_a_keyed_rate_limit_and_a_concurrency_limit_hold_together(app, clock):
    starts = collections.defaultdict(list)

    @app.task(rate_limit="2/m", max_concurrency=1, concurrency_key="host")
    async def fetch(ctx, host: str):
        starts[host[0]].append(seconds(clock))
        await clock.sleep(10)

    async with clock:
        await fetch.enqueue_many([{"host": "a"}] * 4 + [{"host": "b" * 500}] * 3)
        await clock.advance("10m")

    assert starts == {"a": [0, 10, 60, 70], "b": [0, 10, 60]}


async def test_held_back_runs_take_no_slot(app, redis_url):
    starts = []

    @app.task(max_concurrency=1, concurrency_key="user", priority=1)
    async def work(ctx, user: int):
        starts.append((user, seconds(clock)))
        await clock.sleep(60)

    async with Harness(app, start=START, url=redis_url, concurrency=2) as clock:
        await work.enqueue_many([{"user": 1}] * 500)
        await work.options(priority=0).enqueue(2)
        await clock.advance(1)

    assert starts == [(1, 0), (2, 0)]


async def test_a_dead_workers_share_comes_back_with_its_lease(app, clock):
    starts = []

    @app.task(max_concurrency=1, concurrency_key="user", delivery="at-most-once")
    async def work(ctx, user: int):
        starts.append(seconds(clock))
        await clock.sleep("4m")

    async with clock:
        await work.enqueue_many([{"user": 1}] * 2)
        await clock.advance(1)
        await clock.outage(1)
        await clock.advance("1m")

    assert len(starts) == 2
    assert 16 <= starts[1] <= 18


async def test_runs_from_a_client_without_the_code_are_limited_by_key(app, redis_url):
    running, most = collections.Counter(), collections.Counter()

    @app.task(max_concurrency=2, concurrency_key="user")
    async def work(ctx, user: int):
        running[user] += 1
        most[user] = max(most[user], running[user])
        await ctx.store.aget("anything")
        running[user] -= 1

    async with Client(redis_url, namespace=app.namespace) as client:
        await client.enqueue("work", {"user": "unfit"})
        for n in range(300):
            await client.enqueue("work", {"user": n % 3})
    await app.run_until_idle()

    assert most == {0: 2, 1: 2, 2: 2}
    runs = (await app.status()).runs
    assert (runs["succeeded"], runs["failed"], runs["waiting"]) == (300, 1, 0)


async def test_a_run_whose_key_cannot_be_read_ends_only_itself(app, redis_url, redis_server):
    @app.task(max_concurrency=1, concurrency_key="plan", retries=0)
    async def bill(ctx, plan: Annotated[str, AfterValidator({"free": "free"}.__getitem__)]): ...

    async with Client(redis_url, namespace=app.namespace) as client:
        runs = [await client.enqueue("bill", {"plan": plan}) for plan in ("?", "free", "free")]
        with redis_server.client() as redis:
            redis.hset(app._runtime.store.key("runs"), runs.pop().id, "damaged")
        await app.run_until_idle()

        assert [await run.status() for run in runs] == ["failed", "succeeded"]
    assert len(await app.audit(event="run_corrupt")) == 1


async def test_a_suspect_run_that_its_limit_holds_back_stalls_no_worker(app, clock):
    starts = []

    @app.task(rate_limit="2/1h")
    async def suspect(ctx):
        await clock.sleep("1m")

    @app.task
    async def other(ctx):
        starts.append(seconds(clock))
        await clock.sleep("1m")

    async with clock:
        await suspect.enqueue()
        for _ in range(2):
            await clock.advance(30)
            await clock.outage("1m")
        for _ in range(2):
            await other.enqueue()
            await clock.advance(1)

    assert starts == [180, 181]
