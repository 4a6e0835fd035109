"""Measures every system in turn, and holds Dispatcher's figure against the best peer's."""

import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from benchmarks import producer
from benchmarks.bench import Bench
from benchmarks.results import Cell, Figure
from benchmarks.systems import DISPATCHER, System
from benchmarks.tally import BenchmarkFailed
from benchmarks.trial import CONCURRENCY, Trial


def interleave(
    bench: Bench, figures: Sequence[Figure], measure: Callable[[System], Sequence[float | str]]
) -> None:
    """Fill in `figures` from `measure`, which gives for each a value, or why there can be none.

    Every round measures every system, in the reverse of the last round's order, so that a machine
    that drifts favours nobody. A system that fails is shown as failed and is not tried again.
    """
    working = list(bench.systems)
    for system in working:
        bench.result.versions[system.name] = system.version
        for figure in figures:
            figure.cells[system.name] = Cell()
    for _ in bench.rounds():
        for system in list(working):
            try:
                system.install()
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
        working.reverse()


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
    """Rates are a second; CPU is microseconds a run."""

    rate: float
    redis_cpu: float
    single_rate: float
    bulk_rate: float
    waiting_bytes: float


def drain(
    system: System,
    task: str,
    jobs: int,
    *,
    singles: int = 0,
    payload_bytes: int = 0,
    added_delay: float = 0,
) -> Drain:
    """Enqueue `jobs` with no worker up, then time one worker process through all of them."""
    with Trial(jobs) as trial:
        # The peers need no scheduler for this. Ours is part of any deployment, so its cost counts.
        scheduler = trial.scheduler(f"{system.adapter}:app") if system is DISPATCHER else None
        arguments = system.adapter, task, jobs, singles, payload_bytes
        steps = trial.steps(producer.fill, *arguments, python=system.program("python"), timeout=120)
        next(steps)
        if scheduler:
            scheduler.settle()
        empty = trial.redis_bytes()
        single_seconds, bulk_seconds = next(steps)
        filled = trial.redis_bytes()

        url = trial.distant_url(added_delay) if added_delay else trial.url
        env = {**system.env, "BENCH_URL": url, "DISPATCHER_URL": url}
        cpu = trial.redis_cpu()
        trial.start(*system.argv(system.worker), name="worker", piped=False, **env)
        trial.wait_for_jobs()
        cpu = trial.redis_cpu() - cpu
        next(steps)
        trial.tally.require_each_ran_once()

        timed = jobs - producer.WARM_UP
        return Drain(
            # The first wave starts all at once and says nothing about the rate.
            rate=trial.tally.rate(skip=CONCURRENCY),
            redis_cpu=cpu / jobs * 1e6,
            single_rate=singles / single_seconds if singles else 0,
            bulk_rate=(timed - singles) / bulk_seconds,
            waiting_bytes=(filled - empty) / timed,
        )


def jobs_for(bench: Bench, system: System, seconds: float, most: int = 10_000) -> int:
    """About `seconds` of no-op work for this system."""
    return bench.size(min(most, system.pace * seconds), least=4 * CONCURRENCY)


def compare_drains(
    bench: Bench, name: str, measure: Callable[[System], Drain], bound: float = 1
) -> None:
    """The whole of a suite whose one figure is a drain rate, and whose target is to lead."""
    rate = bench.figure(name, "runs/s")
    interleave(bench, [rate], lambda system: [measure(system).rate])
    against_best_peer(bench, f"{name}, to the fastest peer", rate, "at least", bound)
