"""One worker through a million runs: its memory, and Redis's once retention has caught up."""

import asyncio
import time

from benchmarks.app import APP, app, fill
from benchmarks.bench import Bench
from benchmarks.trial import Trial

ROUNDS = 1

# The default retention keeps this many succeeded runs, and any that are under a minute old.
RETAINED = 100_000
LEVEL = 1.25
MEGABYTE = 1e6


def _bytes_holding(finished: int) -> int:
    with Trial(finished) as trial:
        trial.call(fill, finished)
        worker = trial.worker(APP)
        trial.wait_for_jobs()
        worker.stop()
        return trial.redis_bytes()


async def trimmed() -> None:
    async with app:
        while (await app.status()).runs["succeeded"] > RETAINED:  # noqa: ASYNC110
            await asyncio.sleep(1)


def _bytes_once_level(trial: Trial) -> int:
    """Redis's memory when retention has caught up, and it has stopped falling."""
    trial.call(trimmed)
    before = trial.redis_bytes()
    while True:
        time.sleep(2)
        if (now := trial.redis_bytes()) >= 0.99 * before:
            return now
        before = now


def run(bench: Bench) -> None:
    runs = bench.size(1_000_000, least=10_000)
    retained = min(runs, RETAINED)
    expected = _bytes_holding(retained)
    early, late = f"At run {runs // 10:,}", f"At run {runs:,}"
    worker_memory = bench.figure("Worker memory", "MB")
    with Trial(runs + retained) as trial:
        trial.scheduler(APP)
        trial.call(fill, runs)
        worker = trial.worker(APP)
        for subject, count in (early, runs // 10), (late, runs):
            trial.wait_for_jobs(count)
            worker_memory.add(subject, (worker.rss() - trial.tally.bytes) / MEGABYTE)
        worker.stop()
        untrimmed = trial.redis_bytes()
        level = _bytes_once_level(trial)
        cpu = trial.redis_cpu()

        # Redis shrinks a hash's table a step for each use, so an idle one keeps its peak size.
        trial.call(fill, runs + retained, "noop", None, runs)
        worker = trial.worker(APP)
        trial.wait_for_jobs()
        worker.stop()
        in_use = _bytes_once_level(trial)

    redis_memory = bench.figure("Redis memory", "MB")
    redis_memory.add(f"Another Redis, after {retained:,} runs", expected / MEGABYTE)
    redis_memory.add(late, untrimmed / MEGABYTE)
    redis_memory.add("Once retention has caught up", level / MEGABYTE)
    redis_memory.add(f"After {retained:,} more runs, and their trim", in_use / MEGABYTE)
    bench.figure("Redis CPU, whole life", "µs a run").add(
        "Bulk enqueue, claim, finish and trim", cpu / runs * 1e6
    )

    ratio = worker_memory.ratio(late, early)
    growth = None if ratio is None else (ratio - 1) * 100
    bench.target(f"Worker's growth from run {runs // 10:,} to {runs:,}", growth, "under", 10, "%")
    what = f"Redis memory after {runs:,} runs, to after {retained:,}"
    bench.target(what, level / expected, "at most", LEVEL)
    bench.target(f"The same, {retained:,} runs later", in_use / expected, "at most", LEVEL)
