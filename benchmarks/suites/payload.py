"""No-op runs with 10 KB of arguments."""

from benchmarks.bench import Bench
from benchmarks.compare import Drain, compare_drains, drain
from benchmarks.systems import System

ROUNDS = 1


def _drain(system: System, jobs: int) -> Drain:
    return drain(system, "noop", jobs, payload_bytes=10_000)


def run(bench: Bench) -> None:
    compare_drains(
        bench, "Drain with 10 KB arguments", _drain, lambda each: min(each.pace * 0.6, 18_000)
    )
