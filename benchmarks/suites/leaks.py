"""10,000 runs that each leak 100 kB, with and without --max-memory 200MiB."""

import contextlib

import psutil

from benchmarks.bench import Bench
from benchmarks.tally import mark
from benchmarks.trial import Trial
from dispatcher import Context, Dispatcher

ROUNDS = 1
LIMIT_MIB = 200
BOUNDED, UNBOUNDED = "With the limit", "Without"
app = Dispatcher()
_leaked: list[bytes] = []


@app.task
async def leak(ctx: Context, index: int) -> int:
    _leaked.append(b"x" * 100_000)
    return mark(index)


async def fill(jobs: int) -> None:
    async with app:
        await leak.enqueue_many([{"index": index} for index in range(jobs)])


def _largest_process(jobs: int, *flags: str) -> float:
    with Trial(jobs) as trial:
        trial.call(fill, jobs)
        worker, peak = psutil.Process(trial.worker(f"{__name__}:app", *flags).popen.pid), 0

        def measure() -> bool:
            nonlocal peak
            is_over = trial.tally.ran() == jobs
            for process in (worker, *worker.children()):
                with contextlib.suppress(psutil.Error):
                    peak = max(peak, process.memory_info().rss)
            return is_over

        trial.wait_until(measure, "the runs", timeout=300)
        trial.tally.require_each_ran_once()
        return peak / 2**20


def run(bench: Bench) -> None:
    jobs = bench.size(10_000, least=500)
    peak = bench.figure("Largest process", "MiB")
    for _ in bench.rounds():
        peak.add(BOUNDED, _largest_process(jobs, "--max-memory", f"{LIMIT_MIB}MiB"))
        peak.add(UNBOUNDED, _largest_process(jobs))
    worst = max(peak.cells[BOUNDED].samples) / LIMIT_MIB
    bench.target("Largest leaking process, to --max-memory", worst, "at most", 1.25)
