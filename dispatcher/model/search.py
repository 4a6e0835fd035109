"""What a listing of runs is narrowed by, and what listings and bulk acts report."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from pydantic import BaseModel

from dispatcher.model.names import shown
from dispatcher.model.payloads import dump_value, load_value, storable_text
from dispatcher.model.records import Page, RunInfo, RunStatus
from dispatcher.model.redaction import REDACTED, hide_arguments

Among: TypeAlias = Literal[RunStatus, "retrying"]
"""Retrying runs are waiting or running ones whose last attempt failed."""

MAX_TEXT_LENGTH = 2000


class RunPage(Page[RunInfo]):
    """`looked_at` is how many runs were gone through to fill it."""

    def __init__(self, items: Iterable[RunInfo] = (), cursor: str | None = None) -> None:
        super().__init__(items, cursor)
        self.looked_at = 0


class Selection(BaseModel):
    """The runs that matched at one time. An act on these ids touches no other."""

    ids: list[str]
    """In the order of enqueueing."""
    may_have_run: int
    """How many of them are at-most-once and have been started."""


class BulkReport(BaseModel):
    done: list[str] = []
    refused: dict[str, str] = {}
    """Why, by run id."""
    stopping: list[str] = []
    """Those of `done` that were running. Each ends when its handler has stopped."""
    interruption: str | None = None
    """Why the act did not get to the end. Doing it again is safe."""


@dataclass(frozen=True, slots=True)
class RunFilter:
    """A run matches if it fits all that is given."""

    task: str | None = None
    queue: str | None = None
    schedule: str | None = None
    parent: str | None = None
    key: str | None = None
    since: int | None = None
    """With `until`: when it ended, or started if it is running, or is due if it is waiting."""
    until: int | None = None
    search: str | None = None
    cause: str | None = None
    """That of a `FailureGroup`."""

    def __post_init__(self) -> None:
        for name in ("task", "queue", "schedule", "parent", "key", "search", "cause"):
            check_text(getattr(self, name), name)
        if self.since is not None and self.until is not None and self.since > self.until:
            raise ValueError("since: must not be after until.")


def check_text(text: object, name: str) -> None:
    if text is None or (isinstance(text, str) and storable_text(text, MAX_TEXT_LENGTH) == text):
        return
    raise ValueError(
        f"{name}: must be text of at most {MAX_TEXT_LENGTH:,} characters, but got {shown(text)}."
    )


def arguments_mention(stored: bytes, redacted: Collection[str], text: str) -> bool:
    """In any case, and whether the text is typed as its value is or as JSON spells it."""
    # Other producers may escape what we do not, so such arguments are spelled afresh.
    if redacted or b"\\" in stored:
        try:
            visible = hide_arguments(load_value(stored), redacted)
            if redacted and isinstance(visible, dict):
                visible = {name: value for name, value in visible.items() if value != REDACTED}
            stored = dump_value(visible)
        except ValueError:
            return False
    haystack, needle = stored.decode(errors="replace").casefold(), text.casefold()
    return needle in haystack or ("\\" in haystack and _as_json(needle) in haystack)


def _as_json(text: str) -> str:
    return dump_value(text)[1:-1].decode()
