"""The ids of runs without their payloads, for acting on very many."""

from collections.abc import AsyncIterator

from dispatcher.model.records import RunStatus
from dispatcher.store.core import Store

_PAGE = 1000


async def pages(store: Store, status: RunStatus, **filters: str | None) -> AsyncIterator[list[str]]:
    """Ended runs come newest first. A filtered page can be empty and still not be the last."""
    cursor = None
    while True:
        request = {"status": status, "limit": _PAGE, "cursor": cursor, **filters}
        answer = (await store.call("list_runs", request)).answer
        yield list(answer["ids"])
        if not (cursor := answer.get("cursor")):
            return
