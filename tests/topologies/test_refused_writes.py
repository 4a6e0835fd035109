"""A Redis that answers reads, and refuses writes."""

import asyncio

import pytest

from dispatcher import OutcomeUnknown, RedisUnavailable
from tests.support.servers import RedisServer
from tests.support.topologies import refuse_writes
from tests.support.waiting import PATIENCE, eventually


@pytest.mark.parametrize(
    ("program", "cause"),
    [("redis-server", "MISCONF"), ("redis-server", "NOREPLICAS"), ("newest-redis", "MISCONF")],
)
async def test_reads_work_writes_name_the_cause_and_work_resumes(make_app, serving, program, cause):
    with RedisServer(program=program) as server:
        app = make_app(server.url, resend_for=0)
        gate, seen = asyncio.Event(), []

        @app.task
        async def remember(ctx, wait: bool) -> int:
            await ctx.store.aset("value", 7)
            if wait:
                seen.append("waiting")
                await gate.wait()
                seen.append(await ctx.store.aget("value"))
            return 1

        app.schedule("rare", remember, {"wait": False}, cron="0 0 29 2 *")
        async with serving(app):
            await app.publish("Note", {})
            ended, running = await remember.enqueue(False), await remember.enqueue(True)
            await ended.result(timeout=PATIENCE)
            await eventually(lambda: seen)

            async with refuse_writes(server, cause):
                with pytest.raises(RedisUnavailable, match=f"refuses writes.*{cause}") as error:
                    await remember.enqueue(False)
                assert not isinstance(error.value, OutcomeUnknown)
                assert (await app.status()).runs["running"] == 1
                assert [run.id for run in await app.runs.list(status="succeeded")] == [ended.id]
                assert await ended.result() == 1
                assert [each.id for each in await app.schedules.list()] == ["rare"]
                assert len(await app.board.list("Note")) == 1
                assert await app.audit()
                with pytest.raises(RedisUnavailable, match=cause):
                    await running.result()
                gate.set()
                await eventually(lambda: seen == ["waiting", 7])

            assert await running.result(timeout=PATIENCE) == 1
        assert seen == ["waiting", 7]
