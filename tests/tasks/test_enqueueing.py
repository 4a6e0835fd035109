import json
from datetime import timedelta

import pytest

from dispatcher import Client, Conflict, Fail, RedisFull, RunNotFound
from tests.support.servers import RedisServer


async def test_runs_start_by_priority_then_in_order(any_app):
    order = []

    @any_app.task(priority=1)
    async def note(ctx, label: str):
        order.append(label)

    await note.options(priority=-5).enqueue("low")
    await note.enqueue_many([{"label": f"usual {n}"} for n in range(12)])
    await any_app.enqueue("note", {"label": "high"}, priority=9)
    await any_app.run_until_idle(concurrency=1)

    assert order == ["high", *(f"usual {n}" for n in range(12)), "low"]


@pytest.mark.parametrize("carried", [{}, {"trace": "a/é"}])
async def test_a_run_is_stored_alike_alone_and_in_a_batch(app, virtual, redis_server, carried):
    @app.task(queue="mail", priority=-3)
    async def note(ctx, text: str): ...

    def take_stored(run):
        key, lane = app._runtime.store.key, "-3\tmail\tnote\t"
        with redis_server.client() as redis:
            return (
                json.loads(redis.hget(key("runs"), run.id)),
                redis.hget(key("args"), run.id),
                redis.zscore(key("lane", lane), run.id),
                redis.zpopmin(key("lanes")),
            )

    app._runtime.hooks.carriers.append(lambda action, task: carried)
    async with virtual(app):
        alone = take_stored(await note.enqueue("a"))
        in_a_batch = take_stored(*await note.enqueue_many([{"text": "a"}]))

    assert all(alone)
    assert alone == in_a_batch


async def test_a_delayed_run_starts_at_its_time_and_not_before(app, virtual):
    started = {}

    @app.task
    async def note(ctx, label: str):
        started[label] = clock.now - start

    async with virtual(app) as clock:
        start = clock.now
        await note.options(delay="1h30m").enqueue("delay")
        await note.options(at=start + timedelta(seconds=5)).enqueue("at")
        await note.options(at=start - timedelta(days=1)).enqueue("past")
        await clock.advance("1d")

    assert started == {
        "past": timedelta(0),
        "at": timedelta(seconds=5),
        "delay": timedelta(minutes=90),
    }


async def test_a_worker_takes_only_its_queues(app):
    @app.task(queue="mail")
    async def send(ctx): ...

    own, moved = await send.enqueue(), await send.options(queue="bulk").enqueue()
    await app.run_until_idle(queues=["mail"])
    assert (await own.status(), await moved.status()) == ("succeeded", "waiting")

    await app.run_until_idle()
    assert await moved.status() == "succeeded"


async def test_a_run_enqueued_before_its_task_was_known_goes_to_the_tasks_queue(app, redis_url):
    @app.task(queue="mail")
    async def send(ctx): ...

    async with Client(redis_url, namespace=app.namespace) as client:
        run = await client.enqueue("send")
        await app.run_until_idle(queues=["mail"])

        assert (await run.status(), (await run.info()).queue) == ("succeeded", "mail")


async def test_an_unknown_task_waits_visibly_and_holds_up_nothing(any_app):
    @any_app.task
    async def known(ctx): ...

    stranger = await any_app.enqueue("stranger", priority=9)
    run = await known.enqueue()
    await any_app.run_until_idle()

    assert await run.status() == "succeeded"
    assert ((await stranger.info()).status, (await stranger.info()).attempts) == ("waiting", 0)
    (queue,) = (await any_app.status()).queues
    assert (queue.task, queue.due, queue.has_worker) == ("stranger", 1, False)


async def test_enqueue_many_spans_batches(app):
    @app.task
    async def double(ctx, n: int) -> int:
        return 2 * n

    runs = await double.enqueue_many({"n": n} for n in range(2500))
    await app.run_until_idle()

    assert [await runs[n].result() for n in (0, 999, 1000, 2499)] == [0, 1998, 2000, 4998]
    assert (await app.status()).runs["succeeded"] == 2500
    assert await double.enqueue_many([]) == []


async def test_a_key_holds_while_unfinished_and_then_for_its_lifetime(make_app, virtual):
    app = make_app(succeeded_retention="1m")

    @app.task
    async def charge(ctx): ...

    @app.task
    async def other(ctx): ...

    async with virtual(app) as clock:
        slow = await charge.options(key="slow", key_ttl="1s", delay="1h").enqueue()
        first = await charge.options(key="k").enqueue()
        await clock.advance("30m")
        assert (await charge.options(key="slow").enqueue()).id == slow.id
        with pytest.raises(RunNotFound):
            await first.status()
        again = await charge.options(key="k").enqueue()
        assert (again.id, again.duplicate, first.duplicate) == (first.id, True, False)
        assert not (await other.options(key="k").enqueue()).duplicate

        await clock.advance("23h30m")
        assert not (await charge.options(key="k").enqueue()).duplicate
        assert not (await charge.options(key="slow").enqueue()).duplicate


@pytest.mark.parametrize(("delivery", "kept"), [("at-least-once", False), ("at-most-once", True)])
async def test_a_failed_run_frees_its_key_unless_it_may_have_had_its_effect(app, delivery, kept):
    @app.task(delivery=delivery)
    async def charge(ctx):
        raise Fail("declined")

    await (await charge.options(key="unclaimed").enqueue()).cancel()
    await charge.options(key="claimed").enqueue()
    await app.run_until_idle()

    assert (await charge.options(key="claimed").enqueue()).duplicate is kept
    assert not (await charge.options(key="unclaimed").enqueue()).duplicate


async def test_a_retry_by_hand_does_not_double_a_key(app):
    @app.task
    async def charge(ctx): ...

    first = await charge.options(key="k").enqueue()
    await first.cancel()
    second = await charge.options(key="k").enqueue()

    with pytest.raises(Conflict, match=second.id):
        await app.runs.retry(first.id)


async def test_children_commit_with_their_parent_and_only_once(any_app):
    seen, ids = [], []

    @any_app.task
    async def child(ctx, label: str):
        seen.append((label, ctx.run_id))

    @any_app.task(backoff=0)
    async def parent(ctx):
        ids[:] = [
            ctx.enqueue(child, f"typed {ctx.attempt}"),
            ctx.enqueue("child", {"label": f"named {ctx.attempt}"}),
        ]
        ctx.enqueue(child.options(delay="1h"), "later")
        assert await any_app.runs.list(task="child") == []
        if ctx.attempt == 1:
            raise OSError

    run = await parent.enqueue()
    await any_app.run_until_idle()

    assert seen == [("typed 2", ids[0]), ("named 2", ids[1])]
    (later,) = await any_app.runs.list(status="waiting")
    assert (later.args, later.parent_id) == ({"label": "later"}, run.id)


@pytest.mark.parametrize(("setting", "limit"), [("max_children", 3), ("max_payload_bytes", 20)])
async def test_too_many_children_fail_the_run_and_start_none(make_app, setting, limit):
    app = make_app(**{setting: limit})

    @app.task
    async def spawn(ctx):
        for _ in range(100):
            ctx.enqueue("child")

    await spawn.enqueue()
    await app.run_until_idle()

    (run,) = await app.runs.list()
    assert (run.status, run.attempts) == ("failed", 1)
    assert f"DISPATCHER_{setting.upper()}" in run.error


async def test_an_enqueue_many_that_is_cut_short_says_which_runs_exist(make_app):
    with RedisServer(maxmemory="4mb") as server:
        app = make_app(server.url)

        @app.task
        async def keep(ctx, text: str): ...

        with pytest.raises(RedisFull, match="runs were enqueued") as refusal:
            await keep.enqueue_many([{"text": "x" * 500}] * 20_000)

        assert len(refusal.value.enqueued) == (await app.status()).runs["waiting"] > 0


async def test_a_child_by_name_takes_options_and_times_are_in_the_apps_zone(make_app):
    app = make_app(timezone="Europe/Berlin")

    @app.task
    async def parent(ctx):
        return ctx.enqueue("child", {"n": 1}, at="2127-06-01 09:00", key="k")

    run = await parent.enqueue()
    await app.run_until_idle()

    child = await (await app.runs.get(await run.result())).info()
    assert (child.args, child.key, child.due_at.hour) == ({"n": 1}, "k", 7)
