"""Reading stored entries: one type a page at a time, or several types merged in order."""

import asyncio
import math
from bisect import bisect_left
from collections.abc import AsyncGenerator, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import orjson

from dispatcher.board.rules.artifacts import Entry, Position
from dispatcher.board.rules.errors import WindowTrimmed
from dispatcher.board.rules.views import Span
from dispatcher.model.times import to_datetime
from dispatcher.store.core import Store

PAGE = 500
# Payloads may grow at any point, so a page that is sized by the one before stays well short.
_DIRECT_PAGE = 250
_DIRECT_BYTES = 1024 * 1024

_Row: TypeAlias = tuple[bytes, bytes, bytes, bytes]
"""An entry's id, correlation id, about and payload."""


class Outline(NamedTuple):
    now: int
    head: Position
    type_names: list[str]
    positions: dict[str, Position]
    overtaken: list[str]
    """The types in which retention has passed a schedule's own position."""


async def outline(
    store: Store, agent: str | None = None, tracked: Sequence[str] = (), schedule: str | None = None
) -> Outline:
    request = {"agent": agent, "tracked": tracked, "schedule": schedule}
    answer = (await store.call("board/outline", request)).answer
    positions = dict(zip(tracked, map(Position.parse, answer["positions"]), strict=True))
    head, type_names = Position.parse(answer["head"]), sorted(answer["types"])
    return Outline(answer["now"], head, type_names, positions, [*answer["overtaken"]])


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
    mean_bytes: int | None = None
    """Of the payloads in the page before."""

    async def fill(self, store: Store, reverse: bool, count: int) -> None:
        span = self.span
        # Only the script can size a first page, use the index, or tell that a window is whole.
        if self.mean_bytes is None or span.correlation_id is not None or span.window is not None:
            rows, self.more = await _read_by_script(store, span, reverse, count)
        else:
            count = min(count, _DIRECT_PAGE, math.ceil(_DIRECT_BYTES / (self.mean_bytes + 1)))
            rows, self.more = await _read_directly(store, span, reverse, count)
        self.buffer = _entries(span.type_name, rows)
        if self.more:
            self.mean_bytes = sum([len(entry.payload) for entry in self.buffer]) // len(self.buffer)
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


async def _read_by_script(
    store: Store, span: Span, reverse: bool, count: int
) -> tuple[Iterable[_Row], bool]:
    """A page, and whether there may be more."""
    request = {
        "type": span.type_name,
        "after": str(span.after),
        "upto": str(span.upto),
        "count": count,
        "reverse": reverse,
        "correlation_id": span.correlation_id,
    }
    answer, flat = await store.call("board/read", request)
    if not (reverse and answer["more"]):
        _check_window(span, Position.parse(answer["trimmed"]))
    return zip(flat[::4], flat[1::4], flat[2::4], flat[3::4], strict=True), answer["more"]


async def _read_directly(
    store: Store, span: Span, reverse: bool, count: int
) -> tuple[Iterable[_Row], bool]:
    """The same for a fraction of Redis's time, most of which goes on copying through Lua."""
    stream, after, upto = store.key("board", span.type_name), f"({span.after}", str(span.upto)
    command = ("XREVRANGE", stream, upto, after) if reverse else ("XRANGE", stream, after, upto)
    stored = await store.read((*command, "COUNT", count))
    return [(id, fields[3], fields[5], fields[7]) for id, fields in stored], len(stored) == count


def _check_window(span: Span, trimmed: Position) -> None:
    if span.window is not None and trimmed > max(span.window, span.after):
        raise WindowTrimmed(
            f"The within= window on {span.type_name} is not whole: retention has trimmed "
            f"artifacts in it, up to {to_datetime(trimmed.ms):%Y-%m-%d %H:%M:%S} UTC. Shorten the "
            f"window, or keep more with app.retain({span.type_name}, age=..., count=...)."
        )


def _entries(type_name: str, rows: Iterable[_Row]) -> list[Entry]:
    entries = []
    for id, correlation_id, about, payload in rows:
        producer, tags, depth, run_id, carried = _read_about(about)
        label = correlation_id.decode("utf-8", "replace")
        entries.append(
            Entry(id.decode(), type_name, payload, producer, tags, label, depth, run_id, carried)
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
