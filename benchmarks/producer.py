"""The enqueuing side of a comparison. It runs in each system's own environment.

An adapter is a module with the tasks `noop`, `wait` (10 ms of I/O) and `plain` (a `def`), each of
which takes `index` and an optional `payload` and returns `mark(index)`, and with `connect()`, an
async context manager that gives a `Client`. peers/bullmq/producer.js is this file for Node.
"""

import asyncio
import gc
import importlib
import os
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

from benchmarks.tally import BenchmarkFailed

IO_SECONDS = 0.01
WARM_UP = 20
BULK = 1000
CALLERS = 64
_RESULTS_READ = 10

Arguments = dict[str, Any]


class Client(ABC):
    @abstractmethod
    async def enqueue(self, task: str, arguments: Arguments) -> Any:
        """Return, once Redis has the job, a handle that `result` takes."""

    @abstractmethod
    async def enqueue_at(self, task: str, arguments: Arguments, due: float) -> Any: ...

    @abstractmethod
    async def result(self, handle: Any) -> object:
        """Wait for the job's stored return value."""

    async def enqueue_many(self, task: str, batch: list[Arguments]) -> list[Any]:
        """For a system with no bulk call: single enqueues, 50 in flight."""
        handles: list[Any] = []
        for start in range(0, len(batch), 50):
            calls = (self.enqueue(task, arguments) for arguments in batch[start : start + 50])
            handles += await asyncio.gather(*calls)
        return handles


async def poll(ready: Callable[[], Awaitable[bool]]) -> None:
    """For adapters whose client cannot wait for a result."""
    while True:
        if await ready():
            return
        await asyncio.sleep(0.02)


def schedules_wanted() -> bool:
    """Whether an adapter should declare its schedule that calls `tick` every second."""
    return "BENCH_SCHEDULES" in os.environ


def _connect(adapter: str) -> AbstractAsyncContextManager[Client]:
    connection: AbstractAsyncContextManager[Client] = importlib.import_module(adapter).connect()
    return connection


async def _require_results(client: Client, handles: list[Any]) -> None:
    """Read results back, from the last job to the first, to show that they really are kept."""
    for index in range(len(handles) - 1, -1, -max(1, len(handles) // _RESULTS_READ)):
        stored = await asyncio.wait_for(client.result(handles[index]), 30)
        if stored != index:
            raise BenchmarkFailed(f"job {index} has the stored result {stored!r}")


async def fill(
    adapter: str, task: str, jobs: int, singles: int, together: int, payload_bytes: int
) -> AsyncIterator[float | None]:
    """Steps: warm up; enqueue in bulk; `singles` one by one; `together` from 64 callers; check.

    The middle three give the seconds that they took.
    """
    extra = {"payload": os.urandom(payload_bytes // 2).hex()} if payload_bytes else {}
    work: list[Arguments] = [{"index": index, **extra} for index in range(jobs)]
    handles: list[Any] = [None] * jobs
    bulk_end = jobs - singles - together

    async def enqueue_each(indexes: range) -> None:
        for index in indexes:
            handles[index] = await client.enqueue(task, work[index])

    async def enqueue_in_bulk() -> None:
        for start in range(WARM_UP, bulk_end, BULK):
            batch = slice(start, min(bulk_end, start + BULK))
            handles[batch] = await client.enqueue_many(task, work[batch])

    async def timed(*callers: Awaitable[None]) -> float:
        # Or the collector would walk all the handles so far, on the time of these enqueues.
        gc.freeze()
        began = time.perf_counter()
        await asyncio.gather(*callers)
        return time.perf_counter() - began

    async with _connect(adapter) as client:
        await enqueue_each(range(WARM_UP))
        yield None
        yield await timed(enqueue_in_bulk())
        yield await timed(enqueue_each(range(bulk_end, bulk_end + singles)))
        shared = range(jobs - together, jobs)
        yield await timed(*(enqueue_each(shared[n::CALLERS]) for n in range(CALLERS)))
        await _require_results(client, handles)
        yield None


async def trickle(adapter: str, prompt: int, delayed: int, gap: float) -> AsyncIterator[object]:
    """Steps: warm up; enqueue a job every `gap`; enqueue jobs due `gap` apart; check results.

    The middle two give the time from which each job's delay counts.
    """
    async with _connect(adapter) as client:
        handles = [await client.enqueue("noop", {"index": index}) for index in range(WARM_UP)]
        yield None
        sent, began = [], time.time()
        for number in range(prompt):
            await asyncio.sleep(began + number * gap - time.time())
            sent.append(time.time())
            handles.append(await client.enqueue("noop", {"index": len(handles)}))
        yield sent
        # Whole milliseconds, since most systems keep no finer time. The step is a little off
        # `gap`, so that due times fall on every phase of a polling loop.
        first = time.time() + 0.5
        due = [round(first + number * gap * 1.03, 3) for number in range(delayed)]
        for moment in due:
            handles.append(await client.enqueue_at("noop", {"index": len(handles)}, moment))
        yield due
        await _require_results(client, handles)
        yield None
