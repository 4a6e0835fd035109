"""Steady state: the highest rate of mixed work at which p99 start delay stays under 50 ms."""

import asyncio
import gc
import math
import statistics
import time
from collections.abc import AsyncGenerator, Callable
from datetime import UTC, datetime
from typing import Any

from benchmarks.bench import Bench
from benchmarks.compare import against_best_peer, interleave
from benchmarks.systems import BULLMQ, DISPATCHER, System
from benchmarks.tally import BenchmarkFailed, mark, tick
from benchmarks.trial import Steps, Trial
from dispatcher import Context, Dispatcher, Retry, Run

# Of every twenty runs. "twice" is a keyed run that is enqueued again, and "flaky" fails once.
KINDS = (
    *("plain", "keyed", "plain", "limited", "plain", "delayed", "plain", "keyed", "plain", "flaky"),
    *(
        "plain",
        "limited",
        "plain",
        "twice",
        "plain",
        "delayed",
        "plain",
        "keyed",
        "plain",
        "limited",
    ),
)
TENANTS, LIMIT, SCHEDULES = 100, 4, 50
DELAY, BACKOFF = 0.25, 0.1
BOUND_MS = 50
APP = f"{__name__}:app"
_MOST_JOBS = 3_000_000
_LOWEST_RATE = 100
_PRECISION = 1.1

app = Dispatcher()


@app.task
async def noop(ctx: Context, index: int) -> int:
    return mark(index)


@app.task(max_concurrency=LIMIT, concurrency_key="tenant")
async def limited(ctx: Context, index: int, tenant: int) -> int:
    return mark(index)


@app.task
async def flaky(ctx: Context, index: int, again: int) -> int:
    if ctx.attempt == 1:
        mark(index)
        raise Retry(after=BACKOFF)
    mark(again)
    return index


@app.task
async def each_second(ctx: Context) -> None:
    assert ctx.fire_time is not None
    tick(ctx.fire_time.timestamp())


async def _send(kind: str, index: int, moment: float, again: int) -> Run[int]:
    match kind:
        case "keyed":
            return await noop.options(key=f"order-{index}").enqueue(index)
        case "twice":
            await _send("keyed", index, moment, again)
            return await _send("keyed", index, moment, again)
        case "limited":
            return await limited.enqueue(index, index // len(KINDS) % TENANTS)
        case "delayed":
            return await noop.options(at=datetime.fromtimestamp(moment + DELAY, UTC)).enqueue(index)
        case "flaky":
            return await flaky.enqueue(index, again)
    return await noop.enqueue(index)


async def offer() -> AsyncGenerator[float | None, Any]:
    """Steps: set up; then, for each load that is sent, give the time it began, and check results.

    Runs are sent at even intervals, whether or not earlier enqueues have returned.
    """
    width = len(KINDS)
    async with app:
        for number in range(SCHEDULES):
            await app.schedules.put(f"each-{number}", each_second, every="1s")
            await asyncio.sleep(1 / SCHEDULES)  # spreads them over the second
        while True:
            # A long-lived producer would not carry the earlier loads for its collector to walk.
            gc.freeze()
            first, count, rate = yield None
            began, sent, last = time.time(), 0, []
            async with asyncio.TaskGroup() as calls:
                while sent < count:
                    due = min(count, int((time.time() - began) * rate) + 1)
                    for n in range(sent, due):
                        again = first + count + n // width
                        sending = _send(KINDS[n % width], first + n, began + n / rate, again)
                        call = calls.create_task(sending)
                        if n >= count - width:
                            last.append(call)
                    sent = due
                    await asyncio.sleep(0.001)
            yield began
            for index, call in enumerate(last, first + count - width):
                if (stored := await call.result().result(timeout=120)) != index:
                    raise BenchmarkFailed(f"job {index} has the stored result {stored!r}")


class Load:
    """A system at work on one Redis, to which one rate after another is offered."""

    def __init__(self, trial: Trial, system: System, seconds: float) -> None:
        self._trial, self._seconds, self._used = trial, seconds, 0
        self._steps: Steps
        if system is DISPATCHER:
            processes = [trial.worker(APP), trial.scheduler(APP)]
            self._steps = trial.steps(offer)
        else:
            processes = [system.start(trial, system.worker, "worker", BENCH_STEADY="1")]
            mix = {
                "kinds": KINDS,
                "tenants": TENANTS,
                "limit": TENANTS * LIMIT,
                "schedules": SCHEDULES,
            }
            self._steps = system.steps(trial, offer, mix | {"delay": DELAY, "backoff": BACKOFF})
        for process in processes:
            process.settle()
        next(self._steps)

    def p99(self, rate: float) -> float:
        """Milliseconds from when a run should have been sent, or was due, until it started."""
        width, tally, first = len(KINDS), self._trial.tally, self._used
        retries = math.ceil(rate * self._seconds / width)
        count = retries * width
        self._used += count + retries
        if self._used > tally.jobs:
            raise BenchmarkFailed(f"the search needs more than {tally.jobs:,} jobs: lower --scale")
        began: float = self._steps.send([first, count, rate])
        next(self._steps)
        self._trial.wait_for_jobs(self._used)
        tally.require_each_ran_once(self._used)

        delays = [
            started - (began + n / rate + DELAY * (KINDS[n % width] == "delayed"))
            for n, started in enumerate(tally.times(first, first + count))
        ]
        ended = began + count / rate
        delays += [started - slot for slot, started in tally.ticks() if began <= slot < ended]
        return statistics.quantiles(delays, n=100, method="inclusive")[-1] * 1000


def highest(holds: Callable[[float], bool], guess: float, stride: float) -> float:
    """The highest rate that was seen to hold, within a tenth of one that did not.

    It strides from `guess`, by that factor, until it has one of each, and then bisects.
    """
    low, high, rate = 0.0, math.inf, guess
    while not (low and high / low <= _PRECISION):
        if rate < _LOWEST_RATE:
            raise BenchmarkFailed(f"not even {high:.0f} runs a second started within the bound")
        low, high = (rate, high) if holds(rate) else (low, rate)
        if high == math.inf:
            rate = low * stride
        elif low == 0:
            rate = high / stride
        else:
            rate = math.sqrt(low * high)
    return low


def run(bench: Bench) -> None:
    seconds, found = bench.size(3), dict[str, float]()
    rate = bench.figure("Mixed work, started in time", "runs/s")

    def measure(system: System) -> list[float]:
        # After the first round it has only to look nearby.
        guess, stride = (found[system.name], 1.2) if system.name in found else (4_000, 2)
        with Trial(_MOST_JOBS, append_only=True) as trial:
            load = Load(trial, system, seconds)
            load.p99(guess / 2)  # scripts load, and Node compiles
            found[system.name] = highest(lambda rate: load.p99(rate) < BOUND_MS, guess, stride)
            if len(trial.tally.ticks()) < SCHEDULES:
                raise BenchmarkFailed("its schedules did not all fire")
        return [found[system.name]]

    # The only peer with dedup keys, retries, delays, schedules and a limit across its workers.
    bench.compare_with([BULLMQ])
    interleave(bench, [rate], measure)
    what = "Steady state, to the fastest peer that has its features"
    against_best_peer(bench, what, rate, "at least", 3)
