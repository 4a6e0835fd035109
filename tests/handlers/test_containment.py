"""A handler harms only its own run: on the loop and in threads."""

import asyncio
import contextvars
import decimal
import signal
import sys
import threading
import time

import pytest

from dispatcher import BlockingClient, Fail, Retry, RunFailed
from tests.support.waiting import eventually


async def test_forks_signals_and_exits_leave_the_worker_and_its_neighbour_alone(unruly):
    worker = await unruly.worker()
    neighbour = await unruly.enqueue("neighbour")
    await unruly.saw("neighbour")

    assert await (await unruly.enqueue("pooled")).result(60) == [1]
    assert await (await unruly.enqueue("terminating")).result(60) == [-signal.SIGTERM] * 10
    assert await (await unruly.enqueue("forking_on_the_loop")).result(60) == 0
    for how, error in ("task", "SystemExit"), ("callback", "went on"), ("stop", "went on"):
        with pytest.raises(RunFailed, match=error):
            await (await unruly.enqueue("exiting", {"how": how})).result(60)

    unruly.open()
    assert await neighbour.result(60) == 1
    assert (worker.returncode, worker.logs("worker_draining")) == (None, [])


@pytest.mark.parametrize("error", [SystemExit(0), KeyboardInterrupt(), GeneratorExit()], ids=repr)
@pytest.mark.parametrize("through", ["itself", "wait_for", "gather", "group"])
async def test_whatever_a_handlers_task_raises_is_one_failed_attempt(app, error, through):
    async def leave():
        raise error

    @app.task(retries=0)
    async def work(ctx):
        if through == "group":
            async with asyncio.TaskGroup() as group:
                group.create_task(leave())
        elif through == "gather":
            await asyncio.gather(leave())
        else:
            await (leave() if through == "itself" else asyncio.wait_for(leave(), 5))

    run = await work.enqueue()
    await app.run_until_idle()

    info = await run.info()
    assert (info.status, info.attempts) == ("failed", 1)
    assert type(error).__name__ in info.error
    assert asyncio.get_running_loop().get_task_factory() is None


async def test_no_run_sees_anothers_context(app):
    variable = contextvars.ContextVar("variable", default="unset")

    def look_and_spoil():
        seen = str(decimal.Decimal("1234.56") + decimal.Decimal("0.01")), variable.get()
        decimal.getcontext().prec = 3
        variable.set("spoilt")
        return seen

    @app.task
    async def on_the_loop(ctx):
        return look_and_spoil()

    @app.task
    def in_a_thread(ctx):
        return look_and_spoil()

    with decimal.localcontext(prec=5) as own:
        runs = [await task.enqueue() for task in (on_the_loop, in_a_thread) * 3]
        await app.run_until_idle(concurrency=1)

        assert [await run.result() for run in runs] == [["1234.6", "unset"]] * 6
        assert (own.prec, variable.get()) == (5, "unset")


@pytest.mark.parametrize(
    ("errors", "gaps", "text"),
    [
        ([OSError("a"), Retry(after="1h"), Fail("no")], [], "Fail: no; Retry; OSError: a"),
        ([OSError("a"), Retry("b", after="1h")], [3600], "Retry: b; OSError: a"),
        ([OSError("a"), ExceptionGroup("", [OSError("b")])], [5], "OSError: a; OSError: b"),
        ([OSError("a"), KeyError("b"), Retry()], [], "Retry; OSError: a; KeyError: 'b'"),
    ],
)
async def test_a_group_counts_as_its_causes(app, virtual, errors, gaps, text):
    starts = []

    async def throw(error):
        raise error

    @app.task(retries=1, backoff=lambda failures: 5, retry_on=OSError)
    async def work(ctx):
        starts.append(clock.now)
        async with asyncio.TaskGroup() as group:
            for error in errors:
                group.create_task(throw(error))

    async with virtual(app) as clock:
        run = await work.enqueue()
        await clock.advance("2h")

        assert [(later - starts[0]).total_seconds() for later in starts[1:]] == gaps
        assert (await run.info()).error == text


@pytest.mark.parametrize("own_timeout", [False, True])
async def test_no_retry_starts_beside_a_thread_that_was_given_up(app, serving, own_timeout):
    released, inside, gave_up = threading.Event(), [], asyncio.Event()

    def block():
        inside.append(1)
        released.wait()

    @app.task(timeout="1h" if own_timeout else 0.1, backoff=0, max_concurrency=1)
    async def work(ctx):
        if ctx.attempt > 1:
            return released.is_set()
        try:
            return await asyncio.wait_for(asyncio.to_thread(block), 0.1 if own_timeout else None)
        finally:
            gave_up.set()

    @app.task
    async def later(ctx): ...

    async with serving(app):
        run = await work.enqueue()
        await gave_up.wait()
        for _ in range(5):
            await (await later.enqueue()).result(60)
        status = await run.status()
        released.set()

        assert (status, await run.result(60)) == ("running", True)


async def test_a_thread_can_poll_for_its_cancellation(app, serving):
    started = threading.Event()

    @app.task
    def work(ctx):
        assert not ctx.cancelled
        started.set()
        while not ctx.cancelled:
            time.sleep(0.01)

    async with serving(app):
        run = await work.enqueue()
        await eventually(started.is_set)
        await run.cancel()

        with pytest.raises(RunFailed, match="cancelled"):
            await run.result(60)


@pytest.mark.parametrize("how", ["to_thread", "deaf", "blocking"])
async def test_sigterm_ends_a_worker_whatever_its_handler_does(unruly, how):
    worker = await unruly.worker(drain=0.2)
    run = await unruly.enqueue("hanging", {"how": how})
    await unruly.saw("hanging")

    worker.terminate()

    assert await worker.wait() == 70
    info = await run.info()
    assert (info.status, info.history[0].error) == (
        "waiting",
        "its worker shut down before it had finished",
    )
    assert (await unruly.client.status()).workers == []


async def test_sigterm_ends_a_worker_whatever_was_left_behind(unruly):
    worker = await unruly.worker()
    await (await unruly.enqueue("littering")).result(60)

    worker.terminate()

    assert await worker.wait() == 0
    assert unruly.noted("lifespan-ended") == [worker.pid]


@pytest.mark.parametrize("task", ["never_returns", "seizing"])
async def test_a_handler_that_never_returns_costs_one_attempt_and_one_process(unruly, task):
    pool = await unruly.worker("--processes", "2", drain=0)
    run = await unruly.enqueue(task)

    with pytest.raises(RunFailed, match="TimeoutError: still running after 1s") as failure:
        await run.result(60)

    assert "time.sleep(600)" in failure.value.traceback
    await unruly.ended(unruly.noted(task))
    await eventually(lambda: len(pool.logs("worker_started")) == 3)
    assert await (await unruly.enqueue("pid")).result(60)
    assert (len(unruly.noted(task)), pool.returncode, await unruly.deaths()) == (1, None, 0)


async def test_a_served_app_goes_on_once_its_loop_turns_again(make_app, serving):
    app = make_app(drain=0, lease=1)

    @app.task(timeout=0.1, retries=0)
    async def seizing(ctx):
        with BlockingClient(app._runtime.settings.url, namespace=app.namespace) as client:
            client.runs.get(ctx.run_id).result(60)

    @app.task
    async def later(ctx):
        return sys.version

    async with serving(app):
        with pytest.raises(RunFailed, match="TimeoutError"):
            await (await seizing.enqueue()).result(60)
        assert await (await later.enqueue()).result(60) == sys.version


async def test_deploys_over_a_long_handler_are_no_deaths(unruly):
    run = await unruly.enqueue("slow")
    for deploys in range(1, 4):
        worker = await unruly.worker(drain=0)
        await unruly.saw("slow", deploys)
        worker.terminate()
        await worker.wait()
    unruly.open("slow-gate")
    unruly.start()

    assert (await run.result(60), await unruly.deaths()) == (4, 0)


async def test_a_worker_that_leaves_by_choice_lets_healthy_runs_finish(unruly):
    worker = await unruly.worker(drain=0)
    slow, fragile = await unruly.enqueue("slow"), await unruly.enqueue("fragile")
    await unruly.saw("slow")
    await unruly.saw("neighbour")
    await slow.cancel()
    await worker.logged("worker_retiring")
    assert worker.logs("worker_draining") == []

    unruly.open()

    assert await fragile.result(60) == 1
    assert (await worker.wait(), await slow.status()) == (70, "cancelled")


async def test_a_stall_is_told_from_a_death(unruly, processes):
    processes.start("scheduler", env={"DISPATCHER_LEASE": 1})
    await eventually(lambda: _has_leader(unruly.client))
    worker = await unruly.worker(lease=1)
    neighbour = await unruly.enqueue("neighbour")
    await unruly.saw("neighbour")
    run = await unruly.enqueue("stalling", {"seconds": 5})

    logged = await worker.logged("worker_stalled", tasks=["neighbour", "stalling"])
    unruly.open()

    assert 'executor="process"' in logged["error"]
    for each in run, neighbour:
        await each.result(60)

        async def is_corrected(each=each):
            return (await each.info()).history[0].error == logged["error"]

        await eventually(is_corrected)


async def _has_leader(client):
    return (await client.status()).leader
