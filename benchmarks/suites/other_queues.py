"""The Redis CPU of a plain run beside many due lanes of queues that its worker does not serve."""

import asyncio

from benchmarks.app import APP, app, fill, noop
from benchmarks.bench import Bench
from benchmarks.tally import BenchmarkFailed
from benchmarks.trial import CONCURRENCY, Trial


async def crowd(lanes: int) -> None:
    """One run in each of `lanes` queues. They come first, so they have been due the longest."""
    async with app:
        await asyncio.gather(*(noop.options(queue=f"other-{n}").enqueue(0) for n in range(lanes)))


async def waiting() -> int:
    async with app:
        return (await app.status()).runs["waiting"]


def _drain(jobs: int, lanes: int) -> tuple[float, float]:
    with Trial(jobs) as trial:
        trial.call(crowd, lanes)
        trial.call(fill, jobs)
        before = trial.redis_cpu()
        trial.worker(APP, "--queues", "default")
        trial.wait_for_jobs()
        cpu = trial.redis_cpu() - before
        if (left := trial.call(waiting)) != lanes:
            raise BenchmarkFailed(
                f"{left:,} runs were left in other queues, and {lanes:,} should be"
            )
        return cpu / jobs * 1e6, trial.tally.rate(skip=CONCURRENCY)


def run(bench: Bench) -> None:
    jobs, lanes = bench.size(100_000, least=1_000), 1_000
    alone, crowded = "alone", f"beside {lanes:,} due lanes of other queues"
    cpu, rate = bench.figure("Redis CPU", "µs a run"), bench.figure("Drain", "runs/s")
    for _ in bench.rounds():
        for subject, others in (alone, 0), (crowded, lanes):
            for figure, value in zip((cpu, rate), _drain(jobs, others), strict=True):
                figure.add(subject, value)
    bench.target(f"Redis CPU a run {crowded}, to alone", cpu.ratio(crowded, alone), "at most", 1.3)
