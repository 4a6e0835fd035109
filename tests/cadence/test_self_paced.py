import json
import logging

import pytest
from pydantic import BaseModel

from dispatcher import Cadence, Fail
from tests.cadence.virtual import START, starts, wakeups


class Note(BaseModel):
    text: str = "hello"


def loop(app, *steps, cadence=None):
    """A self-paced schedule whose runs take the steps in turn, and then idle."""

    @app.task(retries=0)
    async def tick(ctx):
        if ctx.timer_iteration < len(steps) and steps[ctx.timer_iteration]:
            steps[ctx.timer_iteration](ctx)

    @app.task
    async def child(ctx):
        pass

    app.schedule("loop", tick, cadence=cadence or Cadence())


async def test_an_idle_loop_climbs_the_ladder(any_app, harness):
    loop(any_app)
    async with harness(any_app) as clock:
        await clock.advance("3h")
        assert await starts(any_app, "loop") == [0, 240, 840, 2040, 3840, 7440]
        assert await wakeups(any_app, "loop", "consecutive_idle") == [1, 2, 3, 4, 5, 6]


async def test_the_audit_explains_each_wake(app, harness):
    loop(app, lambda ctx: ctx.waiting_for("ci", "2 builds running"))
    async with harness(app) as clock:
        await clock.advance(0)
        assert (await app.audit(schedule="loop"))[-1] == {
            "ts": START,
            "event": "wakeup_scheduled",
            "schedule": "loop",
            "delay_seconds": 90,
            "reason": "waiting for ci: 2 builds running",
            "consecutive_idle": 0,
            "cache_warm": True,
            "active_dispatches": [],
            "waiting_for": ["ci"],
        }


@pytest.mark.parametrize(
    ("step", "delay"),
    [
        (lambda ctx: ctx.worked(), 240),
        (lambda ctx: ctx.enqueue("child"), 240),
        (lambda ctx: ctx.publish(Note()), 240),
        (lambda ctx: ctx.waiting_for("queue", "3 jobs"), 60),
    ],
    ids=["worked", "enqueued", "published", "waiting"],
)
async def test_any_run_that_is_not_idle_resets_the_streak(app, harness, step, delay):
    loop(app, None, None, step)
    async with harness(app) as clock:
        await clock.advance(840 + delay + 240)
        assert await wakeups(app, "loop") == [240, 600, delay, 240, 600]


async def test_waiting_for_another_schedule_costs_no_extra_wake(app, harness):
    loop(app, *[lambda ctx: ctx.waiting_for("scheduler", "nightly has it")] * 3)
    async with harness(app) as clock:
        await clock.advance(840)
        assert await wakeups(app, "loop") == [240, 600, 1200]


async def test_a_failed_run_is_idle_whatever_it_asked_for(app, harness):
    def fail(ctx):
        ctx.worked()
        ctx.waiting_for("ci", "a build")
        ctx.schedule_followup(delay_seconds=5, reason="soon")
        raise Fail("no")

    loop(app, fail, fail)
    async with harness(app) as clock:
        await clock.advance(240)
        assert await wakeups(app, "loop") == [240, 600]
        assert "failed" in (await wakeups(app, "loop", "reason"))[0]


@pytest.mark.parametrize(("took", "delay"), [(0, 140), (30, 110)])
async def test_the_cache_ages_from_the_last_model_call(app, harness, took, delay):
    @app.task
    async def think(ctx):
        await clock.sleep(50)
        ctx.record_usage(input_tokens=10, took=took)
        await clock.sleep(100)

    app.schedule("loop", think, cadence=Cadence())
    async with harness(app) as clock:
        await clock.advance(150)
        assert await wakeups(app, "loop") == [delay]


async def test_loops_come_from_files_and_from_run_time_too(app, harness, tmp_path):
    @app.task
    def poll(ctx):
        if ctx.schedule_id == "put":
            ctx.waiting_for("deploy", "rolling out")

    (tmp_path / "tasks.yaml").write_text("- {id: filed, type: self-paced, handler: poll}")
    app.load(tmp_path / "tasks.yaml")
    async with harness(app) as clock:
        await app.schedules.put("put", "poll", cadence=Cadence(delays={"deploy": "2m"}))
        await clock.advance(240)
        assert await starts(app, "filed") == [0, 240]
        assert await starts(app, "put") == [0, 120, 240]


async def test_idle_wakes_log_at_debug_level_only(app, harness, caplog):
    loop(app, lambda ctx: ctx.waiting_for("ci", "a build"))
    async with harness(app) as clock:
        with caplog.at_level(logging.DEBUG, "dispatcher"):
            await clock.advance(0)
            (line,) = [r for r in caplog.records if "wakeup_scheduled" in r.getMessage()]
            assert (line.levelname, json.loads(line.getMessage())["delay_seconds"]) == ("INFO", 90)
            caplog.clear()
            await clock.advance("1h")
    assert {record.levelname for record in caplog.records} == {"DEBUG"}


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda ctx: ctx.waiting_for("cl", "x"), "expected one of task, ci, queue"),
        (lambda ctx: ctx.waiting_for("ci"), "needs a reason"),
        (lambda ctx: ctx.schedule_followup(delay_seconds=90), "needs a reason"),
        (lambda ctx: ctx.schedule_followup(-1, "x"), "is negative. Give a duration of zero or"),
        (lambda ctx: ctx.track(7), "takes a run or its id"),
        (lambda ctx: ctx.track(ctx.run_id), "cannot track itself"),
        (lambda ctx: [ctx.track(str(n)) for n in range(1001)], "can track 1,000 runs"),
        (lambda ctx: ctx.record_usage(object()), "Accepted: the `usage` of an Anthropic"),
        (lambda ctx: ctx.record_usage(), "either a response's usage, or numbers"),
        (lambda ctx: ctx.record_usage(None, input_tokens=1), "either a response's usage"),
    ],
)
async def test_bad_input_fails_the_run_clearly_and_the_loop_goes_on(app, harness, step, message):
    loop(app, step)
    async with harness(app) as clock:
        await clock.advance(240)
        (failed,) = await app.runs.list(status="failed")
        assert message in failed.error
        assert await starts(app, "loop") == [0, 240]


async def test_any_text_can_be_a_reason(app, harness):
    loop(app, lambda ctx: ctx.waiting_for("ci", '\ud800 "\x00🙂' + "x" * 100_000))
    async with harness(app) as clock:
        await clock.advance(0)
        (reason,) = await wakeups(app, "loop", "reason")
        assert '"\x00🙂' in reason
        assert len(reason) < 1100


async def test_a_cancelled_run_is_idle_and_its_tokens_count(app, harness):
    @app.task
    async def think(ctx):
        ctx.worked()
        ctx.record_usage(input_tokens=10)
        await clock.sleep(60)

    app.schedule("loop", think, cadence=Cadence())
    async with harness(app) as clock:
        await clock.advance(10)
        await (await app.runs.get((await app.schedules.get("loop")).current_run_id)).cancel()
        await clock.advance(10)
        assert await wakeups(app, "loop", "consecutive_idle") == [1]
        assert (await app.ledger())[0].input_tokens == 10
