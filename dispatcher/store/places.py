"""The lanes and lines in which runs wait."""

from typing import Any

from dispatcher.store.core import Store


async def read_places(store: Store, first: dict[str, Any] | None = None) -> list[dict[str, Any]]:
    """A row for each. `first` is a first page that is at hand."""
    page = first or (await store.call("read_places")).answer
    rows: dict[str, dict[str, Any]] = {}
    while True:
        rows |= {row["name"]: row for row in page["waiting"]}
        if "cursors" not in page:
            return list(rows.values())
        page = (await store.call("read_places", {"cursors": page["cursors"]})).answer


def is_line(row: dict[str, Any]) -> bool:
    return "priority" not in row
