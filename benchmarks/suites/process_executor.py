"""Two process slots: no-ops beside Celery's prefork pool, and CPU-bound work."""

import dataclasses

from benchmarks.bench import Bench
from benchmarks.compare import drain
from benchmarks.systems import DISPATCHER, PEERS
from benchmarks.tally import mark
from benchmarks.trial import CONCURRENCY, Trial
from dispatcher import Context, Dispatcher

PROCESSES = 2
app = Dispatcher()


@app.task(executor="process")
def compute(ctx: Context, index: int, steps: int) -> int:
    sum(step * step for step in range(steps))
    return mark(index)


async def fill(jobs: int, steps: int) -> None:
    async with app:
        await compute.enqueue_many([{"index": index, "steps": steps} for index in range(jobs)])


def _rate(jobs: int, steps: int, processes: int, skip: int) -> float:
    with Trial(jobs) as trial:
        trial.call(fill, jobs, steps)
        trial.worker(f"{__name__}:app", "--process-slots", str(processes))
        trial.wait_for_jobs()
        return trial.tally.rate(skip=skip)


def run(bench: Bench) -> None:
    (peer,) = (each for each in PEERS if each.name == "Celery")
    peer = dataclasses.replace(peer, worker=peer.worker.replace("{slots}", str(PROCESSES)))
    peer.install()
    bench.result.versions |= {each.name: each.version for each in (DISPATCHER, peer)}
    noops = bench.figure("Drain of no-ops, two processes", "runs/s")
    heavy = bench.figure("Drain of CPU-bound runs", "runs/s")
    for _ in bench.rounds():
        noops.add(DISPATCHER.name, _rate(bench.size(5000, least=256), 0, PROCESSES, CONCURRENCY))
        noops.add(peer.name, drain(peer, "noop", bench.size(2000, least=256)).rate)
        for subject, processes in ("1 slot", 1), ("2 slots", 2):
            heavy.add(subject, _rate(bench.size(30, least=6), 1_000_000, processes, processes))
    ratio = noops.ratio(DISPATCHER.name, peer.name)
    bench.target("No-ops in processes, to Celery's prefork pool", ratio, "at least", 3)
    ratio = heavy.ratio("2 slots", "1 slot")
    bench.target("CPU-bound runs on two process slots, to one", ratio, "at least", 1.7)
