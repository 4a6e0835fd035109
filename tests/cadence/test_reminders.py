from datetime import timedelta

import pytest

from dispatcher import Cadence, Conflict
from tests.cadence.virtual import START, starts

KINDS = [
    {"cadence": Cadence.economical(max_sleep="1d")},
    {"interval": "1d"},
    {"every": "1d"},
    {"at": START},
]


def listener(app):
    heard = []

    @app.task
    async def listen(ctx):
        heard.append([wake.reason for wake in ctx.wakes])

    return heard


@pytest.mark.parametrize("trigger", KINDS, ids=lambda trigger: next(iter(trigger)))
async def test_no_earlier_wake_takes_a_reminder_away(app, harness, trigger):
    heard = listener(app)
    app.schedule("s", "listen", **trigger)
    async with harness(app) as clock:
        await clock.advance(10)
        for reason, delay in [("late", "20m"), ("early", 90), ("early", 90), ("now", None)]:
            await app.wake("s", reason=reason, delay=delay)
        booked = (await app.schedules.get("s")).reminders
        assert [each.reason for each in booked] == ["early", "early", "late"]
        await clock.advance("1h")
        assert await starts(app, "s") == [0, 10, 100, 1210]
    assert heard == [[], ["now"], ["early", "early"], ["late"]]


async def test_a_hundred_wait_out_a_pause_and_a_flood_of_wakes(app, harness):
    heard = listener(app)
    app.schedule("s", "listen", interval="1d")
    async with harness(app) as clock:
        await clock.advance()
        await app.schedules.pause("s")
        for number in range(100):
            await app.wake("s", reason=f"reminder {number}", delay=1)
        with pytest.raises(Conflict, match="holds 100 reminders"):
            await app.wake("s", reason="one more", delay=1)
        await clock.advance(10)
        for _ in range(110):
            await app.wake("s", reason="noise")
        await app.schedules.resume("s")
        await clock.advance()
    assert heard[1] == [f"reminder {number}" for number in range(100)] + ["noise"] * 100


async def test_a_new_schedule_of_the_same_id_inherits_none(app, harness):
    heard = listener(app)
    async with harness(app) as clock:
        await app.schedules.put("s", "listen", interval="1d")
        await app.wake("s", reason="old", delay=60)
        await app.schedules.delete("s")
        await app.schedules.put("s", "listen", interval="1d")
        await app.wake("s", reason="new", delay=120)
        await clock.advance("1h")
    assert heard == [[], ["new"]]


async def test_a_one_time_schedule_that_has_fired_says_that_it_needs_rearming(app, harness):
    listener(app)
    later = START + timedelta(hours=1)
    async with harness(app) as clock:
        await app.schedules.put("s", "listen", at=START)
        await clock.advance(10)
        info = await app.schedules.put("s", "listen", at=later)
        assert info.status == "finished"
        assert "rearm=True" in info.warning
        info = await app.schedules.put("s", "listen", at=later, rearm=True)
        assert (info.next_fire_time, info.warning) == (later, None)
        await clock.advance("2h")
        assert await starts(app, "s") == [0, 3600]
        with pytest.raises(ValueError, match="only a one-time schedule"):
            await app.schedules.put("s", "listen", every="1h", rearm=True)


@pytest.mark.parametrize("trigger", [{"interval": 90}, {"interval": 60}, {"cadence": Cadence()}])
async def test_every_follow_ups_reason_is_audited(app, harness, trigger):
    @app.task
    async def deploy(ctx):
        if ctx.timer_iteration == 0:
            ctx.schedule_followup(600, "the second check")
            ctx.schedule_followup(90, "the first check")

    app.schedule("s", deploy, **trigger)
    async with harness(app) as clock:
        await clock.advance(10)
        await app.wake("s", reason="push")
        await clock.advance(100)
        said = " ".join(event.get("reason", "") for event in await app.audit("s"))
    assert "the first check" in said
    assert "the second check" in said
