import asyncio
import contextlib
import functools
import signal
import threading

import pytest

from dispatcher import Cursor, RunNotFound, TooLarge
from tests.support.waiting import eventually


async def test_a_result_is_awaited_and_a_timeout_says_where_the_run_is(any_app, serving):
    @any_app.task
    async def add(ctx, a: int, b: int) -> int:
        return a + b

    early = await add.enqueue(1, 2)
    with pytest.raises(TimeoutError, match="still waiting"):
        await early.result("10ms")

    async with serving(any_app):
        runs = [await add.enqueue(n, n) for n in range(20)]
        assert await asyncio.gather(*(run.result(60) for run in runs)) == list(range(0, 40, 2))
        assert await (await any_app.runs.get(early.id)).result() == 3
    with pytest.raises(RunNotFound):
        await any_app.runs.get("no-such-run")


async def test_an_idle_worker_is_told_of_work_and_does_not_poll_for_it(app, serving, monkeypatch):
    monkeypatch.setattr("dispatcher.worker.hints.WorkHints.interval", 1000)
    monkeypatch.setattr("dispatcher.worker.hints.CancelHints.interval", 1000)
    monkeypatch.setattr("dispatcher.store.notices._ASK_AGAIN_SECONDS", 1000)

    @app.task
    async def ping(ctx): ...

    async with serving(app), asyncio.timeout(60):
        for delay in (0, 0, "30ms", 0, "1ms") * 4:
            assert await (await ping.options(delay=delay).enqueue()).result() is None


@pytest.mark.parametrize("concurrency", [1, 3, 17])
async def test_a_worker_fills_its_slots_and_claims_no_more(app, serving, concurrency):
    gate, started = asyncio.Event(), []

    @app.task
    async def hold(ctx):
        started.append(ctx.run_id)
        await gate.wait()

    runs = await hold.enqueue_many([{}] * 40)
    async with serving(app, concurrency=concurrency):
        await eventually(lambda: len(started) == concurrency)
        assert (await app.status()).runs["running"] == concurrency
        gate.set()
        await asyncio.gather(*(run.result(60) for run in runs))

    assert sorted(started) == [run.id for run in runs]


async def test_plain_handlers_run_side_by_side_in_threads(app):
    all_there = threading.Barrier(40, timeout=60)

    @app.task(retries=0)
    def meet(ctx) -> bool:
        all_there.wait()
        return threading.current_thread() is threading.main_thread()

    runs = await meet.enqueue_many([{}] * 40)
    await app.run_until_idle()

    assert [await run.result() for run in runs] == [False] * 40


async def test_an_async_handler_behind_a_plain_decorator_is_awaited(app):
    async def add_one(ctx, n: int) -> int:
        return n + 1

    task = app.task(functools.wraps(add_one)(lambda *args, **kwargs: add_one(*args, **kwargs)))
    run = await task.enqueue(1)
    await app.run_until_idle()

    assert await run.result() == 2


async def test_cancelling_serve_lets_running_work_finish_and_starts_no_more(app):
    started, gate = asyncio.Event(), asyncio.Event()
    handler = signal.getsignal(signal.SIGTERM)

    @app.task
    async def hold(ctx):
        started.set()
        await gate.wait()

    first, second = await hold.enqueue(), await hold.enqueue()
    server = asyncio.create_task(app.serve(concurrency=1))
    await started.wait()
    assert signal.getsignal(signal.SIGTERM) is handler
    server.cancel()
    assert await first.status() == "running"
    gate.set()
    await asyncio.wait([server])

    assert server.cancelled()
    assert (await first.status(), await second.status()) == ("succeeded", "waiting")
    status = await app.status()
    assert (status.workers, status.leader) == ([], None)


async def test_work_that_outlasts_the_drain_is_handed_back_with_no_retry_used(make_app, serving):
    app, started = make_app(drain="10ms"), []

    async def hold(ctx):
        started.append(ctx.attempt)
        if ctx.attempt == 1:
            await asyncio.Event().wait()

    again = await app.task(name="again", retries=0)(hold).enqueue()
    once = await app.task(name="once", delivery="at-most-once")(hold).enqueue()
    async with serving(app):
        await eventually(lambda: len(started) == 2)
    await app.run_until_idle()

    assert (await again.status(), await once.status()) == ("succeeded", "lost")
    assert started == [1, 1, 2]


@pytest.mark.parametrize("takes_app", [False, True])
async def test_the_lifespan_surrounds_the_handlers(make_app, takes_app):
    story = []

    @contextlib.asynccontextmanager
    async def lifespan(given):
        story.append("opened")
        yield given
        story.append("closed")

    app = make_app(lifespan=lifespan if takes_app else lambda: lifespan("pool"))

    @app.task
    async def use(ctx):
        story.append(ctx.resources)

    await use.enqueue()
    assert story == []
    await app.run_until_idle()

    assert story == ["opened", app if takes_app else "pool", "closed"]


async def test_a_lifespan_ends_normally_when_serve_is_cancelled(make_app, serving):
    story = []

    @contextlib.asynccontextmanager
    async def lifespan():
        story.append("opened")
        yield
        story.append("closed")

    async with serving(make_app(lifespan=lifespan)):
        await eventually(lambda: story)

    assert story == ["opened", "closed"]


async def test_ctx_describes_an_enqueued_run_and_reports_progress(app, serving, caplog):
    seen, gate = [], asyncio.Event()

    @app.task
    async def look(ctx):
        seen.append((ctx.run_id, ctx.attempt, ctx.trigger_type))
        seen.append({ctx.schedule_id, ctx.fire_time, ctx.timer_iteration, ctx.timezone})
        ctx.log.warning("half way", extra={"mine": 1})
        ctx.progress(1, 2)
        await gate.wait()

    async def progress():
        return (await run.info()).progress

    run = await look.enqueue()
    async with serving(app):
        assert dict(await eventually(progress)) == {"done": 1, "total": 2}
        gate.set()

    assert seen == [(run.id, 1, "enqueue"), {None}]
    (record,) = [record for record in caplog.records if record.getMessage() == "half way"]
    assert (record.run_id, record.task, record.mine) == (run.id, "look", 1)


@pytest.mark.parametrize("threaded", [False, True])
async def test_store_writes_are_immediate_and_kept_by_task(any_app, threaded):
    def use_store(ctx):
        if ctx.attempt == 1:
            ctx.store.set("cursor", Cursor(resource_id="pr-1", last_known_sha="abc"))
            ctx.store.set("pair", {"a": 1, "b": 2})
            raise OSError
        store = ctx.store
        return [
            store.get("cursor", model=Cursor).last_known_sha,
            store.compare_and_set("pair", {"b": 2, "a": 1}, "new"),
            store.compare_and_set("pair", "old", "newer"),
            store.compare_and_set("fresh", None, 2**64),
            [store.get("pair"), store.get("fresh"), store.get("absent", 7)],
            [store.delete("pair"), store.delete("pair")],
        ]

    async def use_store_on_the_loop(ctx):
        return use_store(ctx)

    @any_app.task
    async def stranger(ctx):
        return await ctx.store.aget("cursor")

    task = any_app.task(backoff=0)(use_store if threaded else use_store_on_the_loop)
    run = await task.enqueue()
    await any_app.run_until_idle()
    other = await stranger.enqueue()
    await any_app.run_until_idle()

    assert await run.result() == ["abc", True, False, True, ["new", 2**64, 7], [True, False]]
    assert await other.result() is None


async def test_compare_and_set_loses_no_update(app):
    @app.task
    async def count(ctx) -> int:
        while True:
            seen = await ctx.store.aget("n")
            if await ctx.store.acompare_and_set("n", seen, (seen or 0) + 1):
                return (seen or 0) + 1

    runs = await count.enqueue_many([{}] * 15)
    await app.run_until_idle()

    assert sorted([await run.result() for run in runs]) == list(range(1, 16))


async def test_stored_values_expire_and_are_bounded(make_app, virtual):
    app = make_app(max_value_bytes=10)

    @app.task(retries=0, timeout="1d")
    async def remember(ctx):
        await ctx.store.aset("brief", 1, ttl="1h")
        with pytest.raises(TooLarge, match="DISPATCHER_MAX_VALUE_BYTES"):
            await ctx.store.aset("brief", "x" * 10)
        await clock.sleep("59m")
        before = await ctx.store.aget("brief")
        await clock.sleep("1m")
        return [before, await ctx.store.aget("brief")]

    async with virtual(app) as clock:
        run = await remember.enqueue()
        await clock.advance("2h")
        assert await run.result() == [1, None]


async def test_a_lifespan_that_cannot_be_entered_names_its_mend(make_app):
    @contextlib.asynccontextmanager
    async def lifespan():
        yield

    app = make_app(lifespan=lifespan())
    await app.run_until_idle()

    with pytest.raises(ValueError, match="Pass the function itself"):
        await app.run_until_idle()
    with pytest.raises(ValueError, match="must be an async context manager"):
        await make_app(lifespan=contextlib.ExitStack).run_until_idle()


async def test_run_until_idle_does_not_wait_for_tasks_that_it_does_not_know(make_app, serving):
    busy, other, started, gate = make_app(), make_app(), asyncio.Event(), asyncio.Event()

    @busy.task
    async def hold(ctx):
        started.set()
        await gate.wait()

    run = await hold.enqueue()
    async with serving(busy):
        await started.wait()
        await other.run_until_idle()
        assert await run.status() == "running"
        gate.set()
