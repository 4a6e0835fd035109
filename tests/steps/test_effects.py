"""What durable runs publish and enqueue, and the inputs that their replays see."""

import asyncio
import contextlib
import threading

import pytest
from pydantic import BaseModel

from dispatcher import Conflict, Fail, RunFailed


class Note(BaseModel):
    text: str


class Digest(BaseModel):
    pass


async def notes(app):
    return [each.text for each in await app.get_artifacts(Note)]


async def test_effects_commit_once_with_the_next_step_or_wait_and_keep_their_ids(app, virtual):
    ids, children = [], []

    @app.task
    async def child(ctx, name: str):
        children.append((name, ctx.run_id))

    @app.task(retries=0)
    async def job(ctx):
        async def inside(name):
            ctx.publish(Note(text=name))
            if name == "failing":
                raise OSError

        ctx.publish(Note(text="first"))
        ids.append(ctx.enqueue(child, "first"))
        await ctx.step("inside", inside, "inside")
        with contextlib.suppress(OSError):
            await ctx.step("inside", inside, "failing")
        ctx.publish(Note(text="second"))
        ids.append(ctx.enqueue(child, "second"))
        await ctx.sleep("1h")
        ctx.publish(Note(text="last"))
        if ctx.attempt == 1:
            raise Fail("not yet")

    async with virtual(app) as clock:
        run = await job.enqueue()
        await clock.advance("2h")
        assert (await run.status(), await notes(app)) == ("failed", ["first", "inside", "second"])
        await app.runs.retry(run.id)
        await clock.advance()
        assert await notes(app) == ["first", "inside", "second", "last"]

    assert ids == ids[:2] * 3
    assert children == [("first", ids[0]), ("second", ids[1])]


async def test_an_effect_is_its_steps_even_from_a_thread_or_else_is_refused(app, virtual):
    @app.task(retries=0)
    async def job(ctx, bare: bool):
        def publish():
            with contextlib.suppress(Fail):
                ctx.publish(Note(text="from a thread"))

        async def work():
            if not bare:
                return await asyncio.to_thread(publish)
            (thread := threading.Thread(target=publish)).start()
            return thread.join()

        await ctx.step("work", work)
        await ctx.sleep(1)
        ctx.publish(Note(text="outside"))

    async with virtual(app) as clock:
        good, bad = await job.enqueue(False), await job.enqueue(True)
        await clock.advance(1)
        await good.result()
        with pytest.raises(RunFailed, match=r"asyncio\.to_thread"):
            await bad.result()
        assert await notes(app) == ["from a thread", "outside"]


async def test_a_replay_sees_the_board_as_the_first_pass_did(app, virtual):
    seen = []

    @app.task
    async def job(ctx):
        seen.append([note.text for note in await ctx.aget_artifacts(Note, since="10m")])
        await ctx.sleep("1h")

    async with virtual(app) as clock:
        await app.publish(Note(text="before"))
        await job.enqueue()
        await clock.advance("1m")
        await app.publish(Note(text="meanwhile"))
        await clock.advance("1h")

    assert seen == [["before"], ["before"]]


async def test_an_agents_range_is_fixed_and_moves_only_with_success(app, virtual):
    seen, runs = [], []

    agent = app.agent("digest").schedule(every="1h").consumes(Note, since="last_run")

    @agent.publishes(Digest).handler
    async def digest(ctx):
        texts = [note.text for note in ctx.get_artifacts(Note)]
        await ctx.sleep("90m")
        seen.append(texts)
        runs.append(ctx.run_id)
        if len(runs) == 1:
            raise Fail("once")

    async with virtual(app) as clock:
        await app.publish(Note(text="a"))
        await clock.advance("61m")
        await app.publish(Note(text="b"))
        while len(runs) < 3:
            await clock.advance("10m")
        assert seen == [["a"], ["a", "b"], []]
        with pytest.raises(Conflict, match="a later run has read on in Note"):
            await app.runs.retry(runs[0])


async def test_a_schedules_run_is_in_flight_while_it_waits(app, virtual):
    passes = []

    @app.task
    async def nightly(ctx):
        passes.append((clock.now.hour, ctx.fire_time.hour))
        await ctx.sleep("150m")

    async with virtual(app) as clock:
        await app.schedules.put("hourly", "nightly", cron="15 * * * *")
        await clock.advance("4h")

    assert passes == [(0, 0), (2, 0), (3, 3)]


async def test_a_follow_up_commits_only_with_success(app, virtual):
    starts = []

    @app.task
    async def job(ctx):
        if ctx.run_id not in dict(starts):
            starts.append((ctx.run_id, clock.now.hour))
        if len(starts) == 1:
            ctx.schedule_followup("1h", "again")
        await ctx.sleep("2h")

    async with virtual(app) as clock:
        await job.enqueue()
        await clock.advance("1d")

    assert [hour for _, hour in starts] == [0, 3]
