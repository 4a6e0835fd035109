"""`app.arq_task`, against a stock arq worker process."""

import json

import pytest
from arq.jobs import Job

from dispatcher import RunFailed
from dispatcher.store.scripts import load_script
from tests.arq.jobs import QUICKLY, reaches
from tests.support.waiting import PATIENCE, eventually


@pytest.fixture
def start_stock(processes, queue):
    return lambda **env: processes.python(
        "-m", "arq", "tests.arq.stock.Settings", env={"QUEUE": queue, **env}
    )


@pytest.fixture
def starts(client, queue):
    """`await starts()` gives the id of each job that the stock worker has started."""

    async def starts():
        return [id.decode() for id in await client.lrange(f"{queue}:starts", 0, -1)]

    return starts


async def test_a_run_returns_what_the_stock_worker_returned(app, queue, start_stock, serving):
    echo = app.arq_task("echo", queue=queue)
    renamed = app.arq_task("ours", queue=queue, function="retried_by_arq")
    start_stock()

    async with serving(app):
        typed = await echo.enqueue(1, [2], ctx="mine", big=2**70)
        by_name = await app.enqueue("echo", {"_args": ["a"], "b": None})

        assert await typed.result(PATIENCE) == {
            "args": [1, [2]],
            "kwargs": {"ctx": "mine", "big": 2**70},
        }
        assert await by_name.result(PATIENCE) == {"args": ["a"], "kwargs": {"b": None}}
        assert await (await renamed.enqueue()).result(PATIENCE) == 3


async def test_a_schedule_feeds_the_fleet_one_job_a_run(app, queue, start_stock, serving, starts):
    app.schedule(
        "tick", app.arq_task("flaky", queue), {"failures": 0}, interval=0.01, max_repeats=3
    )
    start_stock()

    async def three_runs():
        return len(runs := await app.runs.list(status="succeeded")) == 3 and runs

    async with serving(app):
        runs = await eventually(three_runs)

    assert sorted(await starts()) == sorted(run.id for run in runs)


async def test_each_kind_of_failure_reaches_the_run(app, queue, start_stock, serving, starts):
    expected = {
        "flaky": "ValueError: not yet",
        "missing": "JobExecutionFailed: function 'missing' not found",
        "unreadable": r"its result cannot be read \(KeyError",
        "forgetful": "pass keeps_result=False",
    }
    tasks = {name: app.arq_task(name, queue) for name in expected}
    unasked = app.arq_task("unasked", queue, function="forgetful", keeps_result=False)
    start_stock()

    async with serving(app):
        for name, error in expected.items():
            run = await tasks[name].enqueue(*[9] * (name == "flaky"))
            with pytest.raises(RunFailed, match=error):
                await run.result(PATIENCE)
        assert await (await unasked.enqueue()).result(PATIENCE) is None

    assert len(await starts()) == 1


async def test_each_retry_and_each_retry_by_hand_is_a_new_job(
    app, queue, start_stock, serving, starts
):
    flaky = app.arq_task("flaky", queue, retries=1, backoff=0)
    start_stock()

    async with serving(app):
        run = await flaky.enqueue(failures=2)
        with pytest.raises(RunFailed, match="not yet"):
            await run.result(PATIENCE)
        await app.runs.retry(run.id)

        assert await run.result(PATIENCE) == "at last"
    assert await starts() == [run.id, f"{run.id}-2", f"{run.id}-3"]


async def test_a_retry_after_a_timeout_waits_for_the_same_job(
    app, queue, client, start_stock, serving, starts
):
    gated = app.arq_task("gated", queue, timeout="200ms", retries=1000, backoff=0)
    start_stock()

    async with serving(app):
        run = await gated.enqueue()
        await eventually(starts)
        attempts = (await run.info()).attempts

        async def timed_out_again():
            return (await run.info()).attempts > attempts + 1

        await eventually(timed_out_again)
        await client.set(f"{queue}:open", 1)

        assert [await run.result(PATIENCE)] == await starts()


async def test_a_recovered_run_attaches_to_its_job(
    make_app, queue, client, processes, start_stock, serving, starts
):
    app = make_app(lease="1s")
    run = await app.arq_task("gated", queue).enqueue()
    env = {"BRIDGE": "outbound", "QUEUE": queue, "DISPATCHER_LEASE": "1s"}
    doomed = processes.start("worker", "tests.arq.sample:app", env=env)
    start_stock()
    await eventually(starts)

    doomed.kill()
    await client.set(f"{queue}:open", 1)

    async with serving(app):
        assert await run.result(PATIENCE) == run.id
    assert await starts() == [run.id]
    assert (await run.info()).attempts >= 2


async def test_a_lost_reply_and_an_outage_cost_no_job_and_no_attempt(
    make_app, proxy, queue, client, start_stock, serving, starts, caplog
):
    app = make_app(proxy.url)
    await client.script_load(load_script("arq/send").source)
    lost = proxy.lose_reply(load_script("arq/send").sha)
    run = await app.arq_task("gated", queue).enqueue()
    start_stock()

    async with serving(app):
        await eventually(starts)
        proxy.refuse()
        await eventually(lambda: '"part":"arq_task"' in caplog.text)
        await client.set(f"{queue}:open", 1)
        proxy.heal()
        await run.result(PATIENCE)

    assert lost.is_set()
    assert (await starts(), (await run.info()).attempts) == ([run.id], 1)


async def test_cancelling_aborts_a_running_job_and_an_abort_fails_the_run(
    app, queue, client, start_stock, serving
):
    gated = app.arq_task("gated", queue)
    start_stock()

    async with serving(app):
        cancelled, aborted = await gated.enqueue(), await gated.enqueue()
        jobs = [Job(run.id, client, queue) for run in (cancelled, aborted)]
        for job in jobs:
            await reaches(job, "in_progress")

        await cancelled.cancel()
        await reaches(jobs[0], "complete")
        assert type((await jobs[0].result_info()).result).__name__ == "CancelledError"

        assert await jobs[1].abort(**QUICKLY)
        with pytest.raises(RunFailed, match="was aborted"):
            await aborted.result(PATIENCE)


async def test_a_job_that_has_not_started_is_withdrawn_when_its_run_ends(
    make_app, queue, client, serving
):
    app = make_app(drain=0)
    slow = app.arq_task("slow", queue, timeout="100ms")
    left = await app.arq_task("left", queue).enqueue()

    async with serving(app):
        with pytest.raises(RunFailed, match="TimeoutError"):
            await (await slow.enqueue()).result(PATIENCE)
        await reaches(Job(left.id, client, queue), "queued")
    assert [job.job_id for job in await client.queued_jobs()] == [left.id]

    await left.cancel()

    assert (await client.queued_jobs(), await client.exists(f"arq:job:{left.id}")) == ([], 0)


async def test_a_keyed_limit_holds_jobs_back_from_the_fleet(app, queue, client, serving):
    sync = app.arq_task("sync", queue, max_concurrency=1, concurrency_key="tenant")
    runs = [await sync.enqueue(tenant=tenant) for tenant in "aab"]

    async with serving(app):
        for run in runs[0], runs[2]:
            await reaches(Job(run.id, client, queue), "queued")

        assert sorted(job.kwargs["tenant"] for job in await client.queued_jobs()) == ["a", "b"]
        for run in runs[::-1]:
            await run.cancel()


async def test_a_fleet_with_its_own_serializer(app, queue, start_stock, serving):
    formats = {"job_serializer": json.dumps, "job_deserializer": json.loads}
    echo, flaky = (app.arq_task(name, queue, **formats) for name in ("echo", "flaky"))
    start_stock(JSON=1)

    async with serving(app):
        assert await (await echo.enqueue(1)).result(PATIENCE) == {"args": [1], "kwargs": {}}
        with pytest.raises(RunFailed, match="The arq job failed: unable to serialize result"):
            await (await flaky.enqueue(1)).result(PATIENCE)
