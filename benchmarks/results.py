"""What a suite measured and what follows from it, as saved in the JSON file."""

import statistics
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

Verdict = Literal["met", "missed", "undecided"]


class Cell(BaseModel):
    """One subject's samples, a round each, or the reason why it has none."""

    samples: list[float] = []
    failed: str | None = None
    absent: str | None = None

    @property
    def median(self) -> float | None:
        return statistics.median(self.samples) if self.samples else None


class Figure(BaseModel):
    """One quantity, measured for several subjects: systems, sizes or settings."""

    name: str
    unit: str
    cells: dict[str, Cell] = {}

    def add(self, subject: str, value: float) -> None:
        cell = self.cells.setdefault(subject, Cell())
        if cell.failed is None:
            cell.samples.append(value)

    def fail(self, subject: str, reason: str) -> None:
        """A subject that fails in any round loses the samples of its other rounds too."""
        self.cells[subject] = Cell(failed=reason)

    def median(self, subject: str) -> float | None:
        return self.cells.get(subject, Cell()).median

    def ratio(self, subject: str, to: str) -> float | None:
        top, bottom = self.median(subject), self.median(to)
        return top / bottom if top is not None and bottom else None


class Target(BaseModel):
    what: str
    value: float | None
    unit: str
    relation: Literal["at least", "at most", "under"]
    bound: float
    note: str = ""
    # False when a peer that might have set the bar has no figure.
    complete: bool = True

    @property
    def verdict(self) -> Verdict:
        if self.value is None:
            return "undecided"
        holds = {
            "at least": self.value >= self.bound,
            "at most": self.value <= self.bound,
            "under": self.value < self.bound,
        }[self.relation]
        if not holds:
            return "missed"
        return "met" if self.complete else "undecided"


class Conditions(BaseModel):
    date: str
    machine: str
    software: str
    rounds: int
    scale: float
    # The share of all cores that other programs were using just before or just after the suite.
    busy: float = 0
    seconds: float = 0


class SuiteResult(BaseModel):
    title: str
    conditions: Conditions
    figures: list[Figure] = []
    targets: list[Target] = []
    versions: dict[str, str] = {}
    failed: str | None = None

    @property
    def passed(self) -> bool:
        cells = (cell for figure in self.figures for cell in figure.cells.values())
        return (
            self.failed is None
            and not any(cell.failed for cell in cells)
            and all(target.verdict == "met" for target in self.targets)
        )


class Results(BaseModel):
    """A suite is replaced whole, so no ratio ever mixes figures from two runs."""

    suites: dict[str, SuiteResult] = {}

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.model_dump_json(indent=1, exclude_defaults=True) + "\n")
