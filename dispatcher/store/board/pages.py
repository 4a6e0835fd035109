"""Reading stored entries: one type a page at a time, or several types merged in order."""

import asyncio
from bisect import bisect_left
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

import orjson

from dispatcher.model.board.artifacts import Entry, Position
from dispatcher.model.board.errors import WindowTrimmed
from dispatcher.model.board.views import Span
from dispatcher.model.times import to_datetime
from dispatcher.store.core import Store

PAGE = 500


class Outline(NamedTuple):
    now: int
    head: Position
    type_names: list[str]
    positions: dict[str, Position]


async def outline(store: Store, agent: str | None = None, tracked: Sequence[str] = ()) -> Outline:
    answer = (await store.call("board_outline", {"agent": agent, "tracked": tracked})).answer
    positions = dict(zip(tracked, map(Position.parse, answer["positions"]), strict=True))
    return Outline(
        answer["now"], Position.parse(answer["head"]), sorted(answer["types"]), positions
    )


async def scan(
    store: Store, spans: Sequence[Span], *, reverse: bool = False, page: int | None = None
) -> AsyncGenerator[list[Entry], None]:
    """The entries of `spans` in the board's order, holding at most a page of each at a time."""
    sources = [_Source(span) for span in spans if span.after < span.upto]
    while sources:
        hungry = [source for source in sources if not source.buffer]
        await asyncio.gather(*(source.fill(store, reverse, page or PAGE) for source in hungry))
        # A source with more to come may yet yield anything beyond the end of its buffer.
        ends = [source.buffer[-1].position for source in sources if source.more]
        frontier = (max if reverse else min)(ends, default=None)
        ready = [entry for source in sources for entry in source.take(frontier, reverse)]
        if len(sources) > 1:
            ready.sort(key=attrgetter("position"), reverse=reverse)
        sources = [source for source in sources if source.more or source.buffer]
        if ready:
            yield ready


@dataclass
class _Source:
    span: Span
    buffer: list[Entry] = field(default_factory=list)
    more: bool = True

    async def fill(self, store: Store, reverse: bool, count: int) -> None:
        span = self.span
        request = {
            "type": span.type_name,
            "after": str(span.after),
            "upto": str(span.upto),
            "count": count,
            "reverse": reverse,
            "correlation_id": span.correlation_id,
        }
        answer, flat = await store.call("board_read", request)
        self.buffer = _entries(span.type_name, flat)
        self.more = answer["more"]
        if not (reverse and self.more):
            _check_window(span, Position.parse(answer["trimmed"]))
        if self.more:
            end = self.buffer[-1].position
            self.span = replace(span, upto=end.previous) if reverse else replace(span, after=end)
            self.more = self.span.after < self.span.upto

    def take(self, frontier: Position | None, reverse: bool) -> list[Entry]:
        def is_beyond(entry: Entry) -> bool:
            return frontier is not None and (
                entry.position < frontier if reverse else entry.position > frontier
            )

        count = bisect_left(self.buffer, True, key=is_beyond)
        taken, self.buffer = self.buffer[:count], self.buffer[count:]
        return taken


def _check_window(span: Span, trimmed: Position) -> None:
    if span.window is not None and trimmed > max(span.window, span.after):
        raise WindowTrimmed(
            f"The within= window on {span.type_name} is not whole: retention has trimmed "
            f"artifacts in it, up to {to_datetime(trimmed.ms):%Y-%m-%d %H:%M:%S} UTC. Shorten the "
            f"window, or keep more with app.retain({span.type_name}, age=..., count=...)."
        )


def _entries(type_name: str, flat: list[bytes]) -> list[Entry]:
    entries = []
    for id, correlation_id, about, payload in zip(*[iter(flat)] * 4, strict=True):
        producer, tags, depth, run_id, carried = _read_about(about)
        thread = correlation_id.decode("utf-8", "replace")
        entries.append(
            Entry(id.decode(), type_name, payload, producer, tags, thread, depth, run_id, carried)
        )
    return entries


@lru_cache(maxsize=256)
def _read_about(about: bytes) -> tuple[str, frozenset[str], int, str | None, Any]:
    try:
        fields = orjson.loads(about)
        tags, depth = frozenset(fields.get("tags", ())), int(fields.get("depth", 0))
        return fields["producer"], tags, depth, fields.get("run_id"), fields.get("carried")
    except (ValueError, KeyError, TypeError, AttributeError):
        return "?", frozenset(), 0, None, None  # The payload may still be good.
