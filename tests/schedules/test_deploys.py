"""What a deploy does to stored schedules, and what damage to one does to the others."""

import asyncio
from datetime import timedelta

import pytest

from dispatcher import Conflict, Context
from dispatcher.declare.startup import new_scheduler, new_worker
from dispatcher.duty import stop_all
from dispatcher.scheduler.scheduler import Scheduler
from dispatcher.testing import Harness
from tests.support.waiting import eventually

DAY = 86_400


async def test_code_a_file_and_a_call_at_run_time_give_one_definition(
    make_app, namespace, tmp_path
):
    path = tmp_path / "tasks.yaml"
    path.write_text(
        "- {id: s, type: interval, interval: 1.5 min, rearm_on: dispatch, handler: resize,\n"
        "   args: {width: '10', path: a.png}, missed_run_policy: Skip, timezone: asia/tokyo}"
    )
    options = {"missed_run_policy": "skip", "timezone": "Asia/Tokyo"}
    args, stored = {"path": "a.png", "width": 10}, []
    for way in ("code", "file", "call"):
        app = make_app(namespace=namespace + way)

        @app.task
        async def resize(ctx: Context, path: str, width: int = 800) -> None: ...

        if way == "code":
            app.schedule("s", resize, args, every=timedelta(seconds=90), **options)
        elif way == "file":
            app.load(path)
        else:
            await app.schedules.put("s", "resize", args, every="90s", **options)
        await app.run_until_idle()
        stored.append((await app.schedules.get("s")).definition)
    assert stored[0] == stored[1] == stored[2]
    assert (stored[0].describe(), stored[0].args) == ("every 1m30s", args)


@pytest.mark.parametrize("trigger", ["interval", "every"])
async def test_a_weekly_timer_survives_a_deploy_every_day(lab, trigger):
    for _ in range(8):
        await lab.deploy({"s": {trigger: "7d"}})
        await lab.clock.advance("1d")
    assert [(start.at, start.iteration) for start in lab.starts] == [(0, 0), (7 * DAY, 1)]
    events = [each["event"] for each in await lab.app.audit("s")]
    assert events == ["schedule_created", "dispatched", "dispatched"]


async def test_a_time_counted_from_start_up_does_not_fire_again_after_a_restart(lab):
    for _ in range(3):
        await lab.deploy({"s": {"at": lab.clock.now + timedelta(hours=1)}})
        await lab.clock.advance("2h")
    assert lab.times == [3600]


async def test_only_what_is_no_longer_declared_is_retired_and_its_state_is_kept_a_month(lab):
    daily = {"every": "1d"}
    await lab.deploy({"kept": daily, "back": daily, "gone": daily})
    await lab.put("own", **daily)
    await lab.clock.advance("1h")
    await lab.deploy({"kept": daily})
    await lab.clock.advance("29d")
    statuses = {each.id: each.status for each in await lab.app.schedules.list()}
    assert statuses == {"kept": "active", "own": "active", "back": "retired", "gone": "retired"}
    await lab.deploy({"kept": daily, "back": daily})
    await lab.clock.advance("1d")
    assert [(s.at, s.iteration) for s in lab.starts if s.schedule == "back"] == [
        (0, 0),
        (30 * DAY, 1),
    ]
    assert await lab.ranges("slots_missed", "back") == []
    assert [each.id for each in await lab.app.schedules.list()] == ["back", "kept", "own"]


async def test_retiring_every_schedule_must_be_asked_for(lab):
    await lab.deploy({"a": {"every": 10}})
    with pytest.raises(Conflict, match=r"retire every declared schedule.*'a'"):
        await lab.deploy({"b": {"every": 10}})
    assert [(each.id, each.status) for each in await lab.app.schedules.list()] == [("a", "active")]
    await lab.deploy({}, retire_all=True)
    assert (await lab.app.schedules.get("a")).status == "retired"


async def test_declared_and_run_time_schedules_do_not_take_each_others_ids(lab):
    await lab.deploy({"declared": {"every": 10}})
    await lab.put("own", every=10)
    with pytest.raises(Conflict, match="declared by the app"):
        await lab.put("declared", every=20)
    with pytest.raises(Conflict, match="declared by the app"):
        await lab.app.schedules.delete("declared")
    with pytest.raises(Conflict, match="made at run time"):
        await lab.deploy({"declared": {"every": 10}, "own": {"every": 20}})
    assert [each.definition.period_ms for each in await lab.app.schedules.list()] == [10_000] * 2


@pytest.fixture
def version(make_app):
    def version(period, *args, **kwargs):
        app = make_app(*args, **kwargs)

        @app.task
        async def beat(ctx: Context) -> None: ...

        app.schedule("s", beat, every=period)
        return app

    return version


async def period_of(app):
    return [each.definition.period_ms // 1000 for each in await app.schedules.list()]


async def test_an_old_standby_that_wins_an_election_keeps_the_new_definitions(version):
    old, new = version(100), version(200)
    standby, leader = new_scheduler(old._runtime), new_scheduler(new._runtime)
    async with standby.opened():
        async with leader.opened():
            await leader.election.step()
        await standby.election.step()
        assert standby.election.term == 2
        assert await period_of(old) == [200]
    assert [each["term"] for each in await old.audit(event="leader_changed")] == [1, 2]


async def test_only_a_scheduler_with_an_app_declares_or_retires(version):
    app, other = version(100), version(200)
    await app.run_until_idle()
    bare = Scheduler(other._runtime.store, None)
    async with bare.opened(), new_worker(other._runtime).opened():
        await bare.election.step()
        await other.enqueue("beat")
    assert await period_of(app) == [100]
    assert (await app.schedules.get("s")).status == "active"


@pytest.mark.parametrize("first_back", [0, 1])
async def test_the_newest_declarations_return_to_an_empty_redis(version, own_redis, first_back):
    old, new = version(100, own_redis.url), version(200, own_redis.url)
    schedulers = [new_scheduler(old._runtime), new_scheduler(new._runtime)]
    async with schedulers[0].opened():
        await eventually(lambda: later_than_the_last_start(old, schedulers[0]))
        async with schedulers[1].opened():
            own_redis.client().flushall()
            await old.schedules.put("s", "beat", every=300)
            for scheduler in schedulers[first_back], schedulers[1 - first_back]:
                await scheduler.election.step()
            assert await period_of(old) == [200]


async def later_than_the_last_start(app, scheduler):
    return await app._runtime.store.now() > scheduler.election._stamp


async def test_a_serving_app_refills_a_redis_that_restarts_empty(version, own_redis, serving):
    app = version(3600, own_redis.url)

    async def has_run():
        return [each.last_status for each in await app.schedules.list()] == ["succeeded"]

    async with serving(app):
        await eventually(has_run)
        own_redis.client().flushall()
        own_redis.restart()
        await eventually(has_run)


async def test_a_slot_that_has_run_is_not_run_again_by_a_late_or_deposed_leader(lab, redis_server):
    store, firing = lab.app._runtime.store, lab.clock._scheduler.firing
    sent, call = [], store.call

    async def recording(name, *args, **kwargs):
        sent.extend([args] if name == "fire" else [])
        return await call(name, *args, **kwargs)

    store.call = recording
    await lab.put(cron="* * * * *", takes=0.001)
    await lab.clock.advance("11ms")
    await call("fire", *sent[0])
    await lab.clock.advance("10s")
    assert lab.slots == [0]

    redis_server.client().hset(store.key("leader"), mapping={"holder": "other", "term": 2})
    await lab.put("new", every=1)
    await firing.step()
    assert lab.clock._scheduler.election.term is None
    await lab.clock.advance()
    assert lab.slots == [0]


@pytest.mark.parametrize(
    ("trigger", "damaged", "junk"),
    [
        ("every", "definitions", "{"),
        ("every", "definitions", '{"id":"s","task":"work","kind":"cron","cron":"never"}'),
        ("every", "schedules", "{"),
        ("interval", "schedules", "[]"),
        ("interval", "schedules", '{"id":"s","flying":"x","iteration":{},"position":1}'),
    ],
)
async def test_a_broken_schedule_is_marked_stops_no_other_and_can_be_mended(
    lab, redis_server, trigger, damaged, junk
):
    await lab.put(**{trigger: 10})
    await lab.put("sound", every=10)
    await lab.clock.advance(5)
    redis_server.client().hset(lab.app._runtime.store.key(damaged), "s", junk)
    await lab.clock.advance(30)
    assert [start.at for start in lab.starts if start.schedule == "sound"] == [0, 10, 20, 30]
    broken = await lab.app.schedules.get("s")
    assert (broken.status, bool(broken.error)) == ("broken", True)
    assert len(await lab.app.audit("s", event="schedule_broken")) == 1
    assert (await lab.app.status()).broken_schedules == 1

    assert (await lab.put(**{trigger: 10})).status == "active"
    await lab.clock.advance(20)
    assert len([start for start in lab.starts if start.schedule == "s" and start.at > 35]) == 2


@pytest.mark.parametrize("trigger", ["every", "interval"])
@pytest.mark.parametrize("status", ["waiting", "running"])
@pytest.mark.parametrize("damage", ["corrupt", "gone"])
async def test_a_damaged_run_does_not_stop_its_schedule(lab, redis_server, trigger, status, damage):
    await lab.put(takes=2, **{trigger: 10})
    await lab.clock.advance(1 if status == "running" else 5)
    [run] = await lab.app.runs.list(status=status)
    redis, runs = redis_server.client(), lab.app._runtime.store.key("runs")
    redis.hset(runs, run.id, "{") if damage == "corrupt" else redis.hdel(runs, run.id)
    await lab.clock.advance(60)
    assert lab.times[-1] >= 60


async def test_a_scheduler_that_cannot_reach_redis_fires_nothing_and_keeps_trying(version, proxy):
    app, observer = version(3600, proxy.url), version(3600)
    scheduler = new_scheduler(app._runtime)
    async with scheduler.opened():
        await scheduler.election.step()
        proxy.refuse()
        working = asyncio.create_task(scheduler.work())
        await eventually(lambda: scheduler.election.term is None)
        assert (await observer.status()).runs["waiting"] == 0
        proxy.heal()

        async def has_fired():
            return (await observer.status()).runs["waiting"] == 1

        await eventually(has_fired)
        await stop_all([working])


async def test_each_schedule_keeps_its_own_last_events(make_app, redis_url):
    app = make_app(declared_audit_limit=30)

    @app.task
    async def beat(ctx: Context) -> None: ...

    app.schedule("declared", beat, every=1)
    async with Harness(app, url=redis_url) as clock:
        await app.schedules.put("own", beat, every=1)
        await clock.advance(39)
        for id, kept in (("declared", 30), ("own", 20)):
            assert [each["iteration"] for each in await app.audit(id)] == list(range(40 - kept, 40))
