"""No-op runs with 10 KB of arguments."""

from benchmarks.bench import Bench
from benchmarks.compare import Drain, compare_drains, drain, jobs_for
from benchmarks.systems import System


def run(bench: Bench) -> None:
    def measure(system: System) -> Drain:
        return drain(system, "noop", jobs_for(bench, system, seconds=0.6), payload_bytes=10_000)

    compare_drains(bench, "Drain with 10 KB arguments", measure)
