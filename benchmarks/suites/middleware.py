"""No-op runs with and without one middleware that only yields."""

import os
from collections.abc import Iterator

from benchmarks.app import app, fill
from benchmarks.bench import Bench
from benchmarks.trial import CONCURRENCY, Trial
from dispatcher import Context

PLAIN, WRAPPED = "No middleware", "One middleware"


def pass_through(ctx: Context) -> Iterator[None]:
    yield


if os.environ.get("BENCH_SUBJECT") == WRAPPED:
    app.middleware(pass_through)


def run(bench: Bench) -> None:
    jobs = bench.size(100_000, least=1_000)
    rate = bench.figure("Drain", "runs/s")
    for round in bench.rounds():
        for subject in (PLAIN, WRAPPED) if round % 2 else (WRAPPED, PLAIN):
            with Trial(jobs) as trial:
                trial.call(fill, jobs)
                trial.worker(f"{__name__}:app", BENCH_SUBJECT=subject)
                trial.wait_for_jobs()
                rate.add(subject, trial.tally.rate(skip=CONCURRENCY))
    bench.target("Drain with one middleware, to none", rate.ratio(WRAPPED, PLAIN), "at least", 0.85)
