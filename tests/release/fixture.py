"""Writes and loads a whole namespace as JSON.

`python -m tests.release.fixture` writes the fixture of the current format. Run it once, for a new
format version: the fixture of a released format never changes.
"""

import asyncio
import json
import socket
from pathlib import Path

from dispatcher.store.keys import prefix
from dispatcher.store.scripts import FORMAT_VERSION
from dispatcher.testing import Harness
from tests.release.stored_app import Order, build
from tests.support.programs import ROOT
from tests.support.servers import RedisServer

AWKWARD = [130775545883395173, 2**64, [], {}, "🦊\0"]


def path_of(version):
    return Path(__file__).with_name(f"format-{version}.json")


def load(redis, namespace, keys):
    for name, (kind, value) in keys.items():
        key = prefix(namespace) + name
        match kind:
            case "string":
                redis.set(key, value)
            case "hash":
                redis.hset(key, mapping=value)
            case "list":
                redis.rpush(key, *value)
            case "set":
                redis.sadd(key, *value)
            case "zset":
                redis.zadd(key, dict(value))
            case "stream":
                for id, fields in value:
                    redis.xadd(key, fields, id=id)


def dump(redis, start):
    readers = {
        "string": redis.get,
        "hash": redis.hgetall,
        "list": lambda key: redis.lrange(key, 0, -1),
        "set": lambda key: sorted(redis.smembers(key)),
        "zset": lambda key: redis.zrange(key, 0, -1, withscores=True, score_cast_func=str),
        "stream": redis.xrange,
    }
    keys = {
        key.removeprefix(start): (kind := redis.type(key), readers[kind](key))
        for key in sorted(redis.keys(f"{start}*"))
    }
    # Undo what only the harness does: its clock, and leases that never lapse.
    now = keys["leader"][1]["expires_at"] = keys["meta"][1].pop("clock")
    for name in keys:
        if name.startswith("board_router:"):
            keys[name][1]["lent_until"] = now
    return {name: value for name, value in keys.items() if not name.startswith("receipt:")}


async def populate(app, clock):
    async def start(task, args=None, **options):
        return (await app.enqueue(task, args, **options)).id

    await app.schedules.put("run-time", "echo", {"value": AWKWARD}, every="10m")
    await app.schedules.put("paused", "tick", interval="1m")
    await app.schedules.pause("paused")
    await app.publish(Order(order_id=1), tags={"first"}, key="order-1")
    runs = {
        "succeeded": await start("echo", {"value": AWKWARD}),
        "failed": await start("flaky", {"fatal": True}),
        "retrying": await start("flaky"),
        "running": await start("slow", {"user": "ada"}),
        "held back": await start("slow", {"user": "ada"}),
        "running once": await start("charge"),
        "cursor": await start("poll", {"head": "abc"}),
        "delayed": await start("echo", {"value": "later"}, delay="1d", key="later", priority=3),
        "cancelled": await start("echo", delay="1d"),
    }
    await (await app.runs.get(runs["cancelled"])).cancel()
    await clock.advance("25m")
    await app.publish(Order(order_id=2))
    await clock.advance("1s")
    await app.wake("paused", reason="while paused")
    runs["waiting"] = await start("echo", {"value": AWKWARD}, queue="other")
    return runs


async def write():
    with RedisServer() as server, server.client(decode_responses=True) as redis:
        app = build(server.url, "unused", hold=lambda: clock.sleep("1d"))
        async with Harness(app, start="2026-01-01T00:00:00Z", url=server.url) as clock:
            runs = await populate(app, clock)
            fixture = {"runs": runs, "keys": dump(redis, app._runtime.store.key(""))}
    text = json.dumps(fixture, indent=1)
    with path_of(FORMAT_VERSION).open("x") as file:
        print(text.replace(f"{ROOT}/", "").replace(f"{socket.gethostname()}:", "host:"), file=file)


if __name__ == "__main__":
    asyncio.run(write())
