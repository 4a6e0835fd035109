"""BullMQ's Python client. Its one processor is `async def`, so a `def` goes to a thread."""

import asyncio
import os
import sys
import time
from contextlib import asynccontextmanager

import uvloop
from bullmq import Job, Queue, Worker
from redis.asyncio import Redis

from benchmarks import producer
from benchmarks.tally import mark, tick

OPTIONS = {"connection": os.environ["BENCH_URL"]}


async def process(job, token):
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
        return await self.queue.addBulk([{"name": task, "data": each} for each in batch])

    async def enqueue_at(self, task, arguments, due):
        now = round(time.time() * 1000)
        timing = {"timestamp": now, "delay": round(due * 1000) - now}
        return await self.queue.add(task, arguments, timing)

    async def result(self, handle):
        await producer.poll(handle.isCompleted)
        return (await Job.fromId(self.queue, handle.id)).returnvalue


@asynccontextmanager
async def connect():
    queue = Queue("bench", OPTIONS)
    yield Client(queue)
    await queue.close()


async def work(slots):
    if producer.schedules_wanted():
        async with connect() as client:
            await client.queue.upsertJobScheduler("each_second", {"pattern": "* * * * * *"})
    # Given a URL, a worker sends everything down one connection, a call at a time.
    pooled = Redis.from_url(OPTIONS["connection"], decode_responses=True)
    options = {"connection": pooled, "concurrency": slots, "autorun": False}
    worker = Worker("bench", process, options)
    # Until it knows the server's version, it rounds each wait for a delayed job up to a second.
    await worker.blockingRedisConnection.getRedisVersion()
    await worker.run()


if __name__ == "__main__":
    uvloop.run(work(int(sys.argv[1])))
