"""Celery, acknowledging late, with the large prefetch that it advises for short tasks.

It runs on the prefork pool, a process a slot, which drains faster than its thread or gevent pools.
"""

import os
import time
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from celery import Celery

from benchmarks import producer
from benchmarks.tally import mark

URL = os.environ["BENCH_URL"]
app = Celery("bench", broker=URL, backend=URL)
app.conf.update(task_acks_late=True, worker_prefetch_multiplier=64, worker_disable_rate_limits=True)


@app.task(name="noop")
def noop(index, payload=""):
    return mark(index)


@app.task(name="wait")
def wait(index):
    time.sleep(producer.IO_SECONDS)
    return mark(index)


@app.task(name="plain")
def plain(index):
    return mark(index)


class Client(producer.Client):
    async def enqueue(self, task, arguments):
        return app.tasks[task].delay(**arguments).id

    async def enqueue_many(self, task, batch):
        return [await self.enqueue(task, arguments) for arguments in batch]

    async def enqueue_at(self, task, arguments, due):
        when = datetime.fromtimestamp(due, UTC)
        return app.tasks[task].apply_async(kwargs=arguments, eta=when).id

    async def result(self, handle):
        return app.AsyncResult(handle).get(timeout=30)


@asynccontextmanager
async def connect():
    yield Client()
