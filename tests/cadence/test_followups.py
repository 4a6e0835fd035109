import pytest

from dispatcher import Cadence
from tests.cadence.virtual import START, starts, wakeups


def following_up(app, delay, *, runs=1, **trigger):
    @app.task
    async def check(ctx):
        if ctx.timer_iteration < runs:
            for extra in (40, 20, 0, 10, 30):
                ctx.schedule_followup(delay_seconds=delay + extra, reason=f"look again +{extra}")

    app.schedule("s", check, **trigger)


@pytest.mark.parametrize(
    ("trigger", "delay", "expected"),
    [
        ({"cadence": Cadence()}, 300, [0, 300, 900]),
        ({"cadence": Cadence()}, 0, [0, 0, 600]),
        ({"interval": 500}, 90, [0, 90, 590]),
        ({"interval": 500}, 700, [0, 500, 1000]),
        ({"every": 500}, 90, [0, 90, 500, 1000]),
        ({"every": 500}, 700, [0, 500, 700, 1000]),
        ({"cron": "*/10 * * * *"}, 90, [0, 90, 600]),
        ({"at": START}, 0, [0, 0]),
    ],
    ids=repr,
)
async def test_what_a_followup_does_to_each_kind(app, harness, trigger, delay, expected):
    following_up(app, delay, **trigger)
    async with harness(app) as clock:
        await clock.advance(1000)
        assert await starts(app, "s") == expected


async def test_a_costly_followup_is_kept_and_flagged(app, harness):
    following_up(app, 300, cadence=Cadence())
    async with harness(app) as clock:
        await clock.advance(0)
        assert await wakeups(app, "s", "costly") == [True]
        assert "look again +0 (in the costly zone" in (await wakeups(app, "s", "reason"))[0]


async def test_five_followups_in_every_run_leave_one_pending(app, harness):
    following_up(app, 70, runs=1000, every=100)
    async with harness(app) as clock:
        await clock.advance(290)
        assert await starts(app, "s") == [0, 70, 100, 140, 200, 210, 280]
        assert len(await app.runs.list(status="waiting")) == 2  # the next slot, and one follow-up


async def test_a_followup_waits_for_the_run_in_flight(app, harness):
    @app.task
    async def check(ctx):
        if ctx.timer_iteration == 0:
            ctx.schedule_followup(delay_seconds=110, reason="look again")
        elif ctx.timer_iteration == 1:
            await clock.sleep(30)

    app.schedule("s", check, every=100)
    async with harness(app) as clock:
        await clock.advance(150)
        assert await starts(app, "s") == [0, 100, 130]


async def test_a_followup_waits_out_a_pause(app, harness):
    following_up(app, 90, every="1h")
    async with harness(app) as clock:
        await clock.advance(0)
        await app.schedules.pause("s")
        await clock.advance(200)
        await app.schedules.resume("s")
        await clock.advance(0)
        assert await starts(app, "s") == [0, 200]


async def test_without_a_schedule_it_is_one_delayed_run_like_this_one(app, harness):
    seen = []

    @app.task(backoff=lambda _: 1)
    async def check(ctx, order: int):
        seen.append((order, (clock.now - START).total_seconds()))
        if len(seen) <= 2:
            ctx.schedule_followup(delay_seconds="2m", reason="later")
            ctx.schedule_followup(delay_seconds=90, reason="sooner")
        if len(seen) == 1:
            raise RuntimeError("a failed attempt leaves no follow-up")

    async with harness(app) as clock:
        await check.options(queue="slow", priority=3, key="order").enqueue(2**60 + 1)
        await clock.advance("1h")
        assert seen == [(2**60 + 1, 0), (2**60 + 1, 1), (2**60 + 1, 91)]
        assert {(run.queue, run.priority) for run in await app.runs.list()} == {("slow", 3)}
