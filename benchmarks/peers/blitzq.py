"""BlitzQ in its reliable mode, the one that acknowledges, checking for due jobs every 10 ms."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import uvloop
from blitzq import Every, Queue, Worker
from blitzq.scheduler import Scheduler

from benchmarks import producer
from benchmarks.tally import mark, tick

POLL = 0.01
queue = Queue("bench", redis_url=os.environ["BENCH_URL"], mode="reliable", store_results=True)


@queue.task(name="noop")
async def noop(index, payload=""):
    return mark(index)


@queue.task(name="wait")
async def wait(index):
    await asyncio.sleep(producer.IO_SECONDS)
    return mark(index)


@queue.task(name="plain")
def plain(index):
    return mark(index)


async def each_second():
    tick()


class Client(producer.Client):
    async def enqueue(self, task, arguments):
        return await queue.tasks[task].enqueue(**arguments)

    async def enqueue_many(self, task, batch):
        return await queue.tasks[task].enqueue_many(tuple(each.values()) for each in batch)

    async def enqueue_at(self, task, arguments, due):
        when = datetime.fromtimestamp(due, UTC)
        return await queue.tasks[task].options(eta=when).enqueue(**arguments)

    async def result(self, handle):
        return await queue.get_result(handle.id, timeout=30)


@asynccontextmanager
async def connect():
    async with queue:
        yield Client()


async def work(slots):
    duties = []
    if producer.schedules_wanted():
        queue.periodic(Every(1), name="each_second")(each_second)
        duties.append(Scheduler(queue, promote=False, poll_interval=POLL))
    duties.append(Worker(queue, concurrency=slots, schedule_poll_interval=POLL))
    await asyncio.gather(*(duty.run() for duty in duties))


if __name__ == "__main__":
    uvloop.run(work(int(sys.argv[1])))
