"""No-op runs, with a proxy adding 1 ms to each round trip between worker and Redis."""

from benchmarks.bench import Bench
from benchmarks.compare import Drain, compare_drains, drain, jobs_for
from benchmarks.systems import System


def run(bench: Bench) -> None:
    def measure(system: System) -> Drain:
        return drain(system, "noop", jobs_for(bench, system, seconds=0.6), added_delay=0.001)

    compare_drains(bench, "Drain with Redis 1 ms away", measure)
