"""A burst of runs with 100 KB of arguments, whose handlers do not return."""

import asyncio
from collections.abc import AsyncIterator

from benchmarks.bench import Bench
from benchmarks.tally import mark
from benchmarks.trial import CONCURRENCY, Trial
from dispatcher import Context, Dispatcher

ROUNDS = 1

app = Dispatcher()


@app.task
async def hold(ctx: Context, index: int, payload: str) -> None:
    mark(index)
    await asyncio.Event().wait()


async def burst(jobs: int) -> AsyncIterator[int | None]:
    """Steps: enqueue; count the runs that a worker has claimed."""
    async with app:
        payload = "x" * 100_000
        runs = await hold.enqueue_many([{"index": i, "payload": payload} for i in range(jobs)])
        yield None
        yield sum([await run.status() != "waiting" for run in runs])


def run(bench: Bench) -> None:
    jobs = bench.size(1_000, least=4 * CONCURRENCY)
    with Trial(jobs) as trial:
        worker = trial.worker(f"{__name__}:app")
        worker.settle()
        before = worker.rss()
        steps = trial.steps(burst, jobs)
        next(steps)
        trial.wait_for_jobs(CONCURRENCY)
        worker.settle()
        claimed, started = next(steps), trial.tally.ran()
        growth = worker.rss() - before

    subject = f"{jobs:,} runs, {CONCURRENCY} slots"
    bench.figure("Claimed", "runs").add(subject, claimed)
    bench.figure("Started", "runs").add(subject, started)
    bench.figure("Worker's growth", "MB").add(subject, growth / 1e6)
    bench.target("Large runs claimed but not started", claimed - started, "at most", 0, "runs")
