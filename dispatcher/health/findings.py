"""What a check reports, and the words that checks share."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from dispatcher.model.durations import format_millis

_NAMES_SHOWN = 5


class Verdict(StrEnum):
    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"
    """Work is not being done, or can be lost at any moment."""


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    verdict: Verdict
    detail: str
    mend: str | None = None
    see: str | None = None
    """The dashboard's page that shows it in full, such as "runs?status=lost"."""


def needing_attention(findings: Iterable[Finding]) -> list[Finding]:
    """Problems first."""
    trouble = [each for each in findings if each.verdict != Verdict.OK]
    return sorted(trouble, key=lambda each: each.verdict != Verdict.PROBLEM)


def some(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more


def span(seconds: float) -> str:
    """Rounded to what a reader needs."""
    step = 1 if seconds < 3600 else 60 if seconds < 86_400 else 3600
    return format_millis(round(seconds / step) * step * 1000) if seconds >= 1 else "under 1s"
