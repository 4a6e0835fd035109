"""Finds runs in slices that are short for Redis: for listing, and for acting on very many."""

import base64
import binascii
import math
from collections.abc import AsyncIterator, Sequence
from typing import Any, NamedTuple, NotRequired, TypeAlias, TypedDict

import orjson

from dispatcher.model.failures import Failures, Tally, Trouble, cause_of
from dispatcher.model.search import Among, RunFilter, arguments_mention
from dispatcher.store.core import Store
from dispatcher.store.places import is_line, read_places

_Cursor: TypeAlias = dict[str, str]

BAD_CURSOR = "cursor: pass the cursor of the page before, with the same filters."
_SLICE = 1000
_PLACES_IN_A_CALL = 200
_CURSOR_FIELDS = {
    "running": [{"id", "session"}],
    "waiting": [{"id", "score", "lane"}, {"id", "line"}],
}
_CHECKED_BY_REDIS = ("task", "queue", "schedule", "parent", "key", "since")


class Row(TypedDict):
    """See find_runs.lua."""

    id: str
    enqueued_at: int
    claimed_once: NotRequired[bool]
    task: NotRequired[str]
    at: NotRequired[int]
    error: NotRequired[str]
    redact: NotRequired[list[str]]
    cursor: NotRequired[_Cursor]


class Slice(NamedTuple):
    """It can be empty and still have a cursor."""

    rows: list[Row]
    cursor: str | None
    looked_at: int

    @property
    def ids(self) -> list[str]:
        return [row["id"] for row in self.rows]


class Walk:
    """Goes through the matching runs of one status. Ended runs come newest first."""

    def __init__(
        self, store: Store, among: Among, wanted: RunFilter, *, with_errors: bool = False
    ) -> None:
        self._store, self._among, self._wanted = store, among, wanted
        self._is_sifted = bool(wanted.search) or wanted.cause is not None
        self._request = {name: getattr(wanted, name) for name in _CHECKED_BY_REDIS} | {
            "status": among,
            "ending": wanted.until,
            "with_errors": with_errors or self._is_sifted or None,
            "with_args": bool(wanted.search) or None,
        }
        self._places: list[tuple[bool, str]] | None = None

    async def __aiter__(self) -> AsyncIterator[Slice]:
        found = await self.slice(_SLICE)
        yield found
        while found.cursor is not None:
            yield (found := await self.slice(_SLICE, found.cursor))

    async def slice(self, limit: int, cursor: str | None = None) -> Slice:
        after = self._read_cursor(cursor)
        rows, looked_at = list[Row](), 0
        async for share in self._shares(after):
            most = _SLICE if self._is_sifted else limit - len(rows)
            request = self._request | share | {"cursor": after, "limit": most}
            answer, arguments = await self._store.call("find_runs", request)
            rows += self._sift(answer["rows"], arguments)
            looked_at += answer["looked_at"]
            if surplus := rows[limit:]:
                cursor = _write_cursor(rows[limit - 1]["cursor"])
                return Slice(rows[:limit], cursor, looked_at - len(surplus))
            if "cursor" in answer:
                return Slice(rows, _write_cursor(answer["cursor"]), looked_at)
            if len(rows) == limit:
                return Slice(rows, _write_cursor(rows[-1]["cursor"]), looked_at)
        return Slice(rows, None, looked_at)

    def _sift(self, rows: Sequence[Row], arguments: Sequence[bytes | None]) -> list[Row]:
        """Scripts do not look into payloads, and know no case beyond ASCII."""
        text, cause = self._wanted.search, self._wanted.cause
        if text:
            rows = [
                row
                for row, stored in zip(rows, arguments, strict=True)
                if text.casefold() in row.get("error", "").casefold()
                or arguments_mention(stored or b"", row.get("redact", ()), text)
            ]
        return [row for row in rows if cause is None or cause == cause_of(row.get("error", ""))]

    async def _shares(self, cursor: _Cursor | None) -> AsyncIterator[dict[str, Any]]:
        """The lanes and then the lines that are still to be walked, as many as a call may take."""
        if self._among != "waiting" or self._wanted.key is not None:
            yield {}
            return
        if self._places is None:
            task, queue = self._wanted.task, self._wanted.queue
            self._places = sorted(
                (is_line(row), row["name"])
                for row in await read_places(self._store)
                # A line names the task that its schedule has now, which its runs' may not be.
                if is_line(row) or (task in (None, row["task"]) and queue in (None, row["queue"]))
            )
        start = (
            ("line" in cursor, cursor.get("line", cursor.get("lane"))) if cursor else (False, "")
        )
        ahead = [place for place in self._places if place >= start]
        for first in range(0, len(ahead), _PLACES_IN_A_CALL):
            share = ahead[first : first + _PLACES_IN_A_CALL]
            yield {"places": [{"line" if line else "lane": name} for line, name in share]}

    def _read_cursor(self, cursor: str | None) -> _Cursor | None:
        if cursor is None:
            return None
        by_key = self._wanted.key is not None
        forms = [{"id"}] if by_key else _CURSOR_FIELDS.get(self._among, [{"id", "score"}])
        try:
            fields = orjson.loads(base64.urlsafe_b64decode(cursor))
            is_whole = any(form <= fields.keys() for form in forms)
            is_text = all(isinstance(value, str) for value in fields.values())
            if is_whole and is_text and math.isfinite(float(fields.get("score", 0))):
                return {"partition": "", **fields}
        except (ValueError, AttributeError, binascii.Error):
            pass
        raise ValueError(BAD_CURSOR)


async def tally_failures(
    store: Store, status: Trouble, wanted: RunFilter, most: int | None = None
) -> Failures:
    """`most` is how many of the newest runs that match are to be read."""
    walk, tally = Walk(store, status, wanted, with_errors=True), Tally()
    left, looked_at, cursor = math.inf if most is None else most, 0, None
    while left:
        found = await walk.slice(int(min(left, _SLICE)), cursor)
        for row in found.rows:
            tally.add(row["id"], row["task"], row.get("error", ""), row["at"])
        left, looked_at = left - len(found.rows), looked_at + found.looked_at
        if (cursor := found.cursor) is None:
            break
    total = (await store.call("count_runs", {"status": status})).answer["count"]
    return Failures(
        status=status,
        total=total,
        looked_at=looked_at,
        complete=cursor is None or looked_at >= total,
        tasks=tally.tasks(),
        groups=tally.groups(),
    )


def _write_cursor(cursor: _Cursor) -> str:
    return base64.urlsafe_b64encode(orjson.dumps(cursor)).decode()
