"""Fair and ordered tasks beside plain ones, and other work beside a paused backlog."""

from typing import Any

from benchmarks.bench import Bench
from benchmarks.tally import mark
from benchmarks.trial import CONCURRENCY, Trial
from dispatcher import Context, Dispatcher

_BULK = 10_000
app = Dispatcher()


async def handle(ctx: Context, index: int, value: int = 0) -> int:
    return mark(index)


_TASKS: dict[str, Any] = {
    "plain": app.task(name="plain")(handle),
    "paused": app.task(name="paused", queue="paused")(handle),
    "fair": app.task(name="fair", concurrency_key="value", fair=True)(handle),
    "ordered": app.task(name="ordered", concurrency_key="value", ordered=True)(handle),
}


async def fill(task: str, jobs: int, values: int, paused: int, is_paused: bool) -> None:
    async with app:
        if is_paused:
            await app.queues.pause("paused")
        for first in range(0, paused, _BULK):
            await _TASKS["paused"].enqueue_many([{"index": 0}] * min(_BULK, paused - first))
        await _TASKS[task].enqueue_many({"index": i, "value": i % values} for i in range(jobs))


def _drain(task: str, jobs: int, values: int = 1, paused: int = 0, unserved: int = 0) -> float:
    with Trial(jobs) as trial:
        trial.call(fill, task, jobs, values, paused + unserved, paused > 0)
        trial.worker(f"{__name__}:app", *(("--queues", "default") if unserved else ()))
        trial.wait_for_jobs()
        return trial.tally.rate(skip=CONCURRENCY)


def run(bench: Bench) -> None:
    jobs, paused = bench.size(100_000, least=1_000), bench.size(1_000_000, least=1_000)
    few, many = 100, bench.size(10_000, least=200)
    beside = f"plain, beside {paused:,} paused"
    rate = bench.figure("Drain", "runs/s")
    for _ in bench.rounds():
        rate.add("plain", _drain("plain", jobs))
        rate.add(beside, _drain("plain", jobs, paused=paused))
        # This tells the cost of the pause from that of so much data in Redis.
        rate.add(f"plain, beside {paused:,} unserved", _drain("plain", jobs, unserved=paused))
        for task in "fair", "ordered":
            for values in few, many:
                rate.add(f"{task}, {values:,} values", _drain(task, jobs, values))
    for task in "fair", "ordered":
        subject, what = f"{task}, {many:,} values", f"Drain of {many:,} {task} values"
        bench.target(f"{what}, to plain runs", rate.ratio(subject, "plain"), "at least", 0.4)
        ratio = rate.ratio(subject, f"{task}, {few} values")
        bench.target(f"{what}, to {few} values", ratio, "at least", 0.8)
    ratio = rate.ratio(beside, "plain")
    bench.target(f"Drain beside {paused:,} paused runs, to its usual rate", ratio, "at least", 0.95)
