"""No-op runs, with a proxy adding 1 ms to each round trip between worker and Redis."""

from benchmarks.bench import Bench
from benchmarks.compare import Drain, compare_drains, drain, jobs_for
from benchmarks.systems import System

# These spend whole round trips on each job before the next, so they get less work here.
ONE_AT_A_TIME = "arq", "Celery"


def run(bench: Bench) -> None:
    def measure(system: System) -> Drain:
        seconds = 0.1 if system.name in ONE_AT_A_TIME else 0.6
        return drain(system, "noop", jobs_for(bench, system, seconds), added_delay=0.001)

    compare_drains(bench, "Drain with Redis 1 ms away", measure)
