"""When each kind of trigger fires, and what its runs are told."""

from datetime import time

import pytest

from dispatcher import Context


async def test_every_fires_at_once_and_then_on_a_grid_however_long_runs_take(lab):
    await lab.put(every="10s", takes=7)
    await lab.clock.advance("30s")
    assert lab.times == lab.slots == [0, 10, 20, 30]
    assert [start.iteration for start in lab.starts] == [0, 1, 2, 3]


async def test_a_thousand_runs_at_a_fixed_rate_do_not_drift(lab):
    await lab.put(every="100ms", takes=0.05, max_repeats=1000)
    await lab.clock.advance("2m")
    assert len(lab.slots) == 1000
    assert lab.slots[-1] - lab.slots[0] == 99.9


async def test_an_interval_counts_from_the_end_of_each_run(lab):
    await lab.put(interval="10s", takes=7)
    await lab.clock.advance("40s")
    assert lab.times == lab.slots == [0, 17, 34]


@pytest.mark.parametrize("trigger", [{"at": time(2, 30)}, {"cron": "30 2 * * *"}])
async def test_a_daily_time_fires_once_a_day_through_a_clock_change(lab, trigger):
    await lab.clock.outage("301d")
    await lab.put(timezone="Europe/Berlin", **trigger)
    await lab.clock.advance("4d")
    days = [f"{lab.time(at):%m-%d %H:%M}" for at in lab.times]
    assert days == ["10-29 00:30", "10-30 00:30", "10-31 00:30", "11-01 01:30"]


async def test_a_one_time_schedule_moves_until_it_fires_and_then_never_fires_again(lab):
    await lab.put(at=lab.time(10))
    await lab.clock.advance("5s")
    await lab.put(at=lab.time(20))
    await lab.clock.advance("25s")
    schedule = await lab.put(at=lab.time(40))
    await lab.clock.advance("1h")
    assert lab.times == [20]
    assert (schedule.status, schedule.next_fire_time) == ("finished", None)


async def test_a_past_time_fires_once_now(lab):
    await lab.put(at=lab.time(-3600))
    await lab.clock.advance("1h")
    assert lab.times == [0]


@pytest.mark.parametrize(
    ("trigger", "times"),
    [
        ({"every": 60}, [90, 150]),
        ({"interval": 60}, [90, 150]),
        ({"cron": "* * * * *"}, [120, 180]),
        ({"at": "2027-01-01 00:00:10"}, [90]),
    ],
)
async def test_nothing_fires_before_after(lab, trigger, times):
    schedule = await lab.put(after="90s", **trigger)
    assert schedule.next_fire_time == lab.time(times[0])
    await lab.clock.advance("3m")
    assert lab.times == times


async def test_max_repeats_counts_runs_but_not_skipped_slots_or_retries(lab):
    await lab.put(every=10, fails="once", max_repeats=3)
    await lab.clock.advance("5m")
    assert [(s.at, s.iteration, s.attempt) for s in lab.starts] == [
        *((0, 0, 1), (25, 0, 2), (30, 1, 1), (55, 1, 2), (60, 2, 1), (85, 2, 2))
    ]
    assert lab.starts[0].key == lab.starts[1].key != lab.starts[2].key
    assert (await lab.app.schedules.get("s")).status == "finished"


async def test_jitter_delays_the_start_but_moves_no_slot_and_spends_no_grace(lab):
    await lab.put(every="1m", jitter="1h", missed_run_policy="skip", grace=0)
    await lab.clock.advance("19m59.999s")
    assert lab.slots == list(range(0, 1200, 60))
    delays = [start.at - start.slot for start in lab.starts]
    assert 0 <= min(delays) < 20 < 40 < max(delays) < 60


async def test_jitter_spreads_intervals_that_were_made_together(lab):
    for number in range(20):
        await lab.put(f"s{number}", interval="1h", jitter="1m")
    await lab.clock.advance("1m")
    assert lab.slots == [0] * 20
    assert max(lab.times) - min(lab.times) > 30


async def test_only_timer_runs_know_a_schedule(make_app):
    app, seen = make_app(timezone="Asia/Tokyo"), {}

    @app.task
    async def note(ctx: Context) -> None:
        seen[ctx.trigger_type] = ctx.schedule_id, ctx.timer_iteration, ctx.timezone, ctx.fire_time

    app.schedule("s", note, every="1h")
    await note.enqueue()
    await app.run_until_idle()
    registered = (await app.schedules.get("s")).registered_at
    assert seen == {"enqueue": (None,) * 4, "timer": ("s", 0, "Asia/Tokyo", registered)}


@pytest.mark.parametrize("trigger", ["interval", "every"])
@pytest.mark.parametrize("ending", ["fails", "times out", "cancelled", "worker dies"])
async def test_every_ending_arms_the_next_run(lab, trigger, ending):
    fails = "for good" if ending == "fails" else ""
    await lab.put(takes=7200 if ending == "times out" else 60, fails=fails, **{trigger: "3h"})
    await lab.clock.advance("1s")
    if ending == "cancelled":
        await (await lab.app.runs.get(lab.starts[0].key)).cancel()
    if ending == "worker dies":
        await lab.clock.outage("1m")
    await lab.clock.advance("2h30m")
    schedule = await lab.app.schedules.get("s")
    status = {"cancelled": "cancelled", "worker dies": "succeeded"}.get(ending, "failed")
    assert (schedule.last_status, schedule.iteration) == (status, 1)
    base = lab.seconds(schedule.last_ended_at) if trigger == "interval" else 0
    await lab.clock.advance("3h")
    assert [s.at for s in lab.starts if (s.iteration, s.attempt) == (1, 1)] == [base + 3 * 3600]


@pytest.mark.parametrize("trigger", ["interval", "every"])
async def test_cancelling_a_run_that_has_not_started_skips_only_that_one(lab, trigger):
    await lab.put(**{trigger: 10})
    await lab.clock.advance("5s")
    [waiting] = await lab.app.runs.list(status="waiting")
    await (await lab.app.runs.get(waiting.id)).cancel()
    await lab.clock.advance("25s")
    assert lab.times == [0, 20, 30]
    [event] = await lab.app.audit("s", event="slot_cancelled")
    assert event["fire_time"] == lab.time(10)
