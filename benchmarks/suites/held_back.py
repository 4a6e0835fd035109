"""Drain rate of other work while one key's limit holds back a very long queue."""

import asyncio

from benchmarks.bench import Bench
from benchmarks.tally import BenchmarkFailed, mark
from benchmarks.trial import CONCURRENCY, Trial
from dispatcher import Context, Dispatcher

_TENANTS = 4

app = Dispatcher()


@app.task
async def noop(ctx: Context, index: int) -> int:
    return mark(index)


@app.task(max_concurrency=CONCURRENCY // _TENANTS, concurrency_key="tenant", timeout="1h")
async def limited(ctx: Context, tenant: int, index: int | None = None) -> int | None:
    if index is None:  # one of the busy tenant's, which never gives its share back
        await asyncio.Event().wait()
    return None if index is None else mark(index)


async def fill(jobs: int, task: str, held_back: int) -> None:
    """The busy tenant's runs come first, so they are ahead of all the others."""
    async with app:
        await limited.enqueue_many([{"tenant": -1}] * (CONCURRENCY // _TENANTS + held_back))
        if task == "noop":
            await noop.enqueue_many({"index": index} for index in range(jobs))
        else:
            await limited.enqueue_many({"tenant": i % _TENANTS, "index": i} for i in range(jobs))


async def waiting() -> int:
    async with app:
        return (await app.status()).runs["waiting"]


def _drain(jobs: int, task: str, held_back: int) -> float:
    with Trial(jobs) as trial:
        trial.call(fill, jobs, task, held_back)
        trial.worker(f"{__name__}:app")
        trial.wait_for_jobs()
        if (left := trial.call(waiting)) != held_back:
            raise BenchmarkFailed(f"{left:,} runs were held back, and {held_back:,} should be")
        return trial.tally.rate(skip=CONCURRENCY)


def run(bench: Bench) -> None:
    jobs, many = bench.size(20_000, least=500), bench.size(100_000, least=2_000)
    usual, crowded = "none held back", f"{many:,} held back"
    for task, work in ("noop", "another task"), ("limited", "the task's other keys"):
        rate = bench.figure(f"Drain of {work}", "runs/s")
        for _ in bench.rounds():
            for subject, held_back in (usual, 0), (crowded, many):
                rate.add(subject, _drain(jobs, task, held_back))
        ratio = rate.ratio(crowded, usual)
        bench.target(f"Drain of {work} with {crowded}, to its usual rate", ratio, "at least", 0.8)
