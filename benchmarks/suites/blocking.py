"""Single enqueues from blocking code: `task.blocking.enqueue`, and Dramatiq's `send`."""

from benchmarks import blocking_producer
from benchmarks.bench import Bench
from benchmarks.compare import against_best_peer, interleave
from benchmarks.producer import WARM_UP
from benchmarks.systems import System
from benchmarks.trial import Trial

CALLS = {"Dispatcher": "noop.blocking.enqueue", "Dramatiq": "noop.send"}
THREADS = {"One thread": 1, "8 threads": 8}


def run(bench: Bench) -> None:
    jobs = bench.size(5_000, least=200)
    rates = [bench.figure(name, "runs/s") for name in THREADS]

    def measure(system: System) -> list[float]:
        with Trial(WARM_UP + jobs * len(THREADS)) as trial:
            arguments = CALLS[system.name], jobs, list(THREADS.values())
            found: list[float] = next(system.steps(trial, blocking_producer.send, *arguments))
            # Only now, so that it takes no core from the enqueues. It shows that each was stored.
            system.start(trial, system.worker, "worker")
            trial.wait_for_jobs()
        return found

    bench.systems = [system for system in bench.systems if system.name in CALLS]
    interleave(bench, rates, measure)
    for rate in rates:
        against_best_peer(bench, f"Blocking enqueues, {rate.name.lower()}", rate, "at least", 1)
