"""Docket, checking every 10 ms instead of its default 250. It takes only `async def` tasks."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import uvloop
from docket import Cron, Docket, Worker

from benchmarks import producer
from benchmarks.tally import mark, tick

EACH_SECOND = Cron("* * * * * *")
POLL = timedelta(milliseconds=10)


async def noop(index, payload=""):
    return mark(index)


async def wait(index):
    await asyncio.sleep(producer.IO_SECONDS)
    return mark(index)


async def plain(index):
    return await asyncio.to_thread(mark, index)


async def each_second(cron=EACH_SECOND):
    tick()


class Client(producer.Client):
    def __init__(self, docket):
        self.docket = docket

    async def enqueue(self, task, arguments):
        return await self.docket.add(task)(**arguments)

    async def enqueue_many(self, task, batch):
        return await self.docket.add_many(self.docket.call(task)(**each) for each in batch)

    async def enqueue_at(self, task, arguments, due):
        return await self.docket.add(task, when=datetime.fromtimestamp(due, UTC))(**arguments)

    async def result(self, handle):
        return await handle.get_result()


@asynccontextmanager
async def connect():
    async with Docket(url=os.environ["BENCH_URL"]) as docket:
        for task in noop, wait, plain:
            docket.register(task)
        yield Client(docket)


async def work(slots):
    async with connect() as client:
        if producer.schedules_wanted():
            client.docket.register(each_second)
        polling = {"minimum_check_interval": POLL, "scheduling_resolution": POLL}
        async with Worker(client.docket, concurrency=slots, **polling) as worker:
            await worker.run_forever()


if __name__ == "__main__":
    uvloop.run(work(int(sys.argv[1])))
