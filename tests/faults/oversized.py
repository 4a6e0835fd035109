"""Offers input that is past each limit, in a process with little memory and processor time.

Prints how each was refused, as JSON. A limit that is checked too late ends the process instead.
"""

import asyncio
import json
import resource
import sys
from pathlib import Path
from typing import Any

import psutil
from pydantic import BaseModel

from dispatcher import Dispatcher, RunFailed

MIB = 1 << 20
HEADROOM = 1024 * MIB
CPU_SECONDS = 30

app = Dispatcher()


class Note(BaseModel):
    body: Any


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def circular():
    value = []
    value.append(value)
    return value


VALUES = {"large": lambda: "x" * (80 * MIB), "deep": lambda: nested(100_000), "circular": circular}


@app.task
async def take(ctx, value: Any = None) -> None: ...


@app.task(retries=0)
async def overdo(ctx, what: str, shape: str = "large") -> Any:
    ctx.enqueue(take)
    ctx.publish(Note(body="must not be stored"))
    match what:
        case "result":
            return VALUES[shape]()
        case "store value":
            await ctx.store.aset("key", VALUES[shape]())
        case "output":
            ctx.publish(Note(body=VALUES[shape]()))
        case "child":
            ctx.enqueue(take, VALUES[shape]())
        case "many children" | "heavy children":
            while True:
                ctx.enqueue(take, "x" * MIB if "heavy" in what else None)
        case "many outputs" | "heavy outputs":
            while True:
                ctx.publish(Note(body="x" * MIB if "heavy" in what else None))
    return None


async def in_a_run(*arguments):
    run = await overdo.enqueue(*arguments)
    await app.run_until_idle()
    await run.result(timeout=0)


async def load(folder, text):
    (folder / "tasks.yaml").write_text(text)
    app.load(folder / "tasks.yaml")


def cases(folder):
    for shape, make in VALUES.items():
        yield f"{shape} arguments", take.enqueue(make())
        yield f"{shape} arguments by name", app.enqueue("elsewhere", {"value": make()})
        yield f"{shape} artifact", app.publish(Note(body=make()))
        yield f"{shape} schedule", app.schedules.put("s", "take", args={"value": make()}, every=60)
        for what in ("result", "store value", "output", "child"):
            yield f"{shape} {what}", in_a_run(what, shape)
    for what in ("many children", "heavy children", "many outputs", "heavy outputs"):
        yield what, in_a_run(what)
    name = "x" * (10 * MIB)
    yield "long task name", app.enqueue(name)
    yield "long queue name", app.enqueue("take", queue=name)
    yield "long key", app.enqueue("take", key=name)
    yield "long schedule id", app.schedules.put(name, "take", every=60)
    yield "long tag", app.publish(Note(body=None), tags={name})
    yield "large task file", load(folder, "# " + "x" * (20 * MIB))
    yield "deep task file", load(folder, "[" * 100_000)
    aliases = [f"k{n}: &k{n} [{f'*k{n - 1}, ' * 9}]" for n in range(1, 20)]
    yield "exploding task file", load(folder, "\n".join(["k0: &k0 x", *aliases]))


async def main(folder):
    await app.status()
    room = psutil.Process().memory_info().vms + HEADROOM
    resource.setrlimit(resource.RLIMIT_AS, (room, room))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    refusals = {}
    for name, attempt in cases(folder):
        try:
            await attempt
        except (ValueError, RunFailed) as error:
            refusals[name] = str(error)
        else:
            refusals[name] = "ACCEPTED"
    print(json.dumps(refusals))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
