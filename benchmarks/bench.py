"""What a suite is handed: sizes, rounds, and somewhere to put its figures and targets."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from benchmarks.results import Figure, SuiteResult, Target
from benchmarks.systems import DISPATCHER, System


@dataclass
class Bench:
    result: SuiteResult
    systems: Sequence[System]

    def rounds(self) -> range:
        return range(self.result.conditions.rounds)

    def compare_with(self, peers: Collection[System]) -> None:
        """Leave out the other peers, which would set no bar in this suite."""
        self.systems = [each for each in self.systems if each is DISPATCHER or each in peers]

    def size(self, full: float, least: int = 1) -> int:
        """An amount of work, scaled by `--scale`."""
        return max(least, round(full * self.result.conditions.scale))

    def figure(self, name: str, unit: str) -> Figure:
        figure = Figure(name=name, unit=unit)
        self.result.figures.append(figure)
        return figure

    def target(
        self,
        what: str,
        value: float | None,
        relation: Literal["at least", "at most", "under"],
        bound: float,
        unit: str = "x",
    ) -> Target:
        target = Target(what=what, value=value, relation=relation, bound=bound, unit=unit)
        self.result.targets.append(target)
        return target
