"""The app that wrote release-0.2.json, and that carries on from it. Only ever add to `build`.

The fixture is of format 1 too, with the records that release 0.2 has added. It was written once, by
`python -m tests.release.stored_0_2`, and never changes.
"""

import asyncio
import json
import socket
from pathlib import Path

from pydantic import BaseModel

from dispatcher import Budget, Cadence, Dispatcher
from dispatcher.runtime import runtime_of
from dispatcher.testing import Harness
from tests.release.fixture import AWKWARD, dump
from tests.support.programs import ROOT
from tests.support.servers import RedisServer

PATH = Path(__file__).with_name("release-0.2.json")


class Approval(BaseModel):
    by: str


def build(done, world):
    """Handlers note what they do in the list `done`. The watch looks at the dict `world`."""
    app = Dispatcher(lease="3s", prices={"some-model": {"input": 2, "output": 8}})

    def quote():
        done.append("quote")
        return AWKWARD

    @app.task
    async def refund(ctx, id: str, timeout: str | None = None):
        value = await ctx.step("quote", quote)
        ctx.enqueue("note", {"text": f"asked {id}"})
        answer = await ctx.wait_for(Approval, correlation_id=id, timeout=timeout)
        return [value, answer and answer.by]

    @app.task
    async def nap(ctx, span: str):
        await ctx.sleep(span)
        return span

    @app.task
    async def fan_out(ctx):
        return await ctx.map(nap, [{"span": "1m"}, {"span": "2h"}])

    @app.task(retries=1, backoff="4h")
    async def stumble(ctx):
        def ship():
            if world["is_shipping_down"]:
                raise OSError("shipping is down")
            return "shipped"

        return [await ctx.step("quote", quote), await ctx.step("ship", ship)]

    @app.task
    async def note(ctx, text: str):
        done.append(text)
        return text

    @app.task(concurrency_key="tenant", fair=True)
    async def export(ctx, tenant: str):
        done.append(f"export {tenant}")

    @app.task(concurrency_key="account", ordered=True)
    async def book(ctx, account: str, entry: int):
        done.append(f"book {entry}")

    @app.task(budget=Budget(1, per="1h"))
    async def spend(ctx):
        ctx.record_usage(input_tokens=500_000, output_tokens=0, model="some-model")
        done.append("spend")

    @app.task
    async def look(ctx):
        return world["head"]

    @app.task
    async def think(ctx):
        done.extend(f"woken: {wake.reason}" for wake in ctx.wakes)
        world["thoughts"] = await ctx.schedule_store.aget("thoughts", 0) + 1
        await ctx.schedule_store.aset("thoughts", world["thoughts"])

    cadence = Cadence.economical(max_sleep="24h")
    app.schedule("watched", think, cadence=cadence, watch=look, watch_every="10m")
    return app


async def populate(app, clock):
    async def start(task, args=None, **options):
        return (await app.enqueue(task, args, **options)).id

    runs = {
        "asking": await start("refund", {"id": "answered"}),
        "timing out": await start("refund", {"id": "ignored", "timeout": "3h"}),
        "sleeping": await start("nap", {"span": "2h"}),
        "parent": await start("fan_out"),
        "redoing a step": await start("stumble"),
        "spent": await start("spend"),
        "first in order": await start("book", {"account": "a", "entry": 1}, delay="1h"),
        "second in order": await start("book", {"account": "a", "entry": 2}),
    }
    await clock.advance("5m")
    runs["over budget"] = await start("spend")
    await app.wake("watched", reason="a reminder", delay="90m")
    await app.queues.pause("mail", reason="the provider is down", force=True)
    await app.queues.pause(task="export")
    runs["paused"] = await start("note", {"text": "paused"}, queue="mail")
    runs["expiring"] = await start("note", {"text": "too late"}, queue="mail", expires="10m")
    for text in ("first edit", "second edit"):
        runs["debounced"] = await start("note", {"text": text}, key="doc", debounce="10m")
    for tenant in "aaab":
        runs["fair"] = await start("export", {"tenant": tenant})
        await clock.advance("1s")
    return runs


async def write():
    with RedisServer() as server, server.client(decode_responses=True) as redis:
        app = build([], {"head": "abc", "is_shipping_down": True})
        async with Harness(app, start="2026-01-01T00:00:00Z", url=server.url) as clock:
            runs = await populate(app, clock)
            keys = dump(redis, runtime_of(app).store.key(""))
            fixture = {"now": clock.now.isoformat(), "runs": runs, "keys": keys}
    text = json.dumps(fixture, indent=1)
    with PATH.open("x") as file:
        print(text.replace(f"{ROOT}/", "").replace(f"{socket.gethostname()}:", "host:"), file=file)


if __name__ == "__main__":
    asyncio.run(write())
