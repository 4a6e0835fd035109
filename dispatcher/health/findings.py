"""What a check reports, and the words that checks share."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from dispatcher.model.durations import format_millis

_NAMES_SHOWN = 5


class Verdict(StrEnum):
    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"
    """Work is not being done, or can be lost at any moment."""

    @property
    def level(self) -> int:
        return list(Verdict).index(self)


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    verdict: Verdict
    detail: str
    mend: str | None = None
    see: str | None = None
    """The dashboard's page that shows it in full, such as "runs?status=lost"."""


@dataclass(frozen=True, slots=True)
class Judgement:
    verdict: Verdict
    """The worst of the findings'."""
    findings: list[Finding]
    """The worst first."""

    @classmethod
    def of(cls, findings: Iterable[Finding]) -> Self:
        ranked = sorted(findings, key=lambda each: -each.verdict.level)
        return cls(ranked[0].verdict, ranked)

    @property
    def needing_attention(self) -> list[Finding]:
        return [each for each in self.findings if each.verdict != Verdict.OK]


def some(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more


def span(seconds: float) -> str:
    """Rounded to what a reader needs."""
    step = 1 if seconds < 3600 else 60 if seconds < 86_400 else 3600
    return format_millis(round(seconds / step) * step * 1000) if seconds >= 1 else "under 1s"
