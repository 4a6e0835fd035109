"""Counts and times the attempts that a worker has ended.

This is on the path of every run. prometheus-client takes a lock for each observation, which would
cost a good part of a short run, so the figures are plain numbers until they are scraped. Only the
event loop writes them; a scrape reads copies.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence

from dispatcher.context.attempt import Attempt
from dispatcher.telemetry.families import Families

BOUNDS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 900, 3600)
OUTCOMES = ("succeeded", "retry", "failed", "cancelled", "interrupted", "suspended")


class _TaskFigures:
    __slots__ = ("delay_sum", "delays", "duration_sum", "durations", "outcomes")

    def __init__(self) -> None:
        self.outcomes = dict.fromkeys(OUTCOMES, 0)
        self.durations = [0] * (len(BOUNDS) + 1)
        self.delays = [0] * (len(BOUNDS) + 1)
        self.duration_sum = self.delay_sum = 0.0


class AttemptFigures:
    def __init__(self, tasks: Iterable[str]) -> None:
        # Series start at zero, or Prometheus would not see a task's first failure as an increase.
        self._tasks = {name: _TaskFigures() for name in tasks}

    def record(self, attempts: Sequence[Attempt]) -> None:
        tasks = self._tasks
        for attempt in attempts:
            figures, claim, header = tasks.get(attempt.task.name), attempt.claim, attempt.header
            ended = attempt.ended_seconds
            if figures is None or ended is None or not attempt.started:
                continue
            figures.outcomes[
                "cancelled" if attempt.stop == "cancel" else attempt.ending.outcome
            ] += 1

            duration = ended - claim.seconds
            figures.durations[bisect_left(BOUNDS, duration)] += 1
            figures.duration_sum += duration

            # A slot that was planned late has been due since its own time.
            due = header.due_at or (header.role == "slot" and header.fire_time) or header.due
            delay = (claim.now - due) / 1000 if claim.now > due else 0.0
            figures.delays[bisect_left(BOUNDS, delay)] += 1
            figures.delay_sum += delay

    def add_to(self, families: Families) -> None:
        tasks = self._tasks.items()
        families.counter(
            "run_attempts",
            "Attempts that this worker has ended, by outcome.",
            {(name, outcome): n for name, each in tasks for outcome, n in each.outcomes.items()},
            ["task", "outcome"],
        )
        families.histogram(
            "run_duration_seconds",
            "From an attempt's claim to its handler's return.",
            BOUNDS,
            {(name,): (each.durations[:], each.duration_sum) for name, each in tasks},
            ["task"],
        )
        families.histogram(
            "run_start_delay_seconds",
            "From when an attempt was due to its claim.",
            BOUNDS,
            {(name,): (each.delays[:], each.delay_sum) for name, each in tasks},
            ["task"],
        )
