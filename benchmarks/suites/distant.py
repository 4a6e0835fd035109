"""No-op runs, with a proxy adding 1 ms to each round trip between worker and Redis."""

from benchmarks.bench import Bench
from benchmarks.compare import Drain, compare_drains, drain
from benchmarks.systems import System

ROUNDS = 1


def _drain(system: System, jobs: int) -> Drain:
    return drain(system, "noop", jobs, added_delay=0.001)


def run(bench: Bench) -> None:
    compare_drains(bench, "Drain with Redis 1 ms away", _drain, lambda each: min(each.pace, 26_000))
