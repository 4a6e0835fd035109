"""Start delay at 100 runs a second, and lateness of delayed and scheduled runs."""

import statistics
import time

from benchmarks import producer
from benchmarks.bench import Bench
from benchmarks.compare import against_best_peer, interleave
from benchmarks.systems import FASTEST_PEERS, TASKIQ, System
from benchmarks.tally import BenchmarkFailed
from benchmarks.trial import Trial

GAP = 0.01


def _median_and_p99(started: list[float], due: list[float]) -> list[float]:
    """In milliseconds. Starting early is as wrong as starting late, and counts the same."""
    errors = [abs(start - moment) * 1000 for start, moment in zip(started, due, strict=True)]
    return [statistics.median(errors), statistics.quantiles(errors, n=100, method="inclusive")[-1]]


def _measure(system: System, count: int) -> list[float]:
    first_delayed = producer.WARM_UP + count
    with Trial(first_delayed + count) as trial:
        steps = system.steps(trial, producer.trickle, count, count, GAP)
        next(steps)
        system.start(trial, system.worker, "worker", BENCH_SCHEDULES="1")
        if system.scheduler:
            system.start(trial, system.scheduler, "scheduler", BENCH_SCHEDULES="1").settle()
        trial.wait_for_jobs(producer.WARM_UP)

        warm = time.time()
        sent = next(steps)
        due = next(steps)
        trial.wait_for_jobs()
        next(steps)
        started = trial.tally.times()
        values = [
            *_median_and_p99(started[producer.WARM_UP : first_delayed], sent),
            *_median_and_p99(started[first_delayed:], due),
        ]
        lateness = [start - slot for slot, start in trial.tally.ticks() if slot > warm]
        if not lateness:
            raise BenchmarkFailed("its one-second schedule never fired")
        return [*values, statistics.median(lateness) * 1000]


def run(bench: Bench) -> None:
    figures = [
        start := bench.figure("Start delay, median", "ms"),
        bench.figure("Start delay, p99", "ms"),
        bench.figure("Delayed, median", "ms late"),
        late := bench.figure("Delayed, p99", "ms late"),
        bench.figure("Scheduled, median", "ms late"),
    ]
    count = bench.size(100, least=100)
    bench.compare_with([*FASTEST_PEERS, TASKIQ])
    interleave(bench, figures, lambda system: _measure(system, count))

    against_best_peer(bench, "Median start delay, to the best peer", start, "at most", 1.2)
    against_best_peer(bench, "p99 lateness of delayed runs, to the best peer", late, "at most", 1)
