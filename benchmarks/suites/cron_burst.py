"""Many cron schedules due at one instant, beside as many plain runs."""

import asyncio
import math
import time
from datetime import UTC, datetime

from benchmarks.app import APP, app, fill
from benchmarks.bench import Bench
from benchmarks.tally import BenchmarkFailed
from benchmarks.trial import Trial

_IN_FLIGHT = 50


async def put_schedules(count: int, instant: int) -> None:
    cron = datetime.fromtimestamp(instant, UTC).strftime("%M %H * * *")
    async with app:
        for start in range(0, count, _IN_FLIGHT):
            await asyncio.gather(
                *(
                    app.schedules.put(f"user-{index}", "noop", args={"index": index}, cron=cron)
                    for index in range(start, min(count, start + _IN_FLIGHT))
                )
            )


def _plain_seconds(count: int) -> float:
    with Trial(count) as trial:
        trial.call(fill, count)
        trial.worker(APP)
        trial.wait_for_jobs()
        return count / trial.tally.rate()


def _cron_seconds(count: int) -> float:
    set_up = 10 + count / 1000
    instant = math.ceil((time.time() + set_up) / 60) * 60
    with Trial(count) as trial:
        processes = trial.scheduler(APP), trial.worker(APP)
        trial.call(put_schedules, count, instant)
        for process in processes:
            process.settle()
        if time.time() > instant:
            raise BenchmarkFailed(f"storing {count:,} schedules took until after they were due")
        trial.wait_for_jobs(patience=instant - time.time() + 30)
        started = trial.tally.times()
    if min(started) < instant:
        raise BenchmarkFailed("a schedule fired before its time")
    return max(started) - instant


def run(bench: Bench) -> None:
    count = bench.size(10_000, least=200)
    plain, cron = f"{count:,} plain runs", f"{count:,} cron schedules"
    seconds = bench.figure("Until all have started", "s")
    for number in bench.rounds():
        seconds.add(plain, _plain_seconds(count))
        # Cron has one instant a minute, so it takes only every third round.
        if number % 3 == 0:
            seconds.add(cron, _cron_seconds(count))
    bench.target(f"{cron} at one instant, to {plain}", seconds.ratio(cron, plain), "at most", 4)
