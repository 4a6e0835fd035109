"""Dispatcher's adapter: the public API, with default settings."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import Any

from benchmarks import producer
from benchmarks.tally import mark, tick
from dispatcher import Context, Dispatcher

APP = f"{__name__}:app"
app = Dispatcher()


@app.task
async def noop(ctx: Context, index: int, payload: str = "") -> int:
    return mark(index)


@app.task
async def wait(ctx: Context, index: int, seconds: float = producer.IO_SECONDS) -> int:
    await asyncio.sleep(seconds)
    return mark(index)


@app.task
def plain(ctx: Context, index: int) -> int:
    return mark(index)


@app.task
async def each_second(ctx: Context) -> None:
    assert ctx.fire_time is not None
    tick(ctx.fire_time.timestamp())


if producer.schedules_wanted():
    app.schedule("each-second", each_second, every="1s")

_TASKS: dict[str, Any] = {"noop": noop, "wait": wait, "plain": plain}


class Client(producer.Client):
    async def enqueue(self, task: str, arguments: producer.Arguments) -> Any:
        return await _TASKS[task].enqueue(**arguments)

    async def enqueue_many(self, task: str, batch: list[producer.Arguments]) -> list[Any]:
        return list(await _TASKS[task].enqueue_many(batch))

    async def enqueue_at(self, task: str, arguments: producer.Arguments, due: float) -> Any:
        when = datetime.fromtimestamp(due, UTC)
        return await _TASKS[task].options(at=when).enqueue(**arguments)

    async def result(self, handle: Any) -> object:
        return await handle.result()


@asynccontextmanager
async def connect() -> AsyncIterator[Client]:
    async with app:
        yield Client()


async def fill(
    jobs: int, task: str = "noop", extra: producer.Arguments | None = None, first: int = 0
) -> None:
    """Enqueue runs with the indexes from `first` up to `jobs`. For `Trial.call`."""
    async with connect() as client:
        for start in range(first, jobs, producer.BULK):
            indexes = range(start, min(jobs, start + producer.BULK))
            await client.enqueue_many(
                task, [{"index": index, **(extra or {})} for index in indexes]
            )
