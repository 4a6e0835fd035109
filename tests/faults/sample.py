"""The app that these tests run in real processes. It journals to a file, outside Redis."""

import asyncio
import json
import os
import signal
import time

from pydantic import BaseModel

from chaos.history import record
from dispatcher import Dispatcher, LeaseLost

APP = f"{__name__}:app"

app = Dispatcher()


class Receipt(BaseModel):
    attempt: int


def started(ctx, task, **fields):
    slot = ctx.fire_time and round(ctx.fire_time.timestamp() * 1000)
    fields |= {"schedule": ctx.schedule_id, "slot": slot, "pid": os.getpid()}
    record("start", task=task, run=ctx.run_id, attempt=ctx.attempt, **fields)


async def opened(gate):
    while gate and not os.path.exists(gate):  # noqa: ASYNC110, ASYNC240
        await asyncio.sleep(0.02)


@app.task
async def work(ctx, gate: str = "", seconds: float = 0, version: str = "") -> int:
    """Ends once the file `gate` exists."""
    started(ctx, "work", version=version)
    await asyncio.sleep(seconds)
    await opened(gate)
    return ctx.attempt


@app.task
async def parent(ctx, gate: str = "") -> int:
    started(ctx, "parent")
    ctx.enqueue(child, ctx.run_id, ctx.attempt)
    await opened(gate)
    return ctx.attempt


@app.task
async def child(ctx, of: str, attempt: int) -> None:
    started(ctx, "child", of=of, of_attempt=attempt)


@app.task
async def stubborn(ctx) -> int:
    """Its first attempt waits to be cancelled, and then tries every way to have an effect."""
    started(ctx, "stubborn")
    if ctx.attempt == 1:
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            record("cancelled")
    ctx.enqueue(child, ctx.run_id, ctx.attempt)
    ctx.publish(Receipt(attempt=ctx.attempt))
    try:
        await ctx.store.aset("attempt", ctx.attempt)
    except LeaseLost:
        record("fenced")
    return ctx.attempt


@app.task
async def sleepwalker(ctx) -> int:
    """Its first attempt freezes its process, and ends at the thaw, unaware of what it missed."""
    started(ctx, "sleepwalker")
    ctx.enqueue(child, ctx.run_id, ctx.attempt)
    ctx.publish(Receipt(attempt=ctx.attempt))
    ctx.schedule_followup(delay_seconds=1000 * ctx.attempt, reason=f"attempt {ctx.attempt}")
    if ctx.attempt == 1:
        os.kill(os.getpid(), signal.SIGSTOP)
    try:
        ctx.store.set("attempt", ctx.attempt)
    except LeaseLost:
        record("fenced")
    return ctx.attempt


@app.task
async def block_loop(ctx, seconds: float) -> int:
    started(ctx, "block_loop")
    time.sleep(seconds)  # noqa: ASYNC251
    return ctx.attempt


@app.task(timeout="1s", backoff=0)
async def freeze_past_timeout(ctx, gate: str) -> int:
    started(ctx, "freeze_past_timeout")
    if ctx.attempt == 1:
        os.kill(os.getpid(), signal.SIGSTOP)
        await opened(gate)
    return ctx.attempt


@app.task
async def poison(ctx) -> None:
    started(ctx, "poison")
    os.kill(os.getpid(), signal.SIGKILL)


@app.task(delivery="at-most-once")
async def fragile(ctx, gate: str = "") -> None:
    started(ctx, "fragile")
    await opened(gate)


for id, options in json.loads(os.environ.get("SAMPLE_SCHEDULES", "{}")).items():
    app.schedule(id, options.pop("task", "work"), **options)
