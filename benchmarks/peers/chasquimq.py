"""ChasquiMQ's Python binding. Its one handler is `async def`, so a `def` goes to a thread."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import uvloop
from chasquimq import Queue, RepeatPattern, Worker

from benchmarks import producer
from benchmarks.tally import mark, tick

URL = os.environ["BENCH_URL"]


async def process(job):
    if job.name == "each_second":
        return tick()
    if job.name == "plain":
        return await asyncio.to_thread(mark, job.data["index"])
    if job.name == "wait":
        await asyncio.sleep(producer.IO_SECONDS)
    return mark(job.data["index"])


class Client(producer.Client):
    def __init__(self, queue):
        self.queue = queue

    async def enqueue(self, task, arguments):
        return await self.queue.add(task, arguments)

    async def enqueue_many(self, task, batch):
        return await self.queue.add_bulk([{"name": task, "data": each} for each in batch])

    async def enqueue_at(self, task, arguments, due):
        return await self.queue.add(task, arguments, delay_ms=datetime.fromtimestamp(due, UTC))

    async def result(self, handle):
        return await handle.wait_for_result(timeout=30, poll_interval=0.02)


@asynccontextmanager
async def connect():
    async with Queue("bench", redis_url=URL) as queue:
        yield Client(queue)


async def work(slots):
    # Its stream of events is of no use here, and costs two writes a job.
    options = {"store_results": True, "events_enabled": False}
    if producer.schedules_wanted():
        options["scheduler_tick_ms"] = 10
        async with connect() as client:
            await client.queue.add("each_second", {}, repeat=RepeatPattern.cron("* * * * * *"))
    await Worker("bench", process, redis_url=URL, concurrency=slots, **options).run()


if __name__ == "__main__":
    uvloop.run(work(int(sys.argv[1])))
