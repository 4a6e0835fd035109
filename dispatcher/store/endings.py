"""How an attempt ended, as plain data, and a batch of those as exchange.lua takes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal, TypeAlias

from dispatcher.store.core import Blobs, without_none

Outcome: TypeAlias = Literal[
    "succeeded", "retry", "failed", "interrupted", "suspended", "unstarted"
]


def pack_items(items: list[Any], blobs: Blobs) -> dict[str, Any]:
    return {"items": items}


@dataclass(frozen=True, eq=False)
class WriteKind:
    """Something that commits with an attempt. features.lua names the module that commits it."""

    name: str
    pack: Callable[[list[Any], Blobs], dict[str, Any]] = pack_items
    """Puts the items of many attempts, in their order, in the form that the module takes."""


_NO_WRITES: dict[WriteKind, Sequence[Any]] = {}


class Ending:
    __slots__ = ("delay", "notes", "outcome", "report", "work", "writes")

    def __init__(self, outcome: Outcome, report: bytes = b"{}", delay: int | None = None) -> None:
        self.outcome = outcome
        self.report = report
        """The result or the error, as it will be stored."""
        self.delay = delay
        """Before the run may start again."""
        self.writes: dict[WriteKind, Sequence[Any]] | None = None
        self.notes: dict[str, Any] | None = None
        self.work = 0
        """How many records its writes make."""

    def write(self, kind: WriteKind, items: Sequence[Any], records: int = 0) -> None:
        """`records` is how many the items make, if that is not one each."""
        self.work += records or len(items)
        if self.writes is None:
            self.writes = {kind: items}
        else:
            self.writes[kind] = [*self.writes.get(kind, ()), *items]

    def note(self, name: str, value: object) -> None:
        """Tell the hooks of this run something. Unlike a write, that keeps it out of a batch."""
        self.notes = {**(self.notes or {}), name: value}


def pack(endings: Sequence[Ending]) -> tuple[dict[str, Any], Blobs]:
    """The fields `all_alike`, `details` and `writes` of an exchange's request, and its blobs."""
    reports = [ending.report for ending in endings]
    all_alike = len(reports) > 1 and reports.count(reports[0]) == len(reports)
    blobs = Blobs(reports[:1] if all_alike else reports)
    details = [
        without_none({"n": n, "outcome": each.outcome, "delay": each.delay, "notes": each.notes})
        for n, each in enumerate(endings, 1)
        if each.outcome != "succeeded" or each.notes
    ]
    writes = pack_writes(endings, blobs)
    return {"all_alike": all_alike or None, "details": details or None, "writes": writes}, blobs


def pack_writes(endings: Sequence[Ending], blobs: Blobs) -> dict[str, Any] | None:
    """As lib/writes.lua takes them."""
    writes = {}
    written = [ending.writes or _NO_WRITES for ending in endings]
    for kind in set(chain.from_iterable(filter(None, written))):
        shares = [each.get(kind, ()) for each in written]
        packed = kind.pack(list(chain.from_iterable(shares)), blobs)
        writes[kind.name] = packed | {"counts": list(map(len, shares))}
    return writes or None
