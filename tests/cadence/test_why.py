import json
from datetime import timedelta

import pytest
from pydantic import BaseModel

from dispatcher import BatchSpec, Cadence, Fail, ScheduleNotFound
from dispatcher.cli.commands.why import explain
from tests.cadence.virtual import START


class Ticket(BaseModel):
    urgent: bool = True


async def why(app, id, at=None, timezone=None):
    return "\n".join(await explain(app, id, at, timezone))


async def nothing(ctx):
    pass


async def test_why_was_this_waking_every_90_seconds_at_3_am(app, harness):
    @app.task
    async def shepherd(ctx):
        if timedelta(hours=1.75) <= clock.now - START < timedelta(hours=2.25):
            ctx.waiting_for("ci", "2 builds running")

    app.schedule("shepherd", shepherd, cadence=Cadence(), timezone="Europe/Berlin")
    async with harness(app) as clock:
        await clock.advance("105m")
        await app.wake("shepherd", reason="push to main")
        await clock.advance("8h")
        story = await why(app, "shepherd", "3am")
        assert "At 2027-01-04 03:00:00 CET:" in story
        assert "sleep 90s, to wake with the cache still warm. Reason: waiting for ci: 2 b" in story
        assert "20 times in a row, from 2027-01-04 02:45:00 CET to 2027-01-04 03:13:30 CET" in story
        assert await why(app, "shepherd", "7h45m ago") == story
        assert await why(app, "shepherd", "2027-01-04T02:00Z") == story
        assert "it was woken (push to main)" in await why(app, "shepherd", "1:45", "UTC")
        now = await why(app, "shepherd")
        assert "It runs next at 2027-01-04 11:19:00 CET (in 34m). Reason: idle" in now


async def test_why_did_this_not_run(app, harness):
    @app.task(timeout="2h")
    async def report(ctx):
        if ctx.fire_time.hour == 8:
            await clock.sleep("90m")
            raise Fail("the disk is full")

    app.schedule("hourly", report, cron="0 * * * *")
    async with harness(app) as clock:
        await clock.advance("90m")
        await clock.outage("3h")
        await clock.advance("1h")
        await app.schedules.pause("hourly")
        await clock.advance("2h")
        await app.schedules.resume("hourly")
        await clock.advance("3h")
        for at, sentence in {
            "3am": "2 slots from 2027-01-04 02:00:00 UTC to 2027-01-04 03:00:00 UTC were missed: ",
            "4am": "That was 30m after its time, 2027-01-04 04:00:00 UTC: no worker or scheduler",
            "6am": "It was paused, from 2027-01-04 05:30:00 UTC until 2027-01-04 07:30:00 UTC",
            "8am": "failed: Fail: the disk is full",
            "9am": "The slot of 2027-01-04 09:00:00 UTC was skipped: a run was still in flight",
            "11pm": "At 2027-01-03 23:00:00 UTC it did not exist",
        }.items():
            assert sentence in await why(app, "hourly", at)
        assert "missed" not in await why(app, "hourly", "5am")


async def test_a_schedule_that_will_not_run_says_so(app, harness):
    app.task(nothing)
    async with harness(app) as clock:
        await app.schedules.put("once", "nothing", at=START)
        await app.schedules.put("twice", "nothing", interval=1, max_repeats=2)
        await app.schedules.put("paused", "nothing", interval=1)
        await app.schedules.pause("paused")
        await app.schedules.put("orphan", "unknown", interval=1)
        await clock.advance(60)
        assert "it was for one time only" in await why(app, "once")
        assert "it has reached its max_repeats" in await why(app, "twice")
        assert "It has never run.\nIt is paused." in await why(app, "paused")
        orphan = await why(app, "orphan")
        assert "overdue since 2027-01-04 00:00:00 UTC (1m ago)" in orphan
        assert "No running worker knows the task unknown" in orphan


async def test_a_time_beyond_the_schedules_own_audit_is_looked_up_in_the_shared_one(app, harness):
    app.task(nothing)
    async with harness(app) as clock:
        await app.schedules.put("short", "nothing", interval="1m")
        await clock.advance("30m")
        assert "started at 2027-01-04 00:02:00 UTC" in await why(app, "short", "00:02")
        await app._runtime.store.link.send(("XTRIM", app._runtime.store.key("audit"), "MAXLEN", 5))
        assert "no longer reaches back to 2027-01-04 00:02" in await why(app, "short", "00:02")


async def test_an_agent_without_a_schedule_is_explained_by_its_inputs(app, harness):
    app.agent("triage").consumes(Ticket, batch=BatchSpec(size=2, timeout="1d")).handler(nothing)
    async with harness(app) as clock:
        await clock.advance(0)
        assert "No Ticket has been published." in await why(app, "triage")
        for _ in range(3):
            await clock.advance("1h")
            await app.publish(Ticket())
        await clock.advance("1h")
        story = await why(app, "triage")
        assert "Its last run was triggered at 2027-01-04 02:00:00 UTC (2h ago)." in story
        assert "waiting for their batch to fill, or for a partner: 1." in story
        assert "No run of it by 2027-01-04 01:30:00 UTC" in await why(app, "triage", "1:30am")
        with pytest.raises(ScheduleNotFound, match='Did you mean "triage"'):
            await why(app, "triag")


@pytest.mark.parametrize(
    ("at", "message"), [("soon", "Write 3am"), ("3", "Write 3am"), ("2999-01-01", "in the future")]
)
async def test_a_bad_time_is_refused(app, at, message):
    await app.schedules.put("s", "nothing", interval="1h")
    with pytest.raises(ValueError, match=message):
        await why(app, "s", at)


async def test_the_wake_and_why_commands(app, processes):
    app.schedule("hourly", app.task(nothing), every="1h")
    await app.run_until_idle()
    woken = await processes.run("wake", "hourly", "--reason", "\x1b[2Jpush\nforged")
    assert woken.stdout == "Woke hourly.\n"
    await app.run_until_idle()
    told = await processes.run("why", "hourly")
    assert r"because it was woken (\x1b[2Jpush\nforged)." in told.stdout
    assert "No worker is running" in told.stdout
    assert "No scheduler is running" in told.stdout
    data = json.loads((await processes.run("why", "hourly", "--json")).stdout)
    assert data["explanation"][0] == "hourly runs the task nothing: every 1h."
