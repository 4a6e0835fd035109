"""What a later release has stored is kept, and what it alone can do is left to it."""

import json

import pytest

from dispatcher.health.findings import Verdict
from dispatcher.health.fleet import examine_fleet

LATER = {"novelty": {"text": "é\t", "numbers": [1, 2.5, 10**13], "flag": False}}


@pytest.fixture
def records(app, redis):
    class Records:
        def read(self, name, id):
            return json.loads(redis.hget(app._runtime.store.key(name), id))

        def add(self, name, id, fields):
            text = json.dumps(self.read(name, id) | fields, separators=(",", ":"))
            redis.hset(app._runtime.store.key(name), id, text)

    return Records()


async def test_a_header_keeps_unknown_fields_through_every_rewrite(app, virtual, records):
    @app.task(retries=1, backoff="1m", max_concurrency=1, concurrency_key="n")
    async def work(ctx, n: int):
        await clock.sleep("1m" if ctx.attempt > 1 else "1h")
        raise OSError

    later = LATER | {"hooked": True}
    async with virtual(app) as clock:
        run = await work.enqueue(1)
        records.add("runs", run.id, later)
        for rewrite in (
            clock.advance,  # claimed
            lambda: clock.outage("1s"),
            lambda: clock.advance("1m"),  # recovered
            lambda: clock.advance("1h"),  # retried, and failed
            lambda: app.runs.retry(run.id),
            run.cancel,
        ):
            await rewrite()
            assert later.items() <= records.read("runs", run.id).items()

        assert (await run.info()).attempts == 3
        assert await run.status() == "cancelled"


async def test_a_schedule_keeps_unknown_fields_through_every_rewrite(app, virtual, records):
    @app.task
    async def tick(ctx): ...

    async with virtual(app) as clock:
        await app.schedules.put("s", tick, every="1m")
        records.add("schedules", "s", LATER)
        records.add("definitions", "s", LATER)
        await clock.advance("5m")
        await app.schedules.pause("s")
        await app.schedules.resume("s")
        await app.wake("s")
        await app.schedules.trigger("s")
        await clock.advance("5m")
        assert LATER.items() <= records.read("definitions", "s").items()
        await app.schedules.put("s", tick, every="2m")

        assert LATER.items() <= records.read("schedules", "s").items()
        assert (await app.schedules.get("s")).iteration >= 10


@pytest.mark.parametrize(("traits", "need"), [("+teleport", "teleport"), ("x", "x")])
async def test_a_lane_of_an_unknown_kind_is_left_alone_and_reported(
    app, virtual, records, redis, traits, need
):
    ran = []

    @app.task
    async def work(ctx, label: str):
        ran.append(label)

    async with virtual(app) as clock:
        key, lane = app._runtime.store.key, "0\tdefault\twork\t"
        later = await work.enqueue("later")
        redis.rename(key("lane", lane), key("lane", lane + traits))
        redis.zadd(key("lanes"), {lane + traits: redis.zpopmin(key("lanes"))[0][1]})
        await work.enqueue("ours")
        await clock.advance("1m")

        assert ran == ["ours"]
        assert [run.id for run in await app.runs.list(status="waiting")] == [later.id]
        status = await app.status()
        assert [(queue.waiting, queue.unmet_needs) for queue in status.queues] == [(1, [need])]
        problems = [x.detail for x in examine_fleet(status, []) if x.verdict == Verdict.PROBLEM]
        assert any(f"'work' needs {need!r}" in problem for problem in problems)


async def test_the_runs_of_a_schedule_that_needs_more_wait_and_can_be_cancelled(
    app, virtual, records
):
    @app.task
    async def work(ctx):
        pytest.fail("It ran.")

    async with virtual(app) as clock:
        await app.schedules.put("s", work, at="2999-01-01T00:00Z")
        records.add("schedules", "s", {"needs": "teleport"})
        run = await app.schedules.trigger("s")

        await clock.advance()

        assert (await run.info()).wait_reason == "needs a worker that can do teleport"
        assert await run.cancel()
        assert not any(queue.unmet_needs for queue in (await app.status()).queues)


async def test_with_no_worker_at_all_a_durable_run_needs_only_a_worker(app):
    @app.task
    async def work(ctx):
        await ctx.call("elsewhere")

    run = await work.enqueue()
    await app.run_until_idle()
    (child,) = await app.runs.list(task="elsewhere")
    await (await app.runs.get(child.id)).cancel()

    assert (await run.info()).wait_reason is None
    assert [queue.unmet_needs for queue in (await app.status()).queues] == [[]]


async def test_a_schedule_of_an_unknown_kind_is_left_alone_and_reported(app, virtual, records):
    @app.task
    async def tick(ctx):
        pytest.fail("It ran.")

    async with virtual(app) as clock:
        await app.schedules.put("s", tick, every="1m")
        for name in ("schedules", "definitions"):
            records.add(name, "s", {"kind": "sunrise"})
        before = records.read("schedules", "s")
        await clock.advance("5m")

        assert records.read("schedules", "s") == before
        assert "does not know its kind, 'sunrise'" in (await app.schedules.get("s")).error
        assert (await app.status()).broken_schedules == 1
