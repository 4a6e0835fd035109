"""arq, polling every 10 ms instead of its default 500. A `def` goes to a thread, as it advises."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import uvloop
from arq import Worker, create_pool, cron, func
from arq.connections import RedisSettings

from benchmarks import producer
from benchmarks.tally import mark, tick

SETTINGS = RedisSettings.from_dsn(os.environ["BENCH_URL"])


async def noop(ctx, index, payload=""):
    return mark(index)


async def wait(ctx, index):
    await asyncio.sleep(producer.IO_SECONDS)
    return mark(index)


async def plain(ctx, index):
    return await asyncio.to_thread(mark, index)


async def each_second(ctx):
    tick(ctx["score"] / 1000)


class Client(producer.Client):
    def __init__(self, pool):
        self.pool = pool

    async def enqueue(self, task, arguments):
        return await self.pool.enqueue_job(task, **arguments)

    async def enqueue_at(self, task, arguments, due):
        when = datetime.fromtimestamp(due, UTC)
        return await self.pool.enqueue_job(task, _defer_until=when, **arguments)

    async def result(self, handle):
        return await handle.result(poll_delay=0.02)


@asynccontextmanager
async def connect():
    async with await create_pool(SETTINGS) as pool:
        yield Client(pool)


async def work(slots):
    schedule = cron(each_second, second=set(range(60)), microsecond=0)
    await Worker(
        [func(noop), func(wait), func(plain)],
        cron_jobs=[schedule] if producer.schedules_wanted() else [],
        redis_settings=SETTINGS,
        max_jobs=slots,
        poll_delay=0.01,
    ).async_run()


if __name__ == "__main__":
    uvloop.run(work(int(sys.argv[1])))
