"""Measures every system in turn, and holds Dispatcher's figure against the best peer's."""

import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from benchmarks import producer
from benchmarks.bench import Bench
from benchmarks.results import Cell, Figure
from benchmarks.systems import DISPATCHER, FASTEST_PEERS, System
from benchmarks.tally import BenchmarkFailed
from benchmarks.trial import CONCURRENCY, Trial

LEAST_SECONDS = 2
# So that a round that is a little faster than the last need not be taken again.
_SPARE = 1.25


def interleave(
    bench: Bench,
    figures: Sequence[Figure],
    measure: Callable[[System], Sequence[float | str]],
    once: Collection[str] = (),
) -> None:
    """Fill in `figures` from `measure`, which gives for each a value, or why there can be none.

    Every round measures every system, in the reverse of the last round's order, so that a machine
    that drifts favours nobody. A system that fails is shown as failed and is not tried again.
    Those named in `once` are too far behind to set a bar, and have only the first round.
    """
    working = list(bench.systems)
    for system in working:
        for figure in figures:
            figure.cells[system.name] = Cell()
    for _ in bench.rounds():
        for system in list(working):
            try:
                system.install()
                bench.result.versions[system.name] = system.version
                values = measure(system)
            except (BenchmarkFailed, OSError) as error:
                print(f"{system.name} failed: {error}", file=sys.stderr)
                working.remove(system)
                for figure in figures:
                    figure.fail(system.name, str(error))
                continue
            for figure, value in zip(figures, values, strict=True):
                if isinstance(value, str):
                    figure.cells[system.name].absent = value
                else:
                    figure.add(system.name, value)
        working = [system for system in reversed(working) if system.name not in once]


def against_best_peer(
    bench: Bench,
    what: str,
    figure: Figure,
    relation: Literal["at least", "at most"],
    bound: float,
    among: Collection[str] | None = None,
) -> None:
    """Add the target that Dispatcher's median is at least, or at most, `bound` times the best."""
    peers = [name for name in figure.cells if name != DISPATCHER.name]
    peers = [name for name in peers if among is None or name in among]
    peers = [name for name in peers if not figure.cells[name].absent]
    if not peers:
        return
    medians = {name: value for name in peers if (value := figure.median(name)) is not None}
    choose = max if relation == "at least" else min
    best = choose(medians, key=medians.__getitem__, default=None)
    ratio = figure.ratio(DISPATCHER.name, best) if best else None
    target = bench.target(what, ratio, relation, bound)
    failed = [name for name in peers if figure.cells[name].failed]
    target.complete = not failed
    notes = [f"against {best}"] if best else []
    target.note = "; ".join(notes + [f"{name} failed" for name in failed])


@dataclass(frozen=True)
class Drain:
    """Rates are a second; CPU is microseconds a run. A way of enqueuing that was not used has 0."""

    rate: float
    redis_cpu: float
    bulk_rate: float
    single_rate: float
    callers_rate: float
    callers_cpu: float
    waiting_bytes: float


def drain(
    system: System,
    task: str,
    jobs: int,
    *,
    singles: int = 0,
    together: int = 0,
    payload_bytes: int = 0,
    added_delay: float = 0,
) -> Drain:
    """Enqueue `jobs` with no worker up, then time one worker process through all of them.

    `singles` of them are enqueued one by one, `together` by 64 callers, and the rest in bulk.
    """
    in_bulk = jobs - producer.WARM_UP - singles - together
    with Trial(jobs) as trial:
        # The peers need no scheduler for this. Ours is part of any deployment, so its cost counts.
        scheduler = trial.scheduler(f"{system.adapter}:app") if system is DISPATCHER else None
        steps = system.steps(trial, producer.fill, task, jobs, singles, together, payload_bytes)
        next(steps)
        if scheduler:
            scheduler.settle()
        empty = trial.stored_bytes()
        bulk_seconds = next(steps)
        filled = trial.stored_bytes()
        single_seconds = next(steps)
        before_callers = trial.redis_cpu()
        callers_seconds = next(steps)
        callers_cpu = trial.redis_cpu() - before_callers

        url = trial.distant_url(added_delay) if added_delay else trial.url
        cpu = trial.redis_cpu()
        system.start(trial, system.worker, "worker", BENCH_URL=url, DISPATCHER_URL=url)
        trial.wait_for_jobs()
        cpu = trial.redis_cpu() - cpu
        next(steps)
        trial.tally.require_each_ran_once()

        return Drain(
            # The first wave starts all at once and says nothing about the rate.
            rate=trial.tally.rate(skip=CONCURRENCY),
            redis_cpu=cpu / jobs * 1e6,
            bulk_rate=in_bulk / bulk_seconds,
            single_rate=singles / single_seconds if singles else 0,
            callers_rate=together / callers_seconds if together else 0,
            callers_cpu=callers_cpu / together * 1e6 if together else 0,
            waiting_bytes=(filled - empty) / in_bulk,
        )


def lasting(
    bench: Bench, measure: Callable[[System, int], Drain], guess: Callable[[System], float]
) -> Callable[[System], Drain]:
    """`measure`, given jobs enough for two seconds, times `--scale`.

    `guess` is a system's rate until it has shown its own. A drain that ends early is taken again.
    """
    rates: dict[str, float] = {}
    seconds = LEAST_SECONDS * bench.result.conditions.scale

    def sized(system: System) -> Drain:
        while True:
            rate = rates.get(system.name) or guess(system)
            jobs = max(4 * CONCURRENCY, round(rate * seconds * _SPARE))
            found = measure(system, jobs)
            rates[system.name] = found.rate
            if jobs / found.rate >= seconds:
                return found

    return sized


def compare_drains(
    bench: Bench,
    name: str,
    measure: Callable[[System, int], Drain],
    guess: Callable[[System], float],
    peers: Collection[System] = FASTEST_PEERS,
) -> None:
    """The whole of a suite whose one figure is a drain rate, and whose target is to lead."""
    bench.compare_with(peers)
    rate, sized = bench.figure(name, "runs/s"), lasting(bench, measure, guess)
    interleave(bench, [rate], lambda system: [sized(system).rate])
    against_best_peer(bench, f"{name}, to the fastest peer", rate, "at least", 1)
