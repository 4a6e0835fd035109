"""The app under test. Each try of a step makes a `nonce` of its own, to be told from the others."""

import asyncio
import random
import secrets
from typing import Any

from pydantic import BaseModel

from chaos.history import record, true_time
from dispatcher import Context, Dispatcher, Fail

PARALLEL, BRANCHES, LEAVES = 4, 2, 3
STEPS = *(f"parallel-{n}" for n in range(PARALLEL)), "flaky", "last"
MARKS = *STEPS, "outside"

app = Dispatcher()
_OPTIONS: dict[str, Any] = {"backoff": lambda _: 0.05, "retries": 5}


class Mark(BaseModel):
    run: str
    step: str
    nonce: str = ""


class Answer(BaseModel):
    number: int


def expected(n: int) -> list[Any]:
    """The result of an undisturbed run."""
    fanned = [[n * branch + leaf for leaf in range(LEAVES)] for branch in range(BRANCHES)]
    return [[n + k for k in range(PARALLEL)], f"declined {n}", n, -n, fanned]


class _Pass:
    def __init__(self, ctx: Context) -> None:
        self._ctx, self.about = ctx, {"run": ctx.run_id, "rank": (ctx.attempt, true_time())}
        record("pass", **self.about)

    async def work(self, name: str, value: int) -> tuple[int, str]:
        nonce = secrets.token_hex(4)
        record("ran", step=name, nonce=nonce, **self.about)
        await asyncio.sleep(random.uniform(0, 0.1))
        if name == "declined":
            raise Fail(f"declined {value}")
        if name == "flaky" and self._ctx.attempt == 1:
            raise ConnectionError
        if name in MARKS:
            self._ctx.publish(Mark(run=self._ctx.run_id, step=name, nonce=nonce))
        return value, nonce

    async def step(self, name: str, value: int = 0) -> int:
        try:
            value, nonce = await self._ctx.step(name, self.work, name, value)
        except Fail:
            record("got", step=name, nonce="", **self.about)
            raise
        record("got", step=name, nonce=nonce, **self.about)
        return value


@app.task(**_OPTIONS)
async def order(ctx: Context, n: int) -> list[Any]:
    this, declined = _Pass(ctx), None
    values = await asyncio.gather(*(this.step(f"parallel-{k}", n + k) for k in range(PARALLEL)))
    try:
        await this.step("declined", n)
    except Fail as error:
        declined = str(error)
    await this.step("flaky")
    ctx.publish(Mark(run=ctx.run_id, step="outside"))
    record("enqueued", child=ctx.enqueue(reply, n), **this.about)
    await ctx.sleep(0.02)
    # The first answer comes from that child, and the second from outside. Both race their waits.
    first = await ctx.wait_for(Answer, correlation_id=f"child-{n}", timeout=None)
    second = await ctx.wait_for(Answer, correlation_id=f"outside-{n}", timeout=None)
    fanned = await ctx.map(branch, [{"base": n * k} for k in range(BRANCHES)])
    await this.step("last")
    return [list(values), declined, first.number, second.number, fanned]


@app.task(**_OPTIONS)
async def reply(ctx: Context, n: int) -> None:
    record("child", name=f"reply to {n}", run=ctx.run_id)
    await asyncio.sleep(random.uniform(0, 0.05))
    ctx.publish(Answer(number=n), correlation_id=f"child-{n}")


@app.task(**_OPTIONS)
def branch(ctx: Context, base: int) -> list[int]:
    return ctx.blocking.map(leaf, [{"value": base + k, "of": ctx.run_id} for k in range(LEAVES)])


@app.task(**_OPTIONS)
async def leaf(ctx: Context, value: int, of: str) -> int:
    record("child", name=f"leaf {value} of {of}", run=ctx.run_id)
    return await _Pass(ctx).step("leaf", value)


@app.agent("witness").consumes(Mark).handler
async def witness(ctx: Context) -> None:
    for each in ctx.envelopes:
        record("marked", artifact=each.id, **each.payload.model_dump())
