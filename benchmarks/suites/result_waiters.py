"""What very many callers of `result()` cost Redis while their runs wait."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from benchmarks.app import APP, app, noop
from benchmarks.bench import Bench
from benchmarks.suites.idle import calls_seen
from benchmarks.tally import BenchmarkFailed
from benchmarks.trial import Trial

ROUNDS = 1
_SETTLING = 3


async def wait_for_results(count: int, seconds: float) -> AsyncIterator[float | None]:
    """Steps: start the waiters; let them wait; give the time at which the last had its result."""
    async with app:
        runs = await noop.enqueue_many({"index": index} for index in range(count))
        with contextlib.suppress(TimeoutError):  # so that Redis has the script
            await runs[0].result(timeout=0)
        waiters = asyncio.gather(*(run.result() for run in runs))
        # Each waiter begins with a look at its run, which is not the cost of waiting. This call
        # queues behind those.
        await asyncio.sleep(0)
        await runs[0].status()
        await asyncio.sleep(_SETTLING)
        yield None
        await asyncio.sleep(seconds)
        yield None
        if await waiters != list(range(count)):
            raise BenchmarkFailed("a waiter was given the result of another run")
        yield time.time()


def run(bench: Bench) -> None:
    count, seconds = bench.size(30_000, least=500), bench.size(10, least=3)
    subject = f"{count:,} `result()` waiters"
    calls = bench.figure("Calls to Redis", "a second")
    cpu = bench.figure("Redis CPU, while watched by MONITOR", "ms a second")
    lag = bench.figure("From the last run to the last result", "ms")
    with Trial(count) as trial:
        steps = trial.steps(wait_for_results, count, seconds)
        next(steps)
        with trial.redis.monitor() as monitor:
            before, began = trial.redis_cpu(), time.monotonic()
            next(steps)
            spent, elapsed = trial.redis_cpu() - before, time.monotonic() - began
            calls.add(subject, calls_seen(trial, monitor) / elapsed)
        cpu.add(subject, spent / elapsed * 1000)
        trial.worker(APP)
        answered = next(steps)
        trial.wait_for_jobs()
        lag.add(subject, (answered - max(trial.tally.times())) * 1000)
    bench.target(f"Calls for {subject}", calls.median(subject), "under", 200, "calls a second")
