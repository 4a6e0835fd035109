"""`ctx.call` and `ctx.map`."""

from collections import Counter
from datetime import date

import pytest

from dispatcher import Fail, RunFailed
from dispatcher.steps import record


async def test_200_parents_of_50_children_finish_on_8_slots(app, serving, leftovers):
    @app.task
    async def square(ctx, n: int) -> int:
        return n * n

    @app.task
    async def parent(ctx, first: int) -> list[int]:
        return await ctx.map(square, [{"n": first + n} for n in range(50)])

    runs = await parent.enqueue_many([{"first": first} for first in range(200)])
    async with serving(app, concurrency=8):
        results = [await run.result() for run in runs]

    assert results == [[(first + n) ** 2 for n in range(50)] for first in range(200)]
    assert leftovers() == []


async def test_results_are_typed_and_outlive_the_children(make_app, virtual):
    app = make_app(succeeded_retention="2m")

    @app.task
    async def day(ctx, n: int) -> date:
        await ctx.sleep(f"{n}h")
        return date(2027, 1, n)

    @app.task
    async def parent(ctx) -> list[int]:
        days = [await ctx.call(day, 1), *await ctx.map("day", [{"n": 9}, {"n": 2}])]
        return [each.day for each in days] + await ctx.map(day, [])

    async with virtual(app) as clock:
        run = await parent.enqueue()
        await clock.advance("5h")
        assert (await run.info()).wait_reason == "waiting for a child"
        assert [each.args for each in await app.runs.list(task="day")] == [{"n": 9}]
        await clock.advance("5h")
        assert await run.result() == [1, 9, 2]


async def test_a_retry_by_hand_starts_only_the_children_that_failed(app, virtual):
    ran, broken = Counter(), {1, 3}

    @app.task
    async def child(ctx, n: int) -> int:
        ran[n] += 1
        if n in broken:
            raise Fail(f"no {n}")
        return n

    @app.task
    async def parent(ctx, lenient: bool = False):
        results = await ctx.map(child, [{"n": n} for n in range(4)], return_exceptions=lenient)
        return [getattr(each, "error", each) for each in results]

    async with virtual(app) as clock:
        lenient = await parent.enqueue(True)
        await clock.advance()
        assert await lenient.result() == [0, "Fail: no 1", 2, "Fail: no 3"]
        ran.clear()
        run = await parent.enqueue()
        await clock.advance("1h")
        info = await run.info()
        assert (info.status, info.attempts, info.steps[0].status) == ("failed", 1, "failed")
        assert info.error.endswith("ended failed: Fail: no 1")
        broken.clear()
        await app.runs.retry(run.id)
        await clock.advance()
        assert await run.result() == [0, 1, 2, 3]

    assert ran == {0: 1, 1: 2, 2: 1, 3: 2}


async def test_a_child_whose_key_is_taken_is_the_run_that_holds_it(app, virtual, leftovers):
    ran = []

    @app.task
    async def build(ctx, by: int) -> int:
        await ctx.sleep("1h")
        ran.append(by)
        return by

    @app.task
    async def parent(ctx, n: int) -> list[int]:
        return await ctx.map(build.options(key="k", key_ttl="1d"), [{"by": n}] * 2)

    async with virtual(app) as clock:
        await build.options(key="k", key_ttl="1d").enqueue(-1)
        cancelled = await parent.enqueue(0)
        await parent.enqueue_many([{"n": n} for n in range(450)])
        await clock.advance()
        await cancelled.cancel()
        await clock.advance("1h")
        await parent.enqueue(0)
        await clock.advance()
        done = await app.runs.list(status="succeeded", task="parent", limit=1000)
        assert ([run.result for run in done], ran) == ([[-1, -1]] * 451, [-1])
        assert leftovers() == []


@pytest.mark.parametrize("depth", [0, 3])
async def test_a_key_that_the_caller_or_an_ancestor_holds_is_refused(app, virtual, depth):
    @app.task
    async def job(ctx, left: int):
        await ctx.sleep("1h")
        await ctx.call(job if left else job.options(key="k"), left - 1)

    async with virtual(app) as clock:
        run = await job.options(key="k", key_ttl="1m").enqueue(depth)
        await clock.advance("1d")
        with pytest.raises(RunFailed, match=f'would wait for ever.*"k" is held by run {run.id}'):
            await run.result()


async def test_cancelling_a_parent_cancels_what_it_awaits_at_any_depth(app, virtual, leftovers):
    @app.task
    async def leaf(ctx):
        await ctx.sleep("1d")

    @app.task
    async def branch(ctx):
        await ctx.map(leaf, [{}] * 150)

    @app.task
    async def root(ctx):
        ctx.enqueue(leaf)
        await ctx.map(branch, [{}] * 3)

    async with virtual(app) as clock:
        run = await root.enqueue()
        await clock.advance()
        assert (await app.status()).waits == {"children": 4, "sleep": 451}
        await run.cancel()
        await clock.advance()
        runs = (await app.status()).runs
        assert (runs["cancelled"], runs["waiting"]) == (454, 1)
        await clock.advance("1d")
        assert leftovers() == []
        await app.runs.retry(run.id)
        await clock.advance("1d")
        await run.result()


async def test_a_cancelled_child_reaches_its_parent(app, virtual):
    @app.task
    async def parent(ctx) -> str:
        try:
            return await ctx.call("served-elsewhere", {"n": 1})
        except RunFailed as failure:
            return failure.status

    async with virtual(app) as clock:
        run = await parent.enqueue()
        await clock.advance()
        (child,) = await app.runs.list(task="served-elsewhere")
        assert child.parent_id == run.id
        await (await app.runs.get(child.id)).cancel()
        await clock.advance()
        assert await run.result() == "cancelled"


async def test_bad_maps_fail_with_the_mend(make_app, virtual, monkeypatch):
    app, lengths = make_app(max_children=5), iter([2, 3])
    monkeypatch.setattr(record, "MAX_BYTES", 10_000)

    @app.task
    async def child(ctx, n: int) -> str:
        return "x" * n

    @app.task(retries=0)
    async def parent(ctx, arguments):
        await ctx.map(child, arguments or [{"n": 1}] * next(lengths))

    cases = {
        "may enqueue 5 children": [{"n": 1}] * 6,
        "[1].n": [{"n": 1}, {"n": "one"}],
        "a mapping for each child": [1, 2],
        "ctx.map(child) would take the run's record past": [{"n": 4000}] * 3,
        "has 3 arguments in this replay, and had 2": None,
    }
    async with virtual(app) as clock:
        runs = {words: await parent.enqueue(arguments) for words, arguments in cases.items()}
        await clock.advance()
        for words, run in runs.items():
            assert words in (await run.info()).error
