"""CPU that the scheduler and Redis spend on schedules that are not due."""

import asyncio
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.app import app
from benchmarks.bench import Bench
from benchmarks.process import Process
from benchmarks.tally import BenchmarkFailed
from benchmarks.trial import Trial
from dispatcher.model.schedule import ScheduleOptions

_FEW = 100
_IN_FLIGHT = 50


async def put_schedules(count: int) -> int:
    """Returns how many fire events wait, once the leader has written all that it will."""
    triggers: list[ScheduleOptions] = [
        {"cron": "0 9 * * *", "timezone": "Europe/Berlin", "after": "1d"},
        {"every": "1h", "after": "1d"},
        {"interval": "1h", "after": "1d"},
        {"at": datetime.now(UTC) + timedelta(days=1)},
    ]
    async with app:
        for start in range(0, count, _IN_FLIGHT):
            await asyncio.gather(
                *(
                    app.schedules.put(f"user-{n}", "noop", {"index": n}, **triggers[n % 4])
                    for n in range(start, min(count, start + _IN_FLIGHT))
                )
            )
        while True:
            status = await app.status()
            if status.planning_due_at is None:
                return status.runs["waiting"]
            await asyncio.sleep(0.1)


def _prepare(trial: Trial, count: int) -> Process:
    scheduler = trial.scheduler()
    if (waiting := trial.call(put_schedules, count)) != count:
        raise BenchmarkFailed(f"{waiting:,} of {count:,} schedules were armed")
    # The receipts of the puts would expire in two minutes, and that is no cost of being idle.
    if receipts := list(trial.redis.scan_iter("dispatcher:*:receipt:*", count=10_000)):
        trial.redis.delete(*receipts)
    scheduler.settle()
    return scheduler


def _fine_cpu(process: Process) -> float:
    """An idle scheduler uses too little for `Process.cpu`'s steps. Linux counts nanoseconds."""
    coarse = process.cpu()
    threads = Path(f"/proc/{process.popen.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9 or coarse


def run(bench: Bench) -> None:
    many, seconds = bench.size(100_000, least=1000), bench.size(5, least=3)
    cpu = bench.figure("CPU of the scheduler and Redis", "ms a second")
    with ExitStack() as stack:
        # Side by side, so that both see the same machine.
        trials = {count: stack.enter_context(Trial()) for count in (_FEW, many)}
        schedulers = {count: _prepare(trial, count) for count, trial in trials.items()}

        def used() -> dict[int, float]:
            return {n: _fine_cpu(schedulers[n]) + trials[n].redis_cpu() for n in trials}

        for _ in bench.rounds():
            before = used()
            time.sleep(seconds)
            for count, total in used().items():
                cpu.add(f"{count:,} schedules", (total - before[count]) * 1000 / seconds)
    ratio = cpu.ratio(f"{many:,} schedules", f"{_FEW} schedules")
    bench.target(f"Idle CPU with {many:,} schedules, to {_FEW}", ratio, "at most", 2)
