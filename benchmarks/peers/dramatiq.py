"""Dramatiq with its Redis result backend. Its actors are plain functions in every workload."""

import os
import time
from contextlib import asynccontextmanager

import dramatiq
from dramatiq.brokers.redis import RedisBroker
from dramatiq.results import Results
from dramatiq.results.backends import RedisBackend

from benchmarks import producer
from benchmarks.tally import mark

URL = os.environ["BENCH_URL"]
broker = RedisBroker(url=URL)
broker.add_middleware(Results(backend=RedisBackend(url=URL), store_results=True))
dramatiq.set_broker(broker)


@dramatiq.actor
def noop(index, payload=""):
    return mark(index)


@dramatiq.actor
def wait(index):
    time.sleep(producer.IO_SECONDS)
    return mark(index)


@dramatiq.actor
def plain(index):
    return mark(index)


class Client(producer.Client):
    async def enqueue(self, task, arguments):
        return broker.get_actor(task).send(**arguments)

    async def enqueue_many(self, task, batch):
        return [await self.enqueue(task, arguments) for arguments in batch]

    async def enqueue_at(self, task, arguments, due):
        delay = round((due - time.time()) * 1000)
        return broker.get_actor(task).send_with_options(kwargs=arguments, delay=delay)

    async def result(self, handle):
        return handle.get_result(block=True, timeout=30_000)


@asynccontextmanager
async def connect():
    yield Client()
