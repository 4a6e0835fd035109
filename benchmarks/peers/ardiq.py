"""ArdiQ with its defaults, which keep results."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager

import uvloop
from ardiq import Ardiq

from benchmarks import producer
from benchmarks.tally import mark, tick


async def noop(index, payload=""):
    return mark(index)


async def wait(index):
    await asyncio.sleep(producer.IO_SECONDS)
    return mark(index)


def plain(index):
    return mark(index)


async def each_second():
    tick()


class Client(producer.Client):
    def __init__(self, **options):
        self.app = Ardiq(os.environ["BENCH_URL"], "bench", **options)
        self.tasks = {each.__name__: self.app.task(each) for each in (noop, wait, plain)}

    async def enqueue(self, task, arguments):
        return await self.tasks[task].enqueue(**arguments)

    async def enqueue_many(self, task, batch):
        return await self.app.enqueue_many(self.tasks[task].prepare(**each) for each in batch)

    async def enqueue_at(self, task, arguments, due):
        return await self.tasks[task].options(schedule_ms=round(due * 1000)).enqueue(**arguments)

    async def result(self, handle):
        return (await handle.result(timeout=30)).value


@asynccontextmanager
async def connect():
    yield Client()


async def work(slots):
    app = Client(concurrency=slots, cron_poll_s=0.1).app
    if producer.schedules_wanted():
        app.cron(every=1)(each_second)
    await app.run()


if __name__ == "__main__":
    uvloop.run(work(int(sys.argv[1])))
