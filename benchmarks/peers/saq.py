"""SAQ on Redis."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager

import uvloop
from saq import CronJob, Queue, Status, Worker

from benchmarks import producer
from benchmarks.tally import mark, tick

# With its default of one attempt, the job of a dead worker is aborted.
ATTEMPTS = 4
queue = Queue.from_url(os.environ["BENCH_URL"], max_concurrent_ops=64)


async def noop(ctx, *, index, payload=""):
    return mark(index)


async def wait(ctx, *, index):
    await asyncio.sleep(producer.IO_SECONDS)
    return mark(index)


def plain(ctx, *, index):
    return mark(index)


async def each_second(ctx):
    tick(ctx["job"].scheduled)


class Client(producer.Client):
    async def enqueue(self, task, arguments):
        return await queue.enqueue(task, retries=ATTEMPTS, **arguments)

    async def enqueue_at(self, task, arguments, due):
        return await queue.enqueue(task, retries=ATTEMPTS, scheduled=due, **arguments)

    async def result(self, handle):
        async def stored():
            await handle.refresh()
            return handle.status == Status.COMPLETE

        await producer.poll(stored)
        return handle.result


@asynccontextmanager
async def connect():
    await queue.connect()
    yield Client()
    await queue.disconnect()


async def work(slots):
    schedules = [CronJob(each_second, "* * * * * *")] if producer.schedules_wanted() else []
    await queue.connect()
    # A worker sweeps as it starts, and then repeats any job that it is just taking. Sweeping first
    # puts the next sweep a minute away.
    await queue.sweep()
    await Worker(queue, [noop, wait, plain], concurrency=slots, cron_jobs=schedules).start()


if __name__ == "__main__":
    uvloop.run(work(int(sys.argv[1])))
