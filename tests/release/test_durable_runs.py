"""Durable runs beside release 1."""

import pytest
from pydantic import BaseModel

from dispatcher import RunFailed
from tests.release.test_mixed_fleet import APP
from tests.support.waiting import eventually


class Approval(BaseModel):
    by: str


async def test_an_old_clients_publishes_and_cancels_end_waits(app, serving, old_client):
    @app.task
    async def ask(ctx, id: str) -> str:
        return (await ctx.wait_for(Approval, correlation_id=id, timeout=None)).by

    @app.task
    async def parent(ctx, id: str) -> str:
        return await ctx.call(ask, id)

    async def waits_are(waits):
        status = await app.status()
        return (status.waits, status.runs["waiting"]) == (waits, sum(waits.values()))

    async with serving(app):
        answered, orphaned, cancelled = [await parent.enqueue(id) for id in "abc"]
        await eventually(lambda: waits_are({"answer": 3, "children": 3}))
        children = {run.args["id"]: run.id for run in await app.runs.list(task="ask")}

        await old_client("await app.publish('Approval', {'by': 'ann'}, correlation_id='a')")
        await old_client(
            f"[await (await app.runs.get(x)).cancel() for x in {children['b'], cancelled.id}]"
        )

        assert await answered.result(30) == "ann"
        with pytest.raises(RunFailed, match="ended cancelled"):
            await orphaned.result(30)
        await eventually(lambda: waits_are({}))
        assert await (await app.runs.get(children["c"])).status() == "cancelled"


async def test_no_step_starts_while_an_old_worker_lives(app, serving, old):
    worker, ran = old("dispatcher", "worker", APP), []
    await worker.logged("worker_started")

    @app.task(retries=0)
    async def job(ctx):
        await ctx.step("pay", ran.append, 1)

    async with serving(app):
        run = await job.enqueue()
        with pytest.raises(RunFailed, match=f"worker .*:{worker.pid} runs an earlier release"):
            await run.result(30)
        assert ran == []
        worker.terminate()
        await worker.wait()
        await (await app.runs.retry(run.id)).result(30)

    assert ran == [1]
