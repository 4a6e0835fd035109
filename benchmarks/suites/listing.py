"""Listing 100 and 1,000 running runs that report their progress."""

import asyncio
import statistics
import time
from collections.abc import AsyncIterator

from benchmarks.bench import Bench
from benchmarks.tally import mark
from benchmarks.trial import Trial
from dispatcher import Context, Dispatcher

_LISTINGS = 15

app = Dispatcher()


@app.task(timeout="1h")
async def crunch(ctx: Context, index: int) -> None:
    ctx.progress(index, 1000)
    mark(index)
    await asyncio.Event().wait()


async def fill(runs: int) -> None:
    async with app:
        await crunch.enqueue_many([{"index": index} for index in range(runs)])


async def listings(runs: int) -> AsyncIterator[float]:
    """Each round's median time, in milliseconds."""

    async def count_reporting() -> int:
        return sum(bool(x.progress) for x in await app.runs.list(status="running", limit=1000))

    async with app:
        while await count_reporting() < runs:  # noqa: ASYNC110 - it comes with a lease's renewal
            await asyncio.sleep(0.2)
        while True:
            times = []
            for _ in range(_LISTINGS):
                began = time.perf_counter()
                assert await count_reporting() == runs
                times.append(1000 * (time.perf_counter() - began))
            yield statistics.median(times)


def run(bench: Bench) -> None:
    figure = bench.figure("One listing", "ms")
    with Trial(100) as few, Trial(1000) as many:
        rounds = {}
        for trial, runs in (few, 100), (many, 1000):
            trial.call(fill, runs)
            trial.worker(f"{__name__}:app", concurrency=runs)
            trial.wait_for_jobs()
            rounds[f"{runs:,} running"] = trial.steps(listings, runs)
        for _ in bench.rounds():
            for subject, steps in rounds.items():
                figure.add(subject, next(steps))
    ratio = figure.ratio("1,000 running", "100 running")
    bench.target("Listing 1,000 running runs with progress, to 100", ratio, "at most", 12)
