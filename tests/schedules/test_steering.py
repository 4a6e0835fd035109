"""`app.schedules`: put, list, pause, resume, trigger, backfill and delete."""

import pytest

from dispatcher import Conflict, ScheduleNotFound


async def test_paused_time_is_not_missed_time(lab):
    await lab.put(cron="*/5 * * * *", missed_run_policy="backfill")
    await lab.clock.advance("1m")
    await lab.app.schedules.pause("s")
    await lab.clock.advance("11h48m16s")
    paused = await lab.app.schedules.get("s")
    assert (paused.status, paused.next_fire_time) == ("paused", None)
    await lab.app.schedules.resume("s")
    assert f"{(await lab.app.schedules.get('s')).next_fire_time:%X}" == "11:50:00"
    await lab.clock.advance("1m")
    assert [f"{lab.time(at):%X}" for at in lab.times] == ["00:00:00", "11:50:00"]
    assert await lab.ranges("slots_missed") == []


async def test_slots_that_were_due_at_a_pause_are_reported(lab):
    await lab.put(every=10)
    await lab.clock.advance()
    await lab.clock.outage(35)
    await lab.app.schedules.pause("s")
    await lab.clock.advance("1m")
    assert (lab.slots, await lab.ranges("slots_missed")) == ([0], [(10, 30, 3)])


@pytest.mark.parametrize("trigger", ["every", "interval"])
async def test_a_started_run_finishes_despite_a_pause_retries_included(lab, trigger):
    await lab.put(takes=5, fails="once", **{trigger: 10})
    await lab.clock.advance(1)
    await lab.app.schedules.pause("s")
    await lab.clock.advance("5m")
    assert (lab.times, lab.finished) == ([0, 30], [0])


async def test_a_wake_waits_out_a_pause_and_counts_as_a_timer_run(lab):
    await lab.put(every="1h", max_repeats=2)
    await lab.clock.advance()
    await lab.app.schedules.pause("s")
    await lab.app.wake("s")
    await lab.clock.advance("1m")
    await lab.app.schedules.resume("s")
    await lab.clock.advance("3h")
    assert lab.times == [0, 60]


async def test_an_edit_keeps_pause_iteration_and_first_registration(lab):
    first = await lab.put(every=10, label="old")
    await lab.clock.advance(15)
    await lab.app.schedules.pause("s")
    edited = await lab.put(every=7, label="new")
    assert (edited.paused, edited.iteration, edited.registered_at) == (True, 2, first.registered_at)
    await lab.app.schedules.resume("s")
    await lab.clock.advance(13)
    assert [(s.at, s.iteration, s.label) for s in lab.starts[2:]] == [
        (21, 2, "new"),
        (28, 3, "new"),
    ]


@pytest.mark.parametrize(
    ("before", "after", "times"),
    [
        ({"interval": 60}, {"interval": 60}, [0, 60]),
        ({"interval": 60}, {"interval": 50}, [0, 50]),
        ({"interval": 60}, {"cron": "* * * * *"}, [0, 60]),
        ({"every": 60}, {"every": 60}, [0, 60]),
        ({"every": 60}, {"interval": 60}, [0, 20]),
        ({"every": 60}, {"at": "2027-01-01 00:00:45"}, [0, 45]),
        ({"every": 60, "max_repeats": 1}, {"every": 60, "max_repeats": 2}, [0, 60]),
    ],
)
async def test_an_edit_reaches_the_run_that_was_written_ahead(lab, before, after, times):
    await lab.put(label="old", **before)
    await lab.clock.advance(20)
    await lab.put(label="new", **after)
    await lab.clock.advance(55)
    assert (lab.times, [start.label for start in lab.starts]) == (times, ["old", "new"])


async def test_trigger_ignores_pause_and_max_repeats_but_not_a_run_in_flight(lab):
    await lab.put(every=60, takes=5, max_repeats=1)
    await lab.clock.advance(1)
    await lab.app.schedules.pause("s")
    runs = [await lab.app.schedules.trigger("s") for _ in range(2)]
    await lab.clock.advance("5m")
    assert (lab.times, lab.most_at_once) == ([0, 5, 10], 1)
    assert [await run.status() for run in runs] == ["succeeded"] * 2
    assert (await lab.app.schedules.get("s")).iteration == 1


async def test_backfill_runs_past_slots_in_order_and_none_twice(lab):
    await lab.put(every=60, takes=1, overlap="allow", max_repeats=1)
    await lab.clock.advance(70)
    await lab.app.schedules.pause("s")
    runs = await lab.app.schedules.backfill("s", lab.time(-120), lab.time(3600))
    assert await lab.app.schedules.backfill("s", lab.time(-120), lab.time(3600)) == []
    await lab.clock.advance("5m")
    assert (lab.slots, lab.most_at_once) == ([0, -120, -60, 60], 1)
    assert [run.id for run in runs] == [start.key for start in lab.starts[1:]]
    assert len(await lab.app.audit("s", event="duplicate_refused")) == 5


async def test_a_backfill_by_hand_during_an_outage_runs_each_slot_once(lab):
    await lab.put(every=60)
    await lab.clock.advance(30)
    await lab.clock.outage(180)
    await lab.app.schedules.backfill("s", lab.time(60), lab.time(180))
    await lab.clock.advance(30)
    assert lab.slots == [0, 60, 120, 180, 240]
    assert await lab.ranges("slots_missed") == []


async def test_backfill_reads_text_in_the_schedules_zone(lab):
    await lab.put(cron="0 * * * *", timezone="Asia/Tokyo")
    await lab.app.schedules.backfill("s", "2027-01-01 07:00", "2027-01-01 07:00")
    await lab.clock.advance()
    assert sorted(lab.slots) == [-7200, 0]


async def test_a_backfill_that_makes_no_sense_is_refused(lab):
    await lab.put("grid", every=1)
    await lab.put("loose", interval=1)
    backfill = lab.app.schedules.backfill
    with pytest.raises(ValueError, match="start must not be after"):
        await backfill("grid", lab.time(1), lab.time(0))
    with pytest.raises(ValueError, match="more than 1,000 slots"):
        await backfill("grid", lab.time(-1001), lab.time(0))
    with pytest.raises(Conflict, match="no fixed slots"):
        await backfill("loose", lab.time(-5), lab.time(0))
    await backfill("grid", lab.time(-1000), lab.time(-1))
    with pytest.raises(Conflict, match="At most 1,000"):
        await backfill("grid", lab.time(-2000), lab.time(-1001))


async def test_delete_ends_waiting_runs_and_leaves_nothing_behind(lab, redis_server):
    await lab.put("doomed", every=10, takes=5)
    await lab.clock.advance(1)
    waiting = await lab.app.schedules.trigger("doomed")
    await lab.app.schedules.delete("doomed")
    await lab.clock.advance("1m")
    assert (lab.finished, await waiting.status()) == ([0], "cancelled")
    assert await lab.app.schedules.list() == []
    names = ["schedules", "definitions", "schedule_args", "agenda", "lanes", "audit:doomed"]
    assert redis_server.client().exists(*map(lab.app._runtime.store.key, names)) == 0


async def test_a_schedule_made_again_does_not_overlap_its_old_run(lab):
    await lab.put(interval=100, takes=5)
    await lab.clock.advance(1)
    await lab.app.schedules.delete("s")
    await lab.put(interval=100, takes=5)
    await lab.clock.advance(20)
    assert (lab.times, lab.most_at_once) == ([0, 5], 1)
    assert lab.starts[1].iteration == 0


async def test_list_pages_through_ids_in_order(lab):
    ids = ["a", "user-1", "user-2", "user-é", "user-🙂", "v"]
    for id in reversed(ids):
        await lab.put(id, every="1h")
    first = await lab.app.schedules.list(prefix="user-", limit=2)
    second = await lab.app.schedules.list(prefix="user-", limit=2, cursor=first.cursor)
    assert ([each.id for each in first + second], second.cursor) == (ids[1:5], None)
    assert [each.id for each in await lab.app.schedules.list()] == ids
    with pytest.raises(ValueError, match="prefix"):
        await lab.app.schedules.list(prefix=5)


@pytest.mark.parametrize("call", ["get", "pause", "resume", "trigger", "delete"])
async def test_an_unknown_id_gets_the_nearest(lab, call):
    await lab.put("nightly", every="1h")
    with pytest.raises(ScheduleNotFound, match='Did you mean "nightly"'):
        await getattr(lab.app.schedules, call)("nigthly")


async def test_a_bad_put_changes_nothing(lab):
    before = await lab.put(every=10)
    with pytest.raises(ValueError, match="takes"):
        await lab.put(every=20, takes="long")
    with pytest.raises(ValueError, match="never matches"):
        await lab.put(cron="0 0 30 2 *")
    assert await lab.app.schedules.get("s") == before


async def test_a_finished_one_time_schedule_is_kept_for_thirty_days_or_while_declared(lab):
    await lab.deploy({"declared": {"at": lab.time(1)}})
    await lab.put(at=lab.time(1))
    await lab.clock.advance("29d")
    assert len(await lab.app.schedules.list()) == 2
    await lab.clock.advance("2d")
    assert [each.id for each in await lab.app.schedules.list()] == ["declared"]


async def test_arguments_arrive_unchanged_and_their_order_is_no_edit(app):
    value, seen = {"big": 2**64 + 1, "empty": [[], {}], "text": "🙂\0"}, []

    @app.task
    async def note(ctx, value: dict) -> None:
        seen.append(value)

    await app.schedules.put("s", note, {"value": value}, every="1h")
    reordered = dict(reversed(value.items()))
    schedule = await app.schedules.put("s", note, {"value": reordered}, every="1h")
    await app.run_until_idle()
    assert seen == [value] == [schedule.definition.args["value"]]
    assert await app.audit("s", event="schedule_edited") == []
