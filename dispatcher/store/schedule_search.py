"""Finds schedules by their state and by text, in slices that are short for Redis."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from dispatcher.model.durations import DAY, SECOND
from dispatcher.model.lateness import LATE_SECONDS
from dispatcher.model.records import Page, ScheduleInfo
from dispatcher.store import schedules
from dispatcher.store.core import Store

ScheduleGroup: TypeAlias = Literal["missed", "late", "paused", "broken", "declared"]

_MISSED_IS_NEWS_FOR = 7 * DAY
_LAST_CHARACTER = chr(0x10FFFF)
_READ_AT_ONCE = 100


@dataclass(frozen=True, slots=True)
class ScheduleFilter:
    prefix: str | None = None
    search: str | None = None
    among: ScheduleGroup | None = None

    def is_mentioned_by(self, id: str, task: str) -> bool:
        text = (self.search or "").casefold()
        return text in id.casefold() or text in task.casefold()


async def find(
    store: Store, wanted: ScheduleFilter, after: str | None, limit: int
) -> Page[ScheduleInfo]:
    """In the order of their ids."""
    beyond = wanted.prefix + _LAST_CHARACTER if wanted.prefix else None
    found = list[ScheduleInfo]()
    if wanted.search or wanted.among:
        async for ids in _candidates(store, wanted, after, beyond):
            while ids and len(found) <= limit:
                found += [
                    each
                    for each in await schedules.read(store, ids=ids[:_READ_AT_ONCE])
                    if wanted.is_mentioned_by(each.id, each.task)
                    and (wanted.among != "late" or each.late)
                ]
                del ids[:_READ_AT_ONCE]
            if len(found) > limit:
                break
    else:
        found = await schedules.read(
            store, prefix=wanted.prefix, beyond=beyond, after=after, limit=limit + 1
        )
    return Page(found[:limit], found[limit - 1].id if len(found) > limit else None)


async def _candidates(
    store: Store, wanted: ScheduleFilter, after: str | None, beyond: str | None
) -> AsyncIterator[list[str]]:
    if wanted.among == "declared" or wanted.among == "broken":  # each has an index of its own
        ids = [id async for some in schedules.scan_ids(store, wanted.among) for id in some]
        yield sorted(id for id in ids if id.startswith(wanted.prefix or "") and id > (after or ""))
        return
    request = {
        "from": wanted.prefix,
        "beyond": beyond,
        "among": wanted.among,
        "late_by": LATE_SECONDS * SECOND,
        "missed_for": _MISSED_IS_NEWS_FOR,
    }
    while True:
        answer = (await store.call("find_schedules", request | {"after": after})).answer
        rows = answer["rows"]
        yield [row["id"] for row in rows if wanted.is_mentioned_by(row["id"], row.get("task", ""))]
        if (after := answer.get("last")) is None:
            return
