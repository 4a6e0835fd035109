"""The ids of runs without their payloads: for listing, and for acting on very many."""

from collections.abc import AsyncIterator
from typing import Any, TypeAlias

from dispatcher.model.records import RunStatus
from dispatcher.store.core import Store
from dispatcher.store.places import is_line, read_places

Cursor: TypeAlias = dict[str, str]

_PAGE = 1000
_PLACES_IN_A_CALL = 200


async def pages(store: Store, status: RunStatus, **filters: str | None) -> AsyncIterator[list[str]]:
    """Ended runs come newest first. A filtered page can be empty and still not be the last."""
    cursor = None
    while True:
        ids, cursor = await page(store, status, _PAGE, cursor, **filters)
        yield ids
        if cursor is None:
            return


async def page(
    store: Store, status: RunStatus, limit: int, cursor: Cursor | None, **filters: str | None
) -> tuple[list[str], Cursor | None]:
    """See list_runs.lua."""
    request: dict[str, Any] = {"status": status, "cursor": cursor, **filters}
    shares = await _shares_of_places(store, cursor, filters) if status == "waiting" else [{}]
    ids: list[str] = []
    for share in shares:
        answer = (
            await store.call("list_runs", request | share | {"limit": limit - len(ids)})
        ).answer
        ids += answer["ids"]
        if "cursor" in answer:
            return ids, answer["cursor"]
    return ids, None


async def _shares_of_places(
    store: Store, cursor: Cursor | None, filters: dict[str, str | None]
) -> list[dict[str, Any]]:
    """The lanes and then the lines that are still to be walked, as many as a call may take."""
    start = ("line" in cursor, cursor.get("line") or cursor["lane"]) if cursor else (False, "")
    places = sorted(
        (is_line(row), row["name"])
        for row in await read_places(store)
        # A line names the task that its schedule has now, which its runs' may not be.
        if is_line(row) or all(filters.get(name) in (None, row[name]) for name in ("task", "queue"))
    )
    ahead = [{"line" if line else "lane": name} for line, name in places if (line, name) >= start]
    return [
        {"places": ahead[first : first + _PLACES_IN_A_CALL]}
        for first in range(0, len(ahead), _PLACES_IN_A_CALL)
    ]
