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
            arguments = system.adapter, CALLS[system.name], jobs, list(THREADS.values())
            steps = trial.steps(blocking_producer.send, *arguments, python=system.program("python"))
            found: list[float] = next(steps)
            # Only now, so that it takes no core from the enqueues. It shows that each was stored.
            trial.start(*system.argv(system.worker), name="worker", piped=False, **system.env)
            trial.wait_for_jobs()
        return found

    bench.systems = [system for system in bench.systems if system.name in CALLS]
    interleave(bench, rates, measure)
    for rate in rates:
        against_best_peer(bench, f"Blocking enqueues, {rate.name.lower()}", rate, "at least", 1)
