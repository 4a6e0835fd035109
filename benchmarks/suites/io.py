"""Handlers that await 10 ms of I/O: 64 slots allow 6,400 runs a second at most."""

from benchmarks.bench import Bench
from benchmarks.compare import Drain, compare_drains, drain, jobs_for
from benchmarks.systems import System


def run(bench: Bench) -> None:
    def measure(system: System) -> Drain:
        return drain(system, "wait", jobs_for(bench, system, seconds=0.6, most=4_000))

    compare_drains(bench, "Drain with 10 ms of I/O", measure)
