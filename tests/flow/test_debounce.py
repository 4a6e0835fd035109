"""Collapsing a burst of enqueues into one run with the last arguments."""

import asyncio

import pytest

from dispatcher import Client, RunFailed
from dispatcher.testing import Harness
from tests.support.waiting import eventually


def declare(app, clock, takes="0s", **options):
    """`app.seen` gets the revision and the second of each start."""
    app.seen, began = [], clock.now

    @app.task(**options)
    async def reindex(ctx, revision: int, document: str = "d") -> int:
        app.seen.append((revision, (clock.now - began).total_seconds()))
        await clock.sleep(takes)
        if revision < 0 and ctx.attempt == 1:
            raise ConnectionError
        return revision

    return reindex


@pytest.mark.parametrize("store", ["redis", "memory"])
async def test_a_burst_runs_once_with_the_last_arguments(app, virtual, store):
    clock = virtual(app) if store == "redis" else Harness(app)
    edit = declare(app, clock).options(key="d", debounce="5s")
    async with clock:
        runs = []
        for revision in range(3):
            runs.append(await edit.enqueue(revision))
            await clock.advance("4s")
        await clock.advance("1m")

        assert app.seen == [(2, 13)]
        assert [(run.id, run.duplicate) for run in runs[1:]] == [(runs[0].id, True)] * 2
        assert await runs[0].result() == 2
        assert (await app.status()).counters["runs_debounced"] == 2
        assert not (await edit.enqueue(3)).duplicate


@pytest.mark.parametrize(("longest", "first_start"), [(None, 50), ("12s", 12)])
async def test_endless_edits_put_it_off_no_longer_than_the_most(app, virtual, longest, first_start):
    edit = declare(app, clock := virtual(app)).options(key="d", debounce="5s", debounce_max=longest)
    async with clock:
        for revision in range(20):
            await edit.enqueue(revision)
            await clock.advance("3s")
    assert app.seen[0] == ((first_start - 1) // 3, first_start)


async def test_edits_during_the_run_make_one_more_which_starts_after_it(app, virtual):
    edit = declare(app, clock := virtual(app), takes="1m").options(key="d", debounce="5s")
    async with clock:
        first = await edit.enqueue(1)
        await clock.advance("10s")
        second, third = await edit.enqueue(2), await edit.enqueue(3)
        await clock.advance("30s")

        assert (second.duplicate, third.id) == (False, second.id)
        assert (await second.info()).wait_reason == f"behind the earlier run {first.id}"
        assert [run.id for run in await app.runs.list(status="waiting")] == [second.id]
        await clock.advance("5m")
    assert app.seen == [(1, 5), (3, 65)]


async def test_a_run_that_waits_to_retry_has_started(app, virtual):
    task = declare(app, clock := virtual(app), backoff=lambda _: "1m")
    edit = task.options(key="d", debounce="5s")
    async with clock:
        await edit.enqueue(-1)
        await clock.advance("10s")
        await edit.enqueue(2)
        await clock.advance("5m")
    assert app.seen == [(-1, 5), (-1, 65), (2, 65)]


async def test_cancelling_either_run_leaves_the_next_edit_its_place(app, virtual):
    edit = declare(app, clock := virtual(app), takes="1m").options(key="d", debounce="5s")
    async with clock:
        first = await edit.enqueue(1)
        await clock.advance("10s")
        await (await edit.enqueue(2)).cancel()
        await edit.enqueue(3)
        await clock.advance("20s")
        assert app.seen == [(1, 5)]
        await first.cancel()
        await clock.advance("5m")
    assert app.seen == [(1, 5), (3, 30)]


async def test_a_key_that_is_only_remembered_does_not_stop_it(app, virtual):
    task = declare(app, clock := virtual(app))
    async with clock:
        await task.options(key="d", key_ttl="1d").enqueue(1)
        await clock.advance("1s")
        await task.options(key="d", debounce="1s", key_ttl="1d").enqueue(2)
        await clock.advance("1m")
        await task.options(key="d").enqueue(3)
        await clock.advance()
    assert [revision for revision, _ in app.seen] == [1, 2, 3]


async def test_the_last_arguments_decide_its_value_and_priority(app, virtual):
    task = declare(app, clock := virtual(app), "1m", concurrency_key="document", ordered=True)
    async with clock:
        await task.enqueue(0, "busy")
        await task.options(key="k", debounce="5s").enqueue(1, "busy")
        run = await task.options(key="k", debounce="5s", priority=3).enqueue(2, "free")
        await task.enqueue(3, "busy")
        await clock.advance("5m")
        assert (await run.info()).priority == 3
    assert app.seen == [(0, 0), (2, 5), (3, 60)]


@pytest.mark.parametrize("is_durable", [False, True])
async def test_a_handler_may_debounce_its_own_key(app, virtual, is_durable):
    seen = []

    @app.task
    async def chain(ctx, n: int) -> None:
        if n < 2:
            ctx.enqueue(chain.options(key="k", debounce="1s"), n + 1)
        if is_durable:
            await ctx.sleep("1m")
        seen.append(n)

    async with virtual(app) as clock:
        await chain.options(key="k", debounce="1s").enqueue(0)
        await clock.advance("10m")
    assert seen == [0, 1, 2]


async def test_a_call_that_would_wait_behind_its_caller_is_refused(app, virtual):
    @app.task(retries=0)
    async def parent(ctx) -> None:
        await ctx.call(parent.options(key="k", debounce="1s"))

    async with virtual(app) as clock:
        run = await parent.options(key="k", debounce="1s").enqueue()
        await clock.advance("1m")
        with pytest.raises(RunFailed, match="would wait for ever"):
            await run.result()


async def test_a_lost_reply_does_not_bring_older_arguments_back(app, make_app, proxy):
    options = {"key": "d", "debounce": "1h"}
    run = await app.enqueue("reindex", {"revision": 1}, **options)
    lost = proxy.lose_reply(b'"revision":2', hang_up=False)
    resent = asyncio.create_task(make_app(proxy.url).enqueue("reindex", {"revision": 2}, **options))
    await eventually(lost.is_set)
    await app.enqueue("reindex", {"revision": 3}, **options)

    proxy.drop_connections()

    assert (await resent).id == run.id
    assert (await run.info()).args == {"revision": 3}


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"debounce": "5s"}, "needs a key"),
        ({"key": "k", "debounce_max": "5s"}, "give debounce too"),
        ({"key": "k", "debounce": "5s", "delay": "1s"}, "leave out delay"),
        ({"key": "k", "debounce": "5s", "debounce_max": "1s"}, "at least as long"),
        ({"key": "k", "debounce": "soon"}, "debounce"),
        ({"expires": 0}, "expires"),
    ],
)
async def test_options_that_cannot_work_are_refused(redis_url, namespace, options, problem):
    async with Client(redis_url, namespace=namespace) as client:
        with pytest.raises(ValueError, match=problem):
            await client.enqueue("reindex", **options)
        assert (await client.status()).runs["waiting"] == 0
