"""The app under test. Each attempt records when Redis gave it out, which no frozen worker blurs."""

import asyncio
import random

from chaos.history import record
from dispatcher import Context, Dispatcher

PAUSED_QUEUE = "mail"
EXPIRES_MS = 300

app = Dispatcher()


def _record_start(ctx: Context, task: str, **fields: object) -> None:
    claimed_at = int(ctx._attempt.claim.token.rpartition(":")[2])
    record("start", task=task, run=ctx.run_id, attempt=ctx.attempt, claimed_at=claimed_at, **fields)


@app.task(concurrency_key="account", ordered=True, backoff=lambda _: 0.05, retries=50)
async def book(ctx: Context, account: int, n: int) -> None:
    _record_start(ctx, "book")
    await asyncio.sleep(random.uniform(0, 0.05))
    if n % 5 == 0 and ctx.attempt == 1:
        raise ConnectionError
    if n % 7 == 0:
        await ctx.sleep(0.02)


@app.task
async def reindex(ctx: Context, revision: int) -> int:
    _record_start(ctx, "reindex")
    await asyncio.sleep(random.uniform(0, 0.3))
    return revision


@app.task(queue=PAUSED_QUEUE)
async def mail(ctx: Context) -> None:
    _record_start(ctx, "mail")


@app.task(queue=PAUSED_QUEUE, expires=EXPIRES_MS / 1000)
async def ping(ctx: Context) -> None:
    _record_start(ctx, "ping")


@app.task(concurrency_key="tenant", fair=True, priority=-1)
async def export(ctx: Context, tenant: str) -> None:
    _record_start(ctx, "export", tenant=tenant)
    await asyncio.sleep(random.uniform(0.5, 1.5))
