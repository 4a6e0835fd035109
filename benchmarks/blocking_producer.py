"""Enqueues from threads with no event loop, as views do, in each system's own environment."""

import asyncio
import importlib
import operator
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.producer import WARM_UP


async def send(adapter: str, call: str, jobs: int, shares: list[int]) -> list[float]:
    """Gives a rate for each of `shares`, which is how many threads share `jobs` enqueues.

    `call` is the path of the adapter's blocking enqueue.
    """
    module, find = importlib.import_module(adapter), operator.attrgetter(call)

    def send_each(indexes: range) -> None:
        for index in indexes:
            find(module)(index)

    def rate(indexes: range, threads: int) -> float:
        with ThreadPoolExecutor(threads) as pool:
            began = time.perf_counter()
            list(pool.map(send_each, (indexes[n::threads] for n in range(threads))))
            return len(indexes) / (time.perf_counter() - began)

    await asyncio.to_thread(send_each, range(WARM_UP))
    firsts = range(WARM_UP, WARM_UP + jobs * len(shares), jobs)
    return [rate(range(n, n + jobs), threads) for n, threads in zip(firsts, shares, strict=True)]
