"""Steps of Redis's clock."""

from datetime import timedelta
from types import SimpleNamespace

import pytest

from dispatcher.declare.startup import new_scheduler
from dispatcher.health.clock import examine_clock
from dispatcher.scheduler import upkeep

HOUR = 3600


async def findings(app, host_lag=0):
    status = await app.status()
    host_now = status.now - timedelta(seconds=host_lag)
    return list(examine_clock(status, await app.schedules.list(), host_now))


@pytest.mark.parametrize("last_renewal", [HOUR + 1, 3], ids=["while ahead", "after"])
async def test_recovery_goes_on_after_the_clock_was_an_hour_ahead(
    app, hand_worker, set_clock, last_renewal
):
    app.task(name="work")(lambda ctx: None)
    await set_clock(app, 0)
    run, worker = await app.enqueue("work"), await hand_worker(app)
    await worker.exchange()
    recovery = upkeep.Recovery(app._runtime.store, None)

    for second in (0, HOUR + 1, *range(3, 20)):
        await set_clock(app, second)
        if second == last_renewal:
            await worker.session.renew({}, 60)
        await recovery.step()
        assert await run.status() == ("waiting" if second in (18, 19) else "running")

    [event] = await app.audit(event="clock_stepped")
    assert event["by_seconds"] == 2 - HOUR


async def test_a_leader_that_died_while_the_clock_was_ahead_is_replaced(app, set_clock):
    dead, standby = (new_scheduler(app._runtime).election for _ in range(2))
    await set_clock(app, HOUR)
    await dead.step()
    await standby.step()
    assert standby.term is None

    await set_clock(app, 2)
    await standby.step()

    assert standby.term == 2


async def test_a_grid_does_not_rewind_and_doctor_says_what_waits(app, virtual):
    slots = []
    tick = app.task(name="tick")(lambda ctx: slots.append(ctx.fire_time))
    async with virtual(app) as clock:
        start = clock._clock.millis
        await app.schedules.put("grid", tick, every="1m")
        await clock.advance()
        assert [each.verdict for each in await findings(app)] == ["ok"]
        await clock.outage("1h")
        await clock.advance()
        await clock._set_time(start + 2000)
        await app.schedules.put("grid", tick, every="1m", overlap="allow")
        await clock.advance()

        [finding] = await findings(app)
        assert finding.verdict == "problem"
        assert "stepped back by 59m58s" in finding.detail.replace("m ", "m")
        assert "the schedule 'grid' until 2027-01-01 01:01:00 UTC" in finding.detail
        before = len(slots)
        await clock.advance("1h")
        assert len(slots) == before
        await clock.advance("2m")
        assert len(set(slots)) == len(slots) == before + 2


async def test_doctor_tells_of_a_step_forward_and_of_a_wrong_clock(app, monkeypatch):
    seconds = 0
    monkeypatch.setattr(upkeep, "time", SimpleNamespace(monotonic=lambda: seconds))
    recovery = upkeep.Recovery(app._runtime.store, None)
    await recovery.step()
    seconds = -HOUR  # As if Redis's had gained that much.
    await recovery.step()
    await recovery.step()

    skew, step = await findings(app, host_lag=HOUR)

    assert "is 1h ahead of this host's" in skew.detail
    assert "stepped forward by 1h" in step.detail
