"""taskiq on its stream broker, the one that acknowledges, with the orjson serializer."""

import asyncio
import os
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from taskiq import TaskiqScheduler
from taskiq.schedule_sources import LabelScheduleSource
from taskiq.serializers import ORJSONSerializer
from taskiq_redis import ListRedisScheduleSource, RedisAsyncResultBackend, RedisStreamBroker

from benchmarks import producer
from benchmarks.tally import mark, tick

URL = os.environ["BENCH_URL"]
broker = (
    RedisStreamBroker(URL)
    .with_serializer(ORJSONSerializer())
    .with_result_backend(RedisAsyncResultBackend(URL, result_ex_time=3600))
)
delayed = ListRedisScheduleSource(URL)
scheduler = TaskiqScheduler(broker, [delayed, LabelScheduleSource(broker)])


@broker.task("noop")
async def noop(index: int, payload: str = "") -> int:
    return mark(index)


@broker.task("wait")
async def wait(index: int) -> int:
    await asyncio.sleep(producer.IO_SECONDS)
    return mark(index)


@broker.task("plain")
def plain(index: int) -> int:
    return mark(index)


@broker.task("each_second", schedule=[{"interval": 1}])
async def each_second() -> None:
    tick()


class Client(producer.Client):
    async def enqueue(self, task, arguments):
        return (await broker.find_task(task).kiq(**arguments)).task_id

    async def enqueue_at(self, task, arguments, due):
        task_id = broker.id_generator()
        kicker = broker.find_task(task).kicker().with_task_id(task_id)
        await kicker.schedule_by_time(delayed, datetime.fromtimestamp(due, UTC), **arguments)
        return task_id

    async def result(self, handle):
        async def stored():
            return await broker.result_backend.is_result_ready(handle)

        await producer.poll(stored)
        return (await broker.result_backend.get_result(handle)).return_value


@asynccontextmanager
async def connect():
    await broker.startup()
    yield Client()
    await broker.shutdown()
