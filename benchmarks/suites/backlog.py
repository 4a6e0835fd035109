"""Drain rate with a short queue and with a very long one."""

import time

from benchmarks.app import APP, fill
from benchmarks.bench import Bench
from benchmarks.trial import CONCURRENCY, Trial


def _rate_of_next(trial: Trial, runs: int) -> float:
    """Time a new worker through the next `runs` runs, then stop it."""
    done, began = trial.tally.ran(), time.time()
    worker = trial.worker(APP)
    trial.wait_for_jobs(done + runs)
    worker.stop()
    return trial.tally.rate(skip=CONCURRENCY, after=began, limit=runs)


def run(bench: Bench) -> None:
    few = bench.size(10_000, least=1_000)
    many = bench.size(1_000_000, least=20_000)
    short, long = f"{few:,} waiting", f"{many:,} waiting"
    rate = bench.figure(f"Drain of the first {few:,}", "runs/s")
    # Each round eats into the long queue, and a worker takes some more before it has stopped.
    spare = len(bench.rounds()) * 2 * few
    with Trial(many + spare) as deep:
        deep.call(fill, many + spare)
        for _ in bench.rounds():
            with Trial(few) as shallow:
                shallow.call(fill, few)
                rate.add(short, _rate_of_next(shallow, few))
                shallow.tally.require_each_ran_once()
            rate.add(long, _rate_of_next(deep, few))
    bench.target(f"Drain with {long}, to {short}", rate.ratio(long, short), "at least", 0.8)
