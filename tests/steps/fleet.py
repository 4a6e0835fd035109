"""Durable handlers for real workers. Each step notes that it ran in a file, outside Redis."""

import os
import signal
import time
from pathlib import Path

from pydantic import BaseModel

from dispatcher import Dispatcher

APP = f"{__name__}:app"
app = Dispatcher()


class Approval(BaseModel):
    by: str


def note(log: str, what: str) -> str:
    with open(log, "a") as file:
        print(what, file=file)
    return what


def crash_once(log: str) -> None:
    if "crash" not in Path(log).read_text():
        note(log, "crash")
        os.kill(os.getpid(), signal.SIGKILL)


@app.task
async def double(ctx, n: int) -> int:
    return 2 * n


@app.task(executor="process", backoff=lambda _: 0)
def plain(ctx, log: str):
    ctx.blocking.step("first", note, log, "first")
    ctx.publish(Approval(by="itself"), correlation_id="q")
    ctx.blocking.step("crash", crash_once, log)
    answer = ctx.blocking.wait_for(Approval, correlation_id="q", timeout=None)
    return answer.by, ctx.blocking.map(double, [{"n": 1}, {"n": 2}])


@app.task(executor="process", backoff=lambda _: 0)
async def asynchronous(ctx, log: str):
    await ctx.step("first", note, log, "first")
    ctx.publish(Approval(by="itself"), correlation_id="q")
    await ctx.step("crash", crash_once, log)
    answer = await ctx.wait_for(Approval, correlation_id="q", timeout=None)
    return answer.by, await ctx.map(double, [{"n": 1}, {"n": 2}])


@app.task
def slow(ctx, log: str):
    def work(n: int) -> None:
        note(log, f"step {n}")
        while n == 2 and not ctx.cancelled and "go" not in Path(log).read_text():
            time.sleep(0.01)

    for n in range(4):
        ctx.blocking.step("work", work, n)
