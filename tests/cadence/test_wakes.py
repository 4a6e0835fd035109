import pytest

from dispatcher import Cadence, Fail, ScheduleNotFound
from tests.cadence.virtual import START, starts, wakeups

KINDS = [{"cadence": Cadence()}, {"interval": "1h"}, {"every": "1h"}, {"at": START}]


@pytest.mark.parametrize("trigger", KINDS, ids=lambda trigger: next(iter(trigger)))
async def test_wakes_during_a_run_cause_one_more_run(app, harness, trigger):
    heard = []

    @app.task
    async def listen(ctx):
        heard.append([wake.reason for wake in ctx.wakes])
        await clock.sleep(10)

    app.schedule("s", listen, **trigger)
    async with harness(app) as clock:
        await clock.advance(50)
        await app.wake("s", reason="asleep")
        await clock.advance(5)
        for number in range(150):
            await app.wake("s", reason=f"busy {number}")
        await clock.advance(100)
        assert await starts(app, "s") == [0, 50, 60]
    assert heard == [[], ["asleep"], [f"busy {number}" for number in range(50, 150)]]


async def test_a_wake_waits_out_a_pause_and_outlives_a_dead_worker(app, harness):
    heard = []

    @app.task
    async def listen(ctx):
        heard.append([wake.reason for wake in ctx.wakes])
        await clock.sleep(10)

    app.schedule("s", listen, interval="1d")
    async with harness(app) as clock:
        await clock.advance(20)
        await app.schedules.pause("s")
        await app.wake("s", reason="push")
        await clock.advance(100)
        assert heard == [[]]
        await app.schedules.resume("s")
        await clock.advance(1)
        await clock.outage("1m")
        await clock.advance("5m")
    assert heard == [[], ["push"], ["push"]]


async def test_waking_needs_a_schedule_and_a_reason(app):
    await app.schedules.put("shepherd", "anything", interval="1h")
    with pytest.raises(ScheduleNotFound, match='Did you mean "shepherd"'):
        await app.wake("sheperd", reason="push")
    with pytest.raises(ValueError, match="needs a reason"):
        await app.wake("shepherd", reason="")


@pytest.mark.parametrize("ending", ["succeeds", "fails", "is cancelled"])
async def test_the_end_of_a_tracked_run_wakes_the_loop(app, harness, ending):
    children, heard = [], []

    @app.task(timeout="2h")
    async def build(ctx):
        await clock.sleep(2000)
        if ending == "fails":
            raise Fail("red")

    @app.task
    async def watch(ctx):
        heard.extend(wake.run_id for wake in ctx.wakes)
        if not children:
            children.append(ctx.enqueue(build))
            ctx.track(children[0])

    app.schedule("s", watch, cadence=Cadence())
    async with harness(app) as clock:
        await clock.advance(1900)
        if ending == "is cancelled":
            await (await app.runs.get(children[0])).cancel()
        await clock.advance(100)
        assert await starts(app, "s") == [0, 1800, 1900 if ending == "is cancelled" else 2000]
        assert await wakeups(app, "s") == [1800, 1800, 240]
        assert await wakeups(app, "s", "active_dispatches") == [children, children, []]
    assert heard == children


async def test_tracking_a_run_that_has_ended_wakes_once_and_does_not_spin(app, harness):
    @app.task
    async def build(ctx):
        pass

    @app.task
    async def watch(ctx):
        ctx.track(run)

    app.schedule("s", watch, cadence=Cadence(), after=10)
    async with harness(app) as clock:
        run = await build.enqueue()
        await clock.advance(100)
        assert await starts(app, "s") == [10, 10]


async def test_tracking_without_a_schedule_warns(app, caplog):
    @app.task
    async def watch(ctx):
        ctx.track("some-run")

    run = await watch.enqueue()
    await app.run_until_idle()
    assert await run.status() == "succeeded"
    assert "no schedule to wake" in caplog.text
