"""Records that are corrupt, and a namespace that a later release wrote."""

import asyncio

import pytest
from pydantic import BaseModel

from dispatcher import RedisUnusable, RunFailed
from dispatcher.store.scripts import FORMAT_VERSION
from tests.support.waiting import PATIENCE, eventually

DAMAGE = {
    "truncated": b'{"task":"ec',
    "binary": b"\xff\x00\xfe",
    "not an object": b"[1]",
    "empty object": b"{}",
    "wrong types": b'{"task":[],"queue":{},"priority":"x","enqueued_at":"x","hooked":true}',
}
each_damage = pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)


class Note(BaseModel):
    text: str


@pytest.fixture
def echo(app):
    @app.task
    async def echo(ctx, text: str) -> str:
        return text

    return echo


async def can_be_looked_at(app):
    await app.status()
    await app.runs.list()
    await app.schedules.list()
    await app.audit()


@each_damage
@pytest.mark.parametrize("record", ["runs", "args"])
async def test_a_corrupt_waiting_run_fails_alone(app, echo, redis, record, damage):
    before, broken, after = await echo.enqueue_many([{"text": text} for text in "abc"])
    redis.hset(app._runtime.store.key(record), broken.id, damage)
    await can_be_looked_at(app)

    await app.run_until_idle()

    assert [await run.result(timeout=0) for run in (before, after)] == ["a", "c"]
    with pytest.raises(RunFailed, match=r"corrupt|Bad arguments"):
        await broken.result(timeout=0)
    assert [run.id for run in await app.runs.list(status="failed")] == [broken.id]


async def test_a_run_whose_record_is_gone_is_reported(app, echo, redis):
    gone, kept = await echo.enqueue_many([{"text": text} for text in "ab"])
    redis.hdel(app._runtime.store.key("runs"), gone.id)

    await app.run_until_idle()

    assert await kept.result(timeout=0) == "b"
    assert [event["run_id"] for event in await app.audit(event="run_corrupt")] == [gone.id]


@pytest.mark.parametrize("damage", [DAMAGE["truncated"], None], ids=["corrupt", "gone"])
async def test_a_run_that_is_damaged_while_running_stops_no_other(app, redis, serving, damage):
    @app.task
    async def vandal(ctx, strike: bool) -> bool:
        if strike and damage:
            redis.hset(app._runtime.store.key("runs"), ctx.run_id, damage)
        elif strike:
            redis.hdel(app._runtime.store.key("runs"), ctx.run_id)
        return strike

    _, following = await vandal.enqueue_many([{"strike": True}, {"strike": False}])

    async with serving(app, concurrency=1):
        assert await following.result(timeout=PATIENCE) is False


@each_damage
@pytest.mark.parametrize("record", ["schedules", "definitions"])
async def test_a_corrupt_schedule_is_marked_and_stops_no_other(app, redis, serving, record, damage):
    seen = []

    @app.task
    async def tick(ctx):
        seen.append(ctx.schedule_id)

    for id in ("broken", "healthy"):
        await app.schedules.put(id, "tick", every="50ms")
    redis.hset(app._runtime.store.key(record), "broken", damage)

    async with serving(app):
        await eventually(lambda: seen.count("healthy") >= 3)
        await eventually(lambda: app.audit(event="schedule_broken"))

    statuses = {schedule.id: schedule.status for schedule in await app.schedules.list()}
    assert statuses == {"broken": "broken", "healthy": "active"}
    await can_be_looked_at(app)


@each_damage
@pytest.mark.parametrize("record", ["results", "tasks", "contracts", "workers", "audit"])
async def test_other_corrupt_records_stop_nothing(app, make_app, echo, redis, record, damage):
    earlier = await echo.enqueue("a")
    await app.run_until_idle()
    key = app._runtime.store.key(record)
    if record == "audit":
        redis.xadd(key, {"event": damage})
    else:
        redis.hset(key, {"results": earlier.id, "workers": "stranger"}.get(record, "echo"), damage)

    later = await make_app().enqueue("echo", {"text": "b"})
    await can_be_looked_at(app)
    await app.run_until_idle()

    assert await later.result(timeout=0) == "b"


async def test_a_namespace_of_a_newer_format_is_refused_untouched(make_app, own_redis):
    app = make_app(own_redis.url)

    @app.task
    async def nothing(ctx): ...

    app.schedule("hourly", nothing, every="1h")
    await app.run_until_idle()
    run = await nothing.enqueue()

    with own_redis.client() as redis:
        redis.hset(app._runtime.store.key("meta"), "format", FORMAT_VERSION + 1)
        before = {key: redis.dump(key) for key in redis.scan_iter()}
        for attempt in (
            app.serve,
            app.run_until_idle,
            app.status,
            nothing.enqueue,
            run.cancel,
            run.result,
            lambda: app.publish(Note(text="x")),
            lambda: app.wake("hourly"),
            lambda: app.schedules.put("other", "nothing", every="1h"),
        ):
            with pytest.raises(RedisUnusable, match=f"format {FORMAT_VERSION + 1}.*Upgrade"):
                await asyncio.wait_for(attempt(), PATIENCE)

        assert {key: redis.dump(key) for key in redis.scan_iter() if key in before} == before
        assert set(redis.keys()) <= before.keys()
