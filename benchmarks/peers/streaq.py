"""streaQ. Its Redis client, coredis, has a parser of its own and does not use hiredis."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import uvloop
from streaq import Worker

from benchmarks import producer
from benchmarks.tally import mark, tick

# One object is both client and worker; only the worker is given a number of slots.
slots = {"concurrency": int(sys.argv[1])} if __name__ == "__main__" else {}
worker = Worker(os.environ["BENCH_URL"], **slots)


@worker.task
async def noop(index, payload=""):
    return mark(index)


@worker.task
async def wait(index):
    await asyncio.sleep(producer.IO_SECONDS)
    return mark(index)


@worker.task
def plain(index):
    return mark(index)


if producer.schedules_wanted():

    @worker.cron("* * * * * * *")
    async def each_second():
        tick()


class Client(producer.Client):
    async def enqueue(self, task, arguments):
        return await worker.registry[task].enqueue(**arguments)

    async def enqueue_many(self, task, batch):
        tasks = [worker.registry[task].enqueue(**arguments) for arguments in batch]
        await worker.enqueue_many(tasks)
        return tasks

    async def enqueue_at(self, task, arguments, due):
        when = datetime.fromtimestamp(due, UTC)
        return await worker.registry[task].enqueue(**arguments).start(schedule=when)

    async def result(self, handle):
        return (await handle.result()).result


@asynccontextmanager
async def connect():
    async with worker:
        yield Client()


if __name__ == "__main__":
    uvloop.run(worker.run_async())
