"""Schedules that used to fall silent."""

from datetime import timedelta

import pytest

from dispatcher.declare.startup import new_scheduler
from dispatcher.scheduler import firing


@pytest.fixture
def slots(app):
    slots = []

    @app.task
    async def tick(ctx, padding: str = ""):
        slots.append(ctx.fire_time)

    return slots


async def cancel_next_slot(app, clock):
    await app.schedules.put("report", "tick", cron="0 0 1 * *")
    await clock.advance("30m")
    [waiting] = await app.runs.list(status="waiting")
    await (await app.runs.get(waiting.id)).cancel()
    await clock.advance()
    return waiting.fire_time


async def test_an_edit_after_a_cancelled_slot_starts_from_now(app, virtual, slots):
    async with virtual(app) as clock:
        await cancel_next_slot(app, clock)
        slots.clear()

        await app.schedules.put("report", "tick", cron="0 * * * *")
        await clock.advance("2d")

    assert len(slots) == 48


async def test_a_cancelled_slot_stays_cancelled_through_an_edit_that_keeps_it(app, virtual, slots):
    async with virtual(app) as clock:
        cancelled = await cancel_next_slot(app, clock)
        slots.clear()

        await app.schedules.put("report", "tick", {"padding": "x"}, cron="0 0 1 * *")
        await clock.advance("60d")

    assert slots == [cancelled + timedelta(days=28)]


async def test_a_frequent_schedule_is_planned_ahead_of_a_burst(
    app, slots, hand_worker, set_clock, monkeypatch
):
    monkeypatch.setattr(firing, "BATCH", 10)
    await set_clock(app, 0)
    for n in range(200):
        await app.schedules.put(f"daily-{n}", "tick", cron="0 12 * * *")
    await set_clock(app, 1)
    await app.schedules.put("frequent", "tick", every="1s")
    scheduler, worker, fired = new_scheduler(app._runtime), await hand_worker(app), []

    for second in range(1, 11):  # The leader gets through one batch a second.
        await scheduler.election.step()
        await scheduler.firing.step()
        await set_clock(app, second)
        fired += (claimed := await worker.exchange())
        await worker.exchange(0, done=claimed)
        await set_clock(app, second + 0.5)

    assert len(set(fired)) == 10
    assert 0 < (await app.status()).runs["waiting"] < 200


async def test_an_older_run_in_flight_whose_record_is_gone_stops_counting(app, virtual):
    @app.task(timeout="1h")
    async def slow(ctx):
        await clock.sleep("150s")

    async with virtual(app) as clock:
        await app.schedules.put("wide", "slow", every="1m", overlap="allow")
        await clock.advance("130s")
        await app.schedules.pause("wide")
        oldest, *others = await app.runs.list(status="running")
        assert others
        store = app._runtime.store
        await store.link.send(("HDEL", store.key("runs"), oldest.id))

        await clock.advance("10m")

        assert (await app.schedules.get("wide")).in_flight == 0
        assert not await store.link.send(("EXISTS", store.key("overlapped", "wide")))


async def test_deleting_a_schedule_cancels_a_long_line_in_batches(app, virtual, slots, calls):
    async with virtual(app) as clock:
        await app.schedules.put("busy", "tick", every="1s")
        start = clock.now
        failed = await app.schedules.backfill("busy", start - timedelta(seconds=30), start)
        for run in failed:
            await run.cancel()
        await app.schedules.backfill(
            "busy", start - timedelta(seconds=1030), start - timedelta(seconds=31)
        )
        for run in failed:
            await app.runs.retry(run.id)

        await app.schedules.delete("busy")

        assert sum(call.script == "steer_schedule" for call in calls) == 2
        runs = (await app.status()).runs
        assert (runs["waiting"], runs["cancelled"]) == (0, 1031)


async def test_large_arguments_are_backfilled_planned_and_read_a_few_at_a_time(
    app, virtual, slots, calls
):
    arguments = {"padding": "x" * 5_000_000}
    async with virtual(app) as clock:
        for n in range(4):
            await app.schedules.put(f"large-{n}", "tick", arguments, cron="30 * * * *")
        runs = await app.schedules.backfill("large-0", clock.now - timedelta(hours=7), clock.now)
        await clock.advance()

        assert len(runs) == len(slots) == 7
        assert slots == sorted(slots)
        assert [each.definition.args for each in await app.schedules.list()] == [arguments] * 4

    def most(script, field):
        return max(len(each.answer.get(field, ())) for each in calls if each.script == script)

    assert most("trigger_schedule", "ids") == 3
    assert most("agenda", "schedules") == 2
    assert most("read_schedules", "schedules") == 1
