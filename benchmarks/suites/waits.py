"""What waiting runs cost an idle fleet, and how long a long record takes to resume."""

import time
from contextlib import ExitStack

from pydantic import BaseModel

from benchmarks.bench import Bench
from benchmarks.suites.idle import calls_seen
from benchmarks.tally import mark
from benchmarks.trial import Trial
from dispatcher import Context, Dispatcher

ROUNDS = 1
APP = f"{__name__}:app"

app = Dispatcher()


class Approval(BaseModel):
    pass


async def echo(value: int) -> int:
    return value


@app.task
async def approval(ctx: Context, index: int) -> None:
    await ctx.step("price", echo, index)
    mark(index)
    await ctx.wait_for(Approval, correlation_id=f"refund-{index}", timeout="3d")


@app.task(timeout="10m")
async def long(ctx: Context, steps: int) -> None:
    for n in range(steps):
        await ctx.step("turn", echo, n)
    await ctx.wait_for(Approval, correlation_id=ctx.run_id, timeout=None)


async def fill(runs: int) -> None:
    async with app:
        await approval.enqueue_many({"index": index} for index in range(runs))


async def all_wait(runs: int) -> bool:
    async with app:
        status = await app.status()
    return status.waits.get("answer", 0) == runs and not status.runs["running"]


async def resume(steps: int) -> float:
    """Milliseconds from the answer to the result."""
    async with app:
        run = await long.enqueue(steps)
        await app.run_until_idle()
        began = time.perf_counter()
        await app.publish(Approval(), correlation_id=run.id)
        await app.run_until_idle()
        await run.result(0)
        return 1000 * (time.perf_counter() - began)


def _idle_cost(runs: int, seconds: int) -> tuple[float, float]:
    """Calls a second, and bytes a run."""
    with Trial(runs) as trial, ExitStack() as stack:
        processes = trial.worker(APP), trial.scheduler(APP)
        for process in processes:
            process.settle()
        before = trial.redis_bytes()
        trial.call(fill, runs)
        trial.wait_until(lambda: trial.tally.ran() >= runs, "the runs to wait", timeout=300)
        trial.wait_until(lambda: trial.call(all_wait, runs), "the runs to leave their worker")
        size = (trial.redis_bytes() - before) / max(runs, 1)
        monitor = stack.enter_context(trial.redis.monitor())
        time.sleep(seconds)
        return calls_seen(trial, monitor) / seconds, size


def run(bench: Bench) -> None:
    many, seconds = bench.size(100_000, least=1000), bench.size(10, least=3)
    crowded, few, lots = f"{many:,} waiting", bench.size(500), bench.size(5000)
    calls = bench.figure("Calls to Redis from an idle fleet", "a second")
    size, resumed = bench.figure("A run in a wait", "bytes"), bench.figure("Resuming", "ms")
    for _ in bench.rounds():
        calls.add("none waiting", _idle_cost(0, seconds)[0])
        for figure, value in zip((calls, size), _idle_cost(many, seconds), strict=True):
            figure.add(crowded, value)
        for steps in few, lots:
            with Trial() as trial:
                resumed.add(f"after {steps:,} steps", trial.call(resume, steps))
    ratio = calls.ratio(crowded, "none waiting")
    bench.target(f"Idle calls with {crowded}, to none", ratio, "at most", 1)
    bench.target("Redis memory a run in a wait", size.median(crowded), "under", 1500, "bytes")
    ratio = resumed.ratio(f"after {lots:,} steps", f"after {few:,} steps")
    bench.target(f"Resuming after {lots:,} steps, to after {few:,}", ratio, "at most", 12)
