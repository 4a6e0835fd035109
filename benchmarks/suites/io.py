"""Handlers that await 10 ms of I/O: 64 slots allow 6,400 runs a second at most."""

from benchmarks.bench import Bench
from benchmarks.compare import Drain, compare_drains, drain
from benchmarks.systems import System


def _drain(system: System, jobs: int) -> Drain:
    return drain(system, "wait", jobs)


def run(bench: Bench) -> None:
    compare_drains(bench, "Drain with 10 ms of I/O", _drain, lambda _: 5_500)
