"""Groups the runs that failed for one reason."""

import functools
import hashlib
import re
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias

from pydantic import BaseModel

from dispatcher.model.times import to_datetime

Trouble: TypeAlias = Literal["failed", "lost", "retrying"]

_LINE_LENGTH = 300
# Ids and numbers, which differ between runs that fail for one reason. A status code is the reason.
_PARTICULARS = re.compile(
    r"(?P<kept>\b(?:http|status|code|errno|error|signal)\W{1,3}\d{1,3}\b)"
    r"|\b0x[0-9a-f]+\b|\b(?=[a-f-]{0,35}\d)[0-9a-f-]{8,}\b|(?<![a-z\d])\d+",
    re.IGNORECASE,
)


class FailureGroup(BaseModel):
    """Runs of one task whose errors differ at most in numbers and ids."""

    task: str
    cause: str
    """With `task`, a filter for exactly these runs."""
    error: str
    """The first line of the latest one's."""
    run_id: str
    """Of the latest."""
    count: int
    first_at: datetime
    last_at: datetime


class Failures(BaseModel):
    status: Trouble
    total: int
    """The runs of that status on record, of every task."""
    looked_at: int
    complete: bool
    """False if only the newest were read."""
    tasks: dict[str, int]
    """Counts by task, largest first."""
    groups: list[FailureGroup]
    """Largest first."""


@dataclass(slots=True)
class _Group:
    error: str
    run_id: str
    last_at: int
    first_at: int
    count: int = 0


class Tally:
    """Takes failures from the newest to the oldest."""

    def __init__(self) -> None:
        self._groups: dict[tuple[str, str], _Group] = {}

    def add(self, id: str, task: str, error: str, at: int) -> None:
        name = task, cause_of(error)
        group = self._groups.setdefault(name, _Group(_first_line(error), id, at, at))
        group.first_at = at
        group.count += 1

    def groups(self) -> list[FailureGroup]:
        ranked = sorted(self._groups.items(), key=lambda item: -item[1].count)
        return [
            FailureGroup(
                task=task,
                cause=cause,
                error=group.error,
                run_id=group.run_id,
                count=group.count,
                first_at=to_datetime(group.first_at),
                last_at=to_datetime(group.last_at),
            )
            for (task, cause), group in ranked
        ]

    def tasks(self) -> dict[str, int]:
        counts = Counter[str]()
        for (task, _), group in self._groups.items():
            counts[task] += group.count
        return dict(counts.most_common())


def cause_of(error: str) -> str:
    """A short name for what the errors of runs that failed for one reason have in common."""
    return _name_pattern(_first_line(error))


@functools.lru_cache(maxsize=1024)
def _name_pattern(line: str) -> str:
    pattern = _PARTICULARS.sub(lambda match: match["kept"] or "#", line)
    return hashlib.blake2b(pattern.encode(errors="replace"), digest_size=6).hexdigest()


def _first_line(error: str) -> str:
    return error.strip().partition("\n")[0][:_LINE_LENGTH]
