from datetime import timedelta

from tests.cadence.virtual import wakeups
from tests.support.servers import RedisServer
from tests.support.waiting import eventually

APP = "tests.cadence.restarted:app"


async def test_streak_followup_and_tracked_run_survive_killing_every_process(make_app, processes):
    with RedisServer(appendonly="yes", appendfsync="always") as redis:
        app = make_app(redis.url)
        processes.env["DISPATCHER_URL"] = redis.url

        async def state():
            return {schedule.id: schedule for schedule in await app.schedules.list()}

        async def asleep():
            now = await state()
            assert len(now) == 3
            assert now["idle"].consecutive_idle == 3
            return now["follow"].last_status and now["watch"].tracked_runs and now

        fleet = [processes.start("scheduler", APP), processes.start("worker", APP)]
        before = await eventually(asleep)
        for process in fleet:
            process.kill()
        redis.restart()
        processes.start("scheduler", APP)
        processes.start("worker", APP)

        async def declared_again():
            return (await app.status()).term == 2

        await eventually(declared_again)
        assert await state() == before
        follow = before["follow"]
        assert follow.next_fire_time == follow.last_ended_at + timedelta(hours=1)
        (waiting,) = await app.runs.list(status="waiting", schedule="follow")
        assert waiting.due_at == follow.next_fire_time

        @app.task
        async def elsewhere(ctx):
            pass

        await app.wake("idle", reason="to see the next rung")
        await app.run_until_idle()

        async def woken():
            now = await state()
            assert await wakeups(app, "idle") == [0.01, 0.02, 7200, 10800]
            assert now["watch"].last_run_id != before["watch"].last_run_id
            return now["watch"].last_run_id

        answer = await app.runs.get(await eventually(woken))
        assert await answer.result() == before["watch"].tracked_runs
        await app.aclose()
