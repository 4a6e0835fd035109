"""The app that test_kills.py runs on real processes."""

import asyncio

from pydantic import BaseModel

from dispatcher import BatchSpec, Dispatcher, JoinSpec
from tests.board.models import Reading, Seen, seen


class Left(Reading):
    pass


class Right(Reading):
    pass


class Joined(Reading):
    pass


class Tally(BaseModel):
    ns: list[int]


app = Dispatcher()


@app.agent("split").consumes(Reading).publishes(Left, Right).handler
async def split(ctx):
    await asyncio.sleep(0.002)
    n = ctx.artifacts[0].n
    # Each finds its partner in another run's output, so that the join is never empty.
    return [Left(n=n), Right(n=n ^ 511)]


@app.agent("join").consumes(Left, Right, join=JoinSpec(by="n")).publishes(Joined).handler
async def join(ctx):
    left, right = ctx.artifacts
    assert left.n == right.n
    return Joined(n=left.n)


@app.agent("batch").consumes(Joined, batch=BatchSpec(size=70, timeout=1)).publishes(Seen).handler
async def batch(ctx):
    return seen(ctx.artifacts)


tally = app.agent("tally", retries=0).schedule(every="100ms").publishes(Tally)


@tally.consumes(Joined, since="last_run").handler
async def count(ctx):
    ctx.publish(Tally(ns=seen(ctx.get_artifacts(Joined)).ns))
    await asyncio.sleep(0.05)
    if ctx.timer_iteration % 3 == 1:
        raise RuntimeError("Every third run fails, after it has published.")
