from datetime import UTC, datetime, timedelta

import pytest

from dispatcher.inbox import store as stream
from dispatcher.testing import Harness
from tests.support.waiting import PATIENCE, eventually


@pytest.fixture
def seen(app):
    seen = []

    @app.task(queue="images", priority=3)
    async def echo(ctx, value=None):
        seen.append(value)
        return value

    return seen


async def info(app, id):
    return await (await app.runs.get(id)).info()


async def test_an_entry_becomes_a_run_with_its_arguments_unchanged(app, seen, add, redis, inbox):
    id = add("task", "echo", "args", r'{"value": [130775545883395173, [], {}, "😀\u0000"]}')

    await app.run_until_idle()

    run = await info(app, id)
    assert seen == [run.result] == [[130775545883395173, [], {}, "😀\0"]]
    assert (run.queue, run.priority, redis.xlen(inbox)) == ("images", 3, 0)


async def test_entries_run_in_order_across_batches(app, seen, redis, inbox):
    count = stream.BATCH + 130
    with redis.pipeline() as pipeline:
        for number in range(count):
            pipeline.xadd(inbox, {"task": "echo", "args": f'{{"value": {number}}}'})
        pipeline.execute()

    await app.run_until_idle(concurrency=1)

    assert seen == list(range(count))


async def test_a_batch_is_bounded_in_bytes_too(app, seen, add):
    for _ in range(7):
        add("task", "echo", "args", f'{{"value": "{"x" * 1_500_000}"}}')

    assert len(await stream.read(app._runtime.store)) == 3
    await app.run_until_idle()
    assert len(seen) == 7


async def test_a_waiting_worker_is_woken_by_the_entry(app, seen, add, redis, serving, monkeypatch):
    monkeypatch.setattr("dispatcher.inbox.feature.InboxIntake.interval", 10 * PATIENCE)
    async with serving(app):
        for value in range(3):
            await eventually(
                lambda: any(x["cmd"] == "xread" and "b" in x["flags"] for x in redis.client_list())
            )
            add("task", "echo", "args", f'{{"value": {value}}}')
            await eventually(lambda value=value: value in seen)


async def test_a_key_is_shared_with_other_ways_in(app, seen, add):
    await app.enqueue("echo", {"value": "first"}, key="a")
    add("task", "echo", "args", '{"value": "again"}', "key", "a")
    add("task", "echo", "args", '{"value": "other"}', "key", "b", "key_ttl", "1h")
    add("task", "echo", "args", '{"value": "other again"}', "key", "b")

    await app.run_until_idle()

    assert sorted(seen) == ["first", "other"]
    assert (await app.status()).counters["duplicate_refused"] == 2


async def test_options_apply_and_a_delay_counts_from_the_xadd(app, seen, add, redis):
    added = redis.time()[0] - 600
    early = add("task", "echo", "delay", "1h", id="1-1")
    late = add("task", "echo", "delay", "3600", id=f"{added}000-0")
    timed = add("task", "echo", "at", "2099-01-01T10:00+02:00", "queue", "slow", "priority", "-2")

    await app.run_until_idle()

    early, late, timed = [await info(app, id) for id in (early, late, timed)]
    assert early.due_at - early.enqueued_at == timedelta(hours=1)
    assert late.due_at == datetime.fromtimestamp(added + 3600, UTC)
    assert (timed.due_at, timed.queue) == (datetime(2099, 1, 1, 8, tzinfo=UTC), "slow")
    assert (timed.priority, seen) == (-2, [])


async def test_an_id_that_comes_again_gets_a_run_of_its_own(app, seen, add, redis, inbox):
    for value in 1, 2:
        redis.delete(inbox)
        id = add("task", "echo", "args", f'{{"value": {value}}}', id="1-1")
        await app.run_until_idle()

    assert (seen, (await info(app, id)).result) == ([1, 2], 1)


async def test_a_task_that_no_worker_knows_waits(app, seen, add):
    id = add("task", "elsewhere")

    await app.run_until_idle()

    assert (await info(app, id)).status == "waiting"


async def test_a_keyed_limit_applies(app, add, serving):
    running = []

    @app.task(rate_limit="1/1h", concurrency_key="tenant")
    async def sync(ctx, tenant: str):
        running.append(tenant)

    for tenant in "aab":
        add("task", "sync", "args", f'{{"tenant": "{tenant}"}}')
    async with serving(app):
        await eventually(lambda: len(running) == 2)

    assert (sorted(running), (await app.status()).runs["waiting"]) == (["a", "b"], 1)


@pytest.mark.parametrize("real", [True, False], ids=["redis", "memory"])
async def test_entries_follow_the_harness_clock(app, seen, redis_url, real):
    async with Harness(app, start="2031-01-01T00:00Z", url=redis_url if real else None) as clock:
        entry = "task", "echo", "args", '{"value": 1}', "delay", "1h"
        await app._runtime.store.link.send(("XADD", app._runtime.store.key("inbox"), "*", *entry))

        await clock.advance("59m")
        assert seen == []
        await clock.advance("1m")
        assert seen == [1]


async def test_a_worker_on_fakeredis_hears_entries(make_app, namespace, serving):
    app, seen = make_app(f"memory://{namespace}"), []
    app.task(name="note")(lambda ctx: seen.append(1))

    async with serving(app):
        for count in 1, 2:
            await app._runtime.store.link.send(
                ("XADD", app._runtime.store.key("inbox"), "*", "task", "note")
            )
            await eventually(lambda count=count: len(seen) == count)
