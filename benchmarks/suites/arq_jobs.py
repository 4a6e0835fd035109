"""Jobs from a stock arq client, drained by a stock arq worker and through `accept_arq`."""

import asyncio
import os
import sys
import time

from arq import create_pool
from arq.connections import RedisSettings
from arq.constants import default_queue_name
from arq.jobs import Job

from benchmarks.bench import Bench
from benchmarks.tally import BenchmarkFailed, mark
from benchmarks.trial import CONCURRENCY, Trial
from dispatcher import Context, Dispatcher

ROUNDS = 1
OURS, STOCK = "Dispatcher", "stock arq worker"
_AT_ONCE = 50

app = Dispatcher()
app.accept_arq()


@app.task
async def noop(ctx: Context, index: int) -> int:
    return mark(index)


async def fill(jobs: int) -> None:
    async with await create_pool(RedisSettings.from_dsn(os.environ["BENCH_URL"])) as client:
        for start in range(0, jobs, _AT_ONCE):
            indexes = range(start, min(jobs, start + _AT_ONCE))
            await asyncio.gather(*(client.enqueue_job("noop", i, _job_id=f"{i}") for i in indexes))


async def wrong_results(jobs: int) -> int:
    """Asks the stock client for a sample of the results."""
    async with await create_pool(RedisSettings.from_dsn(os.environ["BENCH_URL"])) as client:
        sample = range(0, jobs, max(1, jobs // 200))
        return sum([await Job(f"{i}", client).result(timeout=0) != i for i in sample])


def _drain(subject: str, jobs: int) -> tuple[float, float]:
    """Jobs a second, from the first change to the queue until every result is written."""
    with Trial(jobs) as trial:
        trial.call(fill, jobs)
        untouched = trial.redis.zrange(default_queue_name, 0, 0, withscores=True)
        cpu = trial.redis_cpu()
        if subject == OURS:
            trial.worker(f"{__name__}:app")
        else:
            trial.start(sys.executable, "-m", "benchmarks.peers.arq", str(CONCURRENCY), name="arq")
        trial.wait_until(
            lambda: trial.redis.zrange(default_queue_name, 0, 0, withscores=True) != untouched,
            "the worker to begin",
        )
        began = time.time()
        trial.wait_until(lambda: not trial.redis.zcard(default_queue_name), "the results", 600)
        seconds = time.time() - min(began, *trial.tally.times())
        cpu = trial.redis_cpu() - cpu
        trial.wait_for_jobs()
        if wrong := trial.call(wrong_results, jobs):
            raise BenchmarkFailed(f"the arq client read {wrong} wrong results")
        return jobs / seconds, 1e6 * cpu / jobs


def run(bench: Bench) -> None:
    jobs = bench.size(10_000, least=500)
    rate = bench.figure("Drain of arq jobs", "jobs/s")
    cpu = bench.figure("Redis CPU", "µs a job")
    for _ in bench.rounds():
        for subject in OURS, STOCK:
            for figure, value in zip((rate, cpu), _drain(subject, jobs), strict=True):
                figure.add(subject, value)
    bench.target("Drain of arq jobs, to a stock arq worker", rate.ratio(OURS, STOCK), "at least", 3)
