"""From 1 to 8 worker processes, with 50 ms handlers and concurrency 8 each."""

from benchmarks.app import APP, fill
from benchmarks.bench import Bench
from benchmarks.trial import Trial

ROUNDS = 1
SLOTS = 8
SECONDS = 0.05


def _rate(processes: int, waves: int) -> float:
    slots = processes * SLOTS
    with Trial(slots * waves) as trial:
        # The processes come up one after another, so the work arrives once all are waiting.
        trial.worker(APP, "--processes", str(processes), concurrency=SLOTS).settle()
        trial.call(fill, slots * waves, "wait", {"seconds": SECONDS})
        trial.wait_for_jobs()
        return trial.tally.rate(skip=slots)


def run(bench: Bench) -> None:
    rate = bench.figure("Drain", "runs/s")
    for _ in bench.rounds():
        for processes in 1, 8:
            subject = "1 process" if processes == 1 else f"{processes} processes"
            rate.add(subject, _rate(processes, waves=bench.size(30, least=5)))
    bench.target("8 worker processes, to 1", rate.ratio("8 processes", "1 process"), "at least", 7)
