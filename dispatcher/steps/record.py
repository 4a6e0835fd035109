"""What a durable run has stored so far, and the forms in which it is stored.

A field is a kind, a name and a count, with tabs between. An effect's entry is an empty list, and
its value has the ids of the effects of that name from that count on. A child's ending is a value
with no entry, under its wait's field, a `#` and its place in the list.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

import orjson

from dispatcher.model.header import Header
from dispatcher.store.core import Store

MAX_STEPS = 10_000
MAX_BYTES = 64 * 1024 * 1024
LEAST_BYTES = 256
"""What any value counts for, which also bounds how many there can be."""

Status = Literal["succeeded", "failed", "retrying", "timed_out", "cancelled"]


class StepsHeader(Header):
    """Only scripts read these."""

    wait: Mapping[str, Any] | None = None
    failed_steps: Sequence[str] = ()
    awaited: bool = False


class Identity:
    __slots__ = ("field", "kind", "name")

    def __init__(self, kind: str, name: str, earlier: int = 0) -> None:
        """`earlier` is how many of this kind and name the handler had called before."""
        self.kind, self.name, self.field = kind, name, f"{kind}\t{name}\t{earlier}"

    def __str__(self) -> str:
        if self.kind == "step":
            return f"Step {self.name!r}"
        return f"ctx.{self.kind}({self.name})" if self.name else f"ctx.{self.kind}"


class Entry(NamedTuple):
    order: int
    started_at: int
    ended_at: int
    status: Status
    failures: int = 0
    error: str | None = None

    def dump(self) -> str:
        return orjson.dumps(self[:] if self.failures else self[:4]).decode()


class Record:
    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self.values: dict[str, bytes] = {}
        self.effects: dict[str, str] = {}
        """By field, the id of each effect that has committed."""
        self.size = 0

    @property
    def room(self) -> int:
        return MAX_BYTES - self.size

    def count(self, value: bytes) -> None:
        self.size += max(len(value), LEAST_BYTES)

    @classmethod
    async def load(cls, store: Store, id: str) -> Self:
        self, entries = cls(), dict[bytes, bytes]()
        cursors = {"entries": "0", "values": "0"}
        while cursors:
            answer, texts = await store.call("steps/load", {"id": id, "cursors": cursors})
            cursors, split = answer["cursors"], answer["entries"]
            entries.update(zip(texts[:split:2], texts[1:split:2], strict=True))
            fields = map(bytes.decode, texts[split::2])
            self.values.update(zip(fields, texts[split + 1 :: 2], strict=True))
        entries.pop(b"", None)
        for value in self.values.values():
            self.count(value)
        for field, stored in entries.items():
            if entry := orjson.loads(stored):
                self.entries[field.decode()] = Entry(*entry)
            else:
                self._read_effects(field.decode())
        return self

    def _read_effects(self, field: str) -> None:
        kind, name, first = field.split("\t")
        for earlier, id in enumerate(orjson.loads(self.values.pop(field)), int(first)):
            self.effects[Identity(kind, name, earlier).field] = id
