"""An app whose handlers pay a loopback provider, for tests with real workers."""

import asyncio
import os
import time

import httpx

from dispatcher import Budget, Context, Dispatcher

app = Dispatcher(prices={"m": {"input": 1000, "output": 0}}, lease="1s")
PROVIDER = os.environ["PROVIDER"]


async def ask(ctx: Context) -> None:
    async with httpx.AsyncClient(trust_env=False, verify=False) as http:
        ctx.record_usage((await http.get(PROVIDER, timeout=None)).json(), model="m")


@app.task
async def chat(ctx: Context) -> None:
    for _ in range(20):
        await ask(ctx)


@app.task
async def seize_the_loop(ctx: Context) -> None:
    await ask(ctx)
    time.sleep(60)  # noqa: ASYNC251


@app.task(executor="process")
async def in_a_child(ctx: Context) -> None:
    await ask(ctx)
    await asyncio.sleep(60)


@app.task
async def part(ctx: Context) -> None:
    await ask(ctx)


@app.task(budget=Budget(30, per="1d"))
async def fan_out(ctx: Context) -> None:
    for _ in range(200):
        ctx.enqueue(part)
