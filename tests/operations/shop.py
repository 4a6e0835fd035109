"""An app for real processes. With SHOP_IS_BUSY it does a little of everything, all the time."""

import asyncio
import os

from pydantic import BaseModel

from dispatcher import Cadence, Context, Dispatcher

app = Dispatcher()


class Order(BaseModel):
    number: int


@app.task
async def pack(ctx: Context) -> int:
    return os.getpid()


@app.task(queue="post")
async def ship(ctx: Context) -> None:
    pass


@app.task(delivery="at-most-once")
async def hold(ctx: Context) -> None:
    await asyncio.Event().wait()


@app.task(retries=0)
async def drop(ctx: Context) -> None:
    raise RuntimeError("it broke")


@app.task(budget="1000000000 tokens/1h")
async def think(ctx: Context) -> None:
    ctx.record_usage(input_tokens=10, cache_read_tokens=90, output_tokens=5, model="small")
    ctx.publish(Order(number=1))
    ctx.schedule_followup(0.2, "more orders")


@app.agent("clerk").consumes(Order).handler
async def clerk(ctx: Context) -> None:
    pass


app.schedule("yearly", pack, cron="0 0 1 1 *")
if os.environ.get("SHOP_IS_BUSY"):
    app.schedule("packing", pack, every="0.2s")
    app.schedule("dropping", drop, every="0.2s")
    app.schedule("thinking", think, cadence=Cadence())
