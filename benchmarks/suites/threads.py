"""Plain `def` handlers, which run in threads."""

from benchmarks.bench import Bench
from benchmarks.compare import Drain, compare_drains, drain, jobs_for
from benchmarks.systems import System


def run(bench: Bench) -> None:
    def measure(system: System) -> Drain:
        return drain(system, "plain", jobs_for(bench, system, seconds=0.6))

    compare_drains(bench, "Drain of def handlers", measure)
