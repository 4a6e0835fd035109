"""Sleeps and answers."""

from datetime import timedelta

import pytest
from pydantic import BaseModel

from dispatcher import RunFailed
from tests.support.waiting import eventually


class Approval(BaseModel):
    by: str


def asking(app, **options):
    @app.task(**options)
    async def ask(ctx, id: str = "q", count: int = 1, timeout: str | None = "3d"):
        waits = [
            await ctx.wait_for(Approval, correlation_id=id, timeout=timeout) for _ in range(count)
        ]
        return [answer and answer.by for answer in waits]

    return ask


async def test_a_waiting_run_holds_no_place_keeps_its_key_and_says_why(app, virtual, leftovers):
    ask = asking(app, max_concurrency=1)

    async with virtual(app, concurrency=1) as clock:
        start = clock.now
        first = await ask.options(key="k").enqueue("one")
        second = await ask.enqueue("two", timeout=None)
        await clock.advance("2d")
        await clock.outage("1h")
        assert (await ask.options(key="k").enqueue("again")).id == first.id
        listed = {run.wait_reason: run.due_at for run in await app.runs.list(status="waiting")}
        assert listed == {
            "waiting for Approval on one": start + timedelta(days=3),
            "waiting for Approval on two": start,
        }
        (step,) = (await first.info()).steps
        assert (step.kind, step.name, step.status) == ("wait_for", "Approval one", "waiting")
        assert (await app.status()).waits == {"answer": 2}

        await app.publish(Approval(by="ann"), correlation_id="two")
        await clock.advance()
        assert (await second.result(), await first.status()) == (["ann"], "waiting")
        await clock.advance("1d")
        assert await first.result() == [None]
        assert (await first.info()).steps[0].status == "timed_out"
        assert leftovers() == []


async def test_sleeps_follow_the_clock_from_the_first_pass(app, virtual):
    woke = []

    @app.task
    async def job(ctx):
        await ctx.sleep("2h")
        await ctx.sleep(until="2027-01-01T05:00Z")
        await ctx.sleep(until="2020-01-01T00:00Z")
        woke.append(clock.now.hour)

    async with virtual(app) as clock:
        run = await job.enqueue()
        await clock.advance("1h")
        assert await run.cancel()
        await app.runs.retry(run.id)
        await clock.advance("1d")
        steps = (await run.info()).steps

    assert woke == [5]
    assert [(step.started_at.hour, step.ended_at.hour) for step in steps] == [
        (0, 2),
        (2, 5),
        (5, 5),
    ]


async def test_answers_come_oldest_first_from_the_enqueue_on(app, virtual):
    ask = asking(app)

    async with virtual(app) as clock:
        await app.publish(Approval(by="stale"), correlation_id="q")
        await clock.advance(1)
        run = await ask.options(delay="1h").enqueue(count=4)
        for by, id in [("early", "q"), ("other", "q2"), ("next", "q")]:
            await app.publish(Approval(by=by), correlation_id=id)
        await clock.advance("2h")
        await app.publish(Approval(by="late"), correlation_id="q")
        await clock.advance("3d")
        assert await run.result() == ["early", "next", "late", None]


async def test_the_time_of_publishing_decides_a_timeout(app, virtual):
    ask = asking(app)

    async with virtual(app) as clock:
        runs = [await ask.enqueue(id, timeout="1h") for id in ("in time", "too late")]
        await clock.advance()
        await clock.outage("59m")
        await app.publish(Approval(by="ann"), correlation_id="in time")
        await clock.outage("2m")
        await app.publish(Approval(by="bob"), correlation_id="too late")
        await clock.outage("30d")  # the board no longer has either
        await clock.advance()
        assert [await run.result() for run in runs] == [["ann"], [None]]


async def test_a_run_is_not_answered_by_itself_or_by_its_trigger(app, virtual):
    got = []

    @(
        app.agent("chain")
        .consumes(Approval, where=lambda a: a.by == "start")
        .publishes(Approval)
        .handler
    )
    async def chain(ctx):
        for _ in range(250):
            ctx.publish(Approval(by="itself"))
        got.append(await ctx.wait_for(Approval, correlation_id=ctx.correlation_id, timeout="1d"))

    @app.task
    async def answer(ctx):
        ctx.publish(Approval(by="another run"), correlation_id="c")

    async with virtual(app) as clock:
        await app.publish(Approval(by="start"), correlation_id="c")
        await clock.advance("1h")
        assert got == []
        await answer.enqueue()
        await clock.advance()

    assert got == [Approval(by="another run")]


async def test_every_waiter_gets_the_answer_however_many(app, virtual, leftovers):
    ask = asking(app)

    async with virtual(app) as clock:
        await ask.enqueue_many([{"count": 2}] * 1200)
        await clock.advance()
        for by in ("ann", "bob"):
            await app.publish(Approval(by=by), correlation_id="q")
            await clock.advance()
        assert (await app.status()).runs["succeeded"] == 1200
        assert {tuple(run.result) for run in await app.runs.list(limit=1000)} == {("ann", "bob")}
        assert leftovers() == []


async def test_a_malformed_answer_does_not_use_up_the_question(app, serving, make_app, caplog):
    ask, stranger = asking(app), make_app()

    async with serving(app):
        run = await ask.enqueue()
        await stranger.publish("Approval", {"by": 7}, correlation_id="q")
        await eventually(lambda: "answer_passed_over" in caplog.text)
        await app.publish(Approval(by="ann"), correlation_id="q")
        assert await run.result() == ["ann"]

    assert [step.status for step in (await run.info()).steps] == ["succeeded"]


async def test_a_cancelled_or_trimmed_run_leaves_nothing(app, virtual, leftovers):
    @app.task
    async def job(ctx):
        await ctx.step("a", len, "a")
        await ctx.wait_for(Approval, correlation_id="q", timeout=None)

    async with virtual(app) as clock:
        run = await job.enqueue()
        await clock.advance()
        assert [queue.next_due_at for queue in (await app.status()).queues] == [None]
        await run.cancel()
        with pytest.raises(RunFailed, match="cancelled"):
            await run.result()
        assert [step.status for step in (await run.info()).steps] == ["succeeded", "cancelled"]
        assert (leftovers(), (await app.status()).runs["waiting"]) == ([], 0)
        await clock.advance("365d")
        assert leftovers("steps", "step_values") == []


async def test_reaching_a_wait_clears_the_count_of_deaths(app, virtual):
    @app.task(timeout="1h")
    async def job(ctx):
        for _ in range(5):
            await ctx.step("work", clock.sleep, "10m")
            await ctx.sleep(1)

    async with virtual(app) as clock:
        run = await job.enqueue()
        for _ in range(5):
            await clock.advance("5m")
            await clock.outage("1m")
            await clock.advance("11m")
        await clock.advance("1h")
        info = await run.info()

    assert (info.status, info.attempts) == ("succeeded", 6)
