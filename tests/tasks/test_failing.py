import asyncio
import itertools
import threading

import pytest

from dispatcher import Conflict, Fail, LeaseLost, Retry, RunFailed, WorkerStuck
from tests.support.waiting import eventually


def gaps(times):
    return [(b - a).total_seconds() for a, b in itertools.pairwise(times)]


async def test_retries_back_off_and_then_leave_a_dead_letter(app, virtual):
    starts, keys = [], set()

    @app.task
    async def flaky(ctx):
        starts.append(clock.now)
        keys.add(ctx.dispatch_key)
        if ctx.attempt < 6:
            raise OSError(f"down {ctx.attempt}")
        return ctx.attempt

    async with virtual(app) as clock:
        run = await flaky.enqueue()
        await clock.advance("1h")

        with pytest.raises(RunFailed) as failure:
            await run.result()
        assert (failure.value.status, failure.value.error) == ("failed", "OSError: down 4")
        assert 'raise OSError(f"down' in failure.value.traceback
        assert all(b <= gap <= b * 1.25 for gap, b in zip(gaps(starts), (1, 2, 4), strict=True))
        assert [each.error[-1] for each in (await run.info()).history] == list("1234")
        assert [each.id for each in await app.runs.list(status="failed")] == [run.id]

        await app.runs.retry(run.id)
        await clock.advance("1h")
        assert await run.result() == 6
        with pytest.raises(Conflict, match="is succeeded"):
            await app.runs.retry(run.id)
    assert len(keys) == 1


async def test_retry_and_backoff_choose_the_delay(app, virtual):
    starts = []

    @app.task(backoff=lambda failures: f"{failures}m")
    async def polite(ctx):
        starts.append(clock.now)
        raise Retry(after="7s") if ctx.attempt == 1 else Retry()

    async with virtual(app) as clock:
        run = await polite.enqueue()
        await clock.advance("1d")
        assert await run.status() == "failed"

    assert gaps(starts) == [7, 120, 180]


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    ("error", "text", "attempts"),
    [
        (Fail("no such user"), "Fail: no such user", 1),
        (Retry(after="soon"), "it cannot be retried", 1),
        (ValueError("\ud800"), "ValueError: \\ud800", 2),
        (ValueError("x" * 10**6), "characters …", 2),
        (Unprintable(), "cannot be printed", 2),
        (SystemExit(3), "SystemExit: 3", 2),
        (StopIteration(), "StopIteration", 2),
        (asyncio.CancelledError(), "CancelledError", 2),
    ],
    ids=range(8),
)
@pytest.mark.parametrize("threaded", [False, True])
async def test_whatever_a_handler_raises_ends_only_its_run(app, threaded, error, text, attempts):
    def plain(ctx):
        raise error

    async def awaited(ctx):
        raise error

    task = app.task(name="odd", retries=1, backoff=0)(plain if threaded else awaited)
    run = await task.enqueue()
    await app.run_until_idle()

    info = await run.info()
    assert (info.status, info.attempts) == ("failed", attempts)
    assert text in info.error


async def test_at_most_once_is_restarted_only_on_request(app, virtual):
    @app.task(delivery="at-most-once")
    async def charge(ctx, asks: int):
        if ctx.attempt <= asks:
            raise Retry
        raise OSError

    async with virtual(app) as clock:
        runs = await charge.enqueue(0), await charge.enqueue(5)
        await clock.advance("1d")

        assert [(await run.info()).attempts for run in runs] == [1, 6]
        assert [await run.status() for run in runs] == ["failed", "failed"]


async def test_a_dead_workers_runs_go_on_or_are_lost_by_their_delivery(app, virtual, caplog):
    async def slow(ctx):
        await clock.sleep("1m")
        return ctx.attempt

    again = app.task(name="again", retries=0)(slow)
    once = app.task(name="once", delivery="at-most-once")(slow)

    async with virtual(app) as clock:
        runs = await again.enqueue(), await once.enqueue()
        await clock.advance("1s")
        await clock.outage("1s")
        await clock.advance("1h")

        assert await runs[0].result() == 2
        with pytest.raises(RunFailed, match="ended lost"):
            await runs[1].result()
        assert [event["run_id"] for event in await app.audit(event="run_lost")] == [runs[1].id]
        assert (await app.status()).counters["runs_lost"] == 1
    assert [r.levelname for r in caplog.records if '"run_lost"' in r.getMessage()] == ["ERROR"]


async def test_a_timeout_fences_the_handler_and_uses_a_retry(app, virtual):
    starts = []

    @app.task(timeout="10s", retries=1, backoff=lambda failures: 5)
    async def stubborn(ctx):
        starts.append(clock.now)
        try:
            await clock.sleep("1h")
        except asyncio.CancelledError:
            with pytest.raises(LeaseLost):
                await ctx.store.aset("late", 1)
        ctx.enqueue("child")
        return "too late"

    async with virtual(app) as clock:
        await stubborn.enqueue()
        await clock.advance("1d")
        (run,) = await app.runs.list()

    assert gaps(starts) == [15]
    assert (run.status, run.error) == ("failed", "TimeoutError: still running after 10s")


async def test_cancel_ends_a_waiting_or_a_running_run(any_app, serving):
    started = asyncio.Event()

    @any_app.task
    async def endless(ctx):
        ctx.enqueue("child")
        started.set()
        await asyncio.Event().wait()

    waiting, running = await endless.options(delay="1h").enqueue(), await endless.enqueue()
    async with serving(any_app):
        await started.wait()
        assert await running.status() == "running"
        for run in (waiting, running):
            assert await run.cancel()
            with pytest.raises(RunFailed, match="ended cancelled"):
                await run.result(60)
            assert not await run.cancel()

    assert [run.status for run in await any_app.runs.list()] == ["cancelled", "cancelled"]


async def test_a_cancelled_thread_keeps_its_dispatch_key_until_it_returns(app, serving):
    started, released, refused = threading.Event(), threading.Event(), []

    @app.task
    def blocking(ctx):
        started.set()
        released.wait()
        try:
            ctx.store.set("late", 1)
        except LeaseLost:
            refused.append(True)

    run = await blocking.enqueue()
    async with serving(app):
        await eventually(started.is_set)
        await run.cancel()
        assert await run.status() == "running"
        released.set()
        with pytest.raises(RunFailed, match="ended cancelled"):
            await run.result(60)

    assert refused


async def test_a_thread_that_outlasts_the_drain_time_stops_its_worker(make_app):
    app, released = make_app(drain="50ms"), threading.Event()

    @app.task(timeout="50ms")
    def hanging(ctx):
        released.wait()

    run = await hanging.enqueue()
    with pytest.raises(WorkerStuck, match="hanging"):
        await app.serve()

    (attempt,) = (await run.info()).history
    assert attempt.error.startswith("TimeoutError")
    assert "released.wait()" in attempt.traceback
    released.set()
