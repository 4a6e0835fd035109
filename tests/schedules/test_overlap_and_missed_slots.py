"""Slots that come while a run is in flight, and slots that nothing was there to run."""

import pytest

from dispatcher.model import planner
from dispatcher.model.schedule import define_schedule
from dispatcher.testing import Harness

HOURS_8 = 8 * 3600


async def test_skip_never_has_two_at_once_and_audits_each_skip(lab):
    await lab.put(every="10s", takes=15)
    await lab.clock.advance("55s")
    assert (lab.times, lab.most_at_once) == ([0, 20, 40], 1)
    assert await lab.ranges("overlap_skipped") == [(10, 10, 1), (30, 30, 1), (50, 50, 1)]
    assert await lab.ranges("slots_missed") == []


async def test_a_run_that_ends_on_the_next_slot_does_not_overlap_it(lab):
    await lab.put(every="10s", takes=10)
    await lab.clock.advance("30s")
    assert lab.times == [0, 10, 20, 30]


async def test_queue_keeps_only_the_newest_slot_waiting(lab):
    await lab.put(every="10s", takes=25, overlap="queue", missed_run_policy="skip", grace=1)
    await lab.clock.advance("49s")
    assert (lab.times, lab.slots, lab.most_at_once) == ([0, 25], [0, 20], 1)
    assert await lab.ranges("overlap_skipped") == [(10, 10, 1), (30, 30, 1)]


async def test_allow_runs_slots_side_by_side(lab):
    await lab.put(every="10s", takes=25, overlap="allow")
    await lab.clock.advance("40s")
    assert (lab.times, lab.most_at_once) == ([0, 10, 20, 30, 40], 3)


async def test_replace_cancels_and_only_then_starts(lab):
    await lab.put(every="10s", takes=25, overlap="replace")
    await lab.clock.advance("20s")
    assert (lab.times, lab.finished, lab.most_at_once) == ([0, 10, 20], [], 1)
    replaced = [each["run_id"] for each in await lab.app.audit("s", event="run_replaced")]
    assert replaced == [start.key for start in lab.starts[:2]]
    assert await (await lab.app.runs.get(replaced[0])).status() == "cancelled"


@pytest.mark.parametrize(
    ("overlap", "attempts"),
    [("skip", [(0, 1), (0, 2), (30, 1)]), ("replace", [(0, 1), (10, 1), (20, 1), (30, 1)])],
)
async def test_the_wait_for_a_retry_is_part_of_the_run(lab, overlap, attempts):
    await lab.put(every="10s", fails="once", overlap=overlap)
    await lab.clock.advance("30s")
    assert [(start.slot, start.attempt) for start in lab.starts] == attempts


async def go_down(lab, what, duration):
    if what == "everything":
        await lab.clock.outage(duration)
    else:
        with lab.workers_down() if what == "workers" else lab.scheduler_down():
            await lab.clock.advance(duration)


@pytest.mark.parametrize("down", ["everything", "workers", "scheduler"])
@pytest.mark.parametrize("trigger", [{"every": "1m"}, {"cron": "* * * * *"}], ids=["every", "cron"])
@pytest.mark.parametrize(("policy", "recovered"), [("skip", 0), ("run-once", 1), ("backfill", 10)])
async def test_an_outage_of_eight_hours(lab, down, trigger, policy, recovered):
    await lab.put(missed_run_policy=policy, grace="10s", **trigger)
    await lab.clock.advance("30s")
    await go_down(lab, down, "8h")
    await lab.clock.advance("30s")
    # The slot that was already written ahead needs no scheduler.
    on_time = [0, 60] if down == "scheduler" else [0]
    late = [HOURS_8 - 60 * back for back in reversed(range(recovered))]
    assert lab.slots == [*on_time, *late, HOURS_8 + 60]
    assert [start.iteration for start in lab.starts] == list(range(len(lab.starts)))
    assert [s.key for s in lab.starts] == [
        f"s@{round(lab.time(slot).timestamp() * 1000)}" for slot in lab.slots
    ]
    missed = (on_time[-1] + 60, HOURS_8 - 60 * recovered, 481 - len(on_time) - recovered)
    assert await lab.ranges("slots_missed") == [missed]


@pytest.mark.parametrize(("late", "slots"), [(10, [0, 120]), (10.001, [0])])
async def test_skip_runs_the_newest_slot_only_within_grace(lab, late, slots):
    await lab.put(every="1m", missed_run_policy="skip", grace="10s")
    await lab.clock.advance()
    await lab.clock.outage(120 + late)
    await lab.clock.advance()
    assert lab.slots == slots


@pytest.mark.parametrize("overlap", ["skip", "queue", "allow", "replace"])
async def test_a_backfill_goes_one_at_a_time_and_slots_during_it_are_missed(lab, overlap):
    await lab.put(every="1m", takes=25, missed_run_policy="backfill", overlap=overlap)
    await lab.clock.advance("30s")
    await lab.clock.outage("4m")
    await lab.clock.advance("150s")
    assert lab.slots == list(range(0, 421, 60))
    assert (lab.finished, lab.most_at_once) == (lab.slots[:-1], 1)


async def test_slots_are_missed_not_overlapped_while_the_worker_is_dead(lab):
    await lab.put(every="1m", takes=5, missed_run_policy="backfill", max_backfill=2)
    await lab.clock.advance("1s")
    await lab.clock.outage("5m")
    await lab.clock.advance("30s")
    assert [(s.slot, s.attempt) for s in lab.starts] == [(0, 1), (0, 2), (240, 1), (300, 1)]
    assert await lab.ranges("slots_missed") == [(60, 180, 3)]
    assert await lab.ranges("overlap_skipped") == []
    assert len(await lab.app.audit("s", event="lease_lost")) == 1


@pytest.mark.parametrize("down", ["everything", "workers"])
async def test_slots_are_missed_while_a_retry_has_no_worker(lab, down):
    await lab.put(every="1m", fails="once", missed_run_policy="backfill", max_backfill=1)
    await lab.clock.advance("1s")
    await go_down(lab, down, "3m")
    await lab.clock.advance()
    assert [(s.slot, s.attempt) for s in lab.starts] == [(0, 1), (0, 2), (180, 1)]
    assert await lab.ranges("slots_missed") == [(60, 120, 2)]


@pytest.mark.parametrize("trigger", [{"interval": "1m"}, {"at": "2027-01-01 00:01"}])
async def test_intervals_and_one_time_schedules_just_run_however_late(lab, trigger):
    await lab.put(after="1m", missed_run_policy="skip", grace=0, **trigger)
    await lab.clock.outage("8h")
    await lab.clock.advance()
    assert (lab.times, lab.slots) == ([HOURS_8], [60])


@pytest.mark.parametrize(
    ("trigger", "count", "at_least"),
    [({"every": 1}, 365 * 86_400 - 1, False), ({"cron": "* * * * *"}, 1001, True)],
)
async def test_a_year_of_outage_is_one_event(lab, trigger, count, at_least):
    await lab.put(**trigger)
    await lab.clock.advance()
    await lab.clock.outage("365d")
    await lab.clock.advance()
    assert lab.slots == [0, 365 * 86_400]
    [event] = await lab.app.audit("s", event="slots_missed")
    assert (event["count"], event["at_least"]) == (count, at_least)


def test_a_huge_backfill_is_planned_without_listing_its_slots():
    options = {"every": "1ms", "missed_run_policy": "backfill", "max_backfill": 10**11}
    definition = define_schedule("s", "t", {}, options, default_timezone="UTC")
    plan = planner.plan(definition, planner.GridState(origin=0, position=0), now=10**12)
    assert plan.fire["fire_time"] == 9 * 10**11 + 1


@pytest.mark.parametrize("overlap", ["skip", "queue", "allow", "replace"])
async def test_waiting_runs_do_not_pile_up_without_workers(lab, overlap):
    await lab.put(every=1, overlap=overlap, missed_run_policy="backfill")
    with lab.workers_down():
        await lab.clock.advance("1h")
        assert (await lab.app.status()).runs["waiting"] == 1


async def test_a_backlog_longer_than_the_period_does_not_starve_a_schedule(lab):
    async def hog(ctx):
        await lab.clock.sleep(25)
        ctx.enqueue("hog")

    lab.app.task(hog)
    async with Harness(lab.app, start=lab.time(0), url=lab.url, concurrency=1) as lab.clock:
        for _ in range(3):
            await lab.app.enqueue("hog")
        await lab.put(every=10, after=1)
        await lab.clock.advance("10m")
    assert len(lab.starts) >= 5
    assert all(start.at - start.slot <= 35 for start in lab.starts)


async def test_allow_stops_at_the_tasks_max_concurrency(app, redis_url):
    starts = []

    @app.task(max_concurrency=2)
    async def slow(ctx):
        starts.append((clock.now.second, ctx.fire_time.second))
        await clock.sleep(35)

    app.schedule("s", slow, every=10, overlap="allow")
    async with Harness(app, start="2027-01-01", url=redis_url) as clock:
        await clock.advance(59)
        [missed] = await app.audit("s", event="slots_missed")
    assert starts == [(0, 0), (10, 10), (35, 30), (45, 40)]
    assert missed["first"].second == 20
