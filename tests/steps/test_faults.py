"""Durable runs on real processes, and on a link that breaks."""

import asyncio

import pytest

from dispatcher import LeaseLost
from tests.steps.fleet import APP, Approval
from tests.support.waiting import eventually


async def waits_for(run, reason):
    async def is_waiting():
        return (await run.info()).wait_reason == reason

    await eventually(is_waiting, what=reason)


@pytest.mark.parametrize("task", ["plain", "asynchronous"])
async def test_a_run_in_a_process_survives_a_crash_and_a_restart(app, processes, tmp_path, task):
    log = tmp_path / "log"
    worker = processes.start("worker", APP, "--process-slots", "1")
    run = await app.enqueue(task, {"log": str(log)})
    await waits_for(run, "waiting for Approval on q")
    worker.kill()

    shown = (await processes.run("runs", "show", run.id)).stdout
    await processes.run("publish", "Approval", '{"by": "ann"}', "--correlation-id", "q")
    processes.start("worker", APP, "--process-slots", "1")

    assert await run.result(60) == ["ann", [2, 4]]
    assert log.read_text().split() == ["first", "crash"]
    assert [each.by for each in await app.get_artifacts(Approval)] == ["itself", "ann"]
    rows = [" ".join(line.split()) for line in shown.splitlines()]
    for words in ("step first succeeded took", "wait_for Approval q waiting"):
        assert any(words in row for row in rows), shown


async def test_a_deploy_repeats_only_the_step_that_it_cut_short(app, processes, tmp_path):
    (log := tmp_path / "log").touch()
    old = processes.start("worker", APP, env={"DISPATCHER_DRAIN": "0"})
    run = await app.enqueue("slow", {"log": str(log)})
    await eventually(lambda: "step 2" in log.read_text())
    old.terminate()
    assert await old.wait() == 0
    log.write_text(log.read_text() + "go\n")

    processes.start("worker", APP)

    await run.result(60)
    assert log.read_text().splitlines() == ["step 0", "step 1", "step 2", "go", "step 2", "step 3"]


async def test_commits_whose_answers_are_lost_take_effect_once(make_app, proxy, serving):
    app, ran = make_app(proxy.url), []

    @app.task
    async def child(ctx):
        ran.append("child")

    @app.task
    async def job(ctx):
        async def work():
            ran.append("step")
            ctx.publish(Approval(by="step"))
            proxy.lose_reply(b'"commits"')

        await ctx.step("work", work)
        proxy.lose_reply(b'"commits"')
        await ctx.map(child, [{}, {}])

    async with serving(app):
        await (await job.enqueue()).result(60)

    assert ran == ["step", "child", "child"]
    assert len(await app.get_artifacts(Approval)) == 1


async def test_a_finished_step_outlasts_an_outage(make_app, proxy, serving, caplog):
    app, ran = make_app(proxy.url, resend_for=0.1), []

    async def paid_for() -> int:
        ran.append(1)
        proxy.refuse()
        return 7

    @app.task(retries=0)
    async def job(ctx) -> int:
        return await ctx.step("pay", paid_for)

    run = await job.enqueue()
    async with serving(app):
        await eventually(lambda: '"part":"steps"' in caplog.text)
        proxy.heal()
        assert (await run.result(60), ran) == (7, [1])


async def test_a_cancelled_run_stores_no_more_even_before_it_hears(app, serving, redis):
    raised, ran = asyncio.Future(), []

    @app.task
    async def job(ctx):
        async def work():
            ran.append(1)
            ctx.publish(Approval(by="too late"))
            await (await app.runs.get(ctx.run_id)).cancel()

        try:
            await ctx.step("work", work)
        except (LeaseLost, asyncio.CancelledError) as error:
            raised.set_result(error)
        await ctx.step("more", work)

    run = await job.enqueue()
    async with serving(app):
        await raised

    info = await run.info()
    assert (info.status, info.steps, ran) == ("cancelled", [], [1])
    assert await app.get_artifacts(Approval) == []


async def test_steps_of_many_runs_share_calls_and_plain_runs_make_none(make_app, own_redis):
    app = make_app(own_redis.url)

    async def nothing():
        pass

    @app.task
    async def job(ctx, steps: int):
        for _ in range(steps):
            await ctx.step("nothing", nothing)

    async def calls(steps):
        await job.enqueue_many([{"steps": steps}] * 64)
        with own_redis.client() as redis:
            redis.config_resetstat()
            await app.run_until_idle()
            return redis.info("commandstats")["cmdstat_evalsha"]["calls"]

    plain = await calls(0)
    with own_redis.client() as redis:
        assert redis.keys("*step*") == []
    assert await calls(10) - plain < 640 / 8


@pytest.mark.parametrize("is_plain", [False, True])
async def test_a_run_that_is_stopped_does_not_wait_for_a_silent_redis(
    make_app, proxy, serving, caplog, is_plain
):
    app = make_app(proxy.url, drain=0)

    def plain(ctx):
        ctx.blocking.step("cut the link", proxy.go_silent)

    async def asynchronous(ctx):
        await ctx.step("cut the link", proxy.go_silent)

    task = app.task(plain if is_plain else asynchronous, timeout=2, retries=0)
    await task.enqueue()
    async with serving(app):
        await eventually(lambda: "run_failed" in caplog.text or "handler_stuck" in caplog.text)
        proxy.heal()
        proxy.drop_connections()

    assert "handler_stuck" not in caplog.text
