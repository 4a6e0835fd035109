"""What the pages need to know about schedules, beyond the JSON API."""

from datetime import datetime
from typing import Any, Literal

from fastapi import APIRouter

from dispatcher.cadence import store as cadence
from dispatcher.features import Client
from dispatcher.model.records import Page, ScheduleInfo
from dispatcher.model.slots import slots_for
from dispatcher.model.times import to_datetime, to_epoch_millis
from dispatcher.runtime import runtime_of
from dispatcher.store import activity, schedules

PAGE = 25
NEXT_SLOTS = 5
_EVENTS_IN_A_ROW = 40
_EVENTS_ON_A_PAGE = 300


def routes(client: Client) -> APIRouter:
    router = APIRouter()

    @router.get("/schedules")
    async def list_with_timelines(
        among: Literal["declared", "broken"] | None = None,
        prefix: str | None = None,
        cursor: str | None = None,
    ) -> dict[str, Any]:
        store = runtime_of(client).store
        if among is None:
            page = await client.schedules.list(prefix=prefix, limit=PAGE, cursor=cursor)
        else:
            some = await activity.scan_schedules(store, among, cursor, about=PAGE)
            page = Page(await schedules.read(store, ids=some), some.cursor)
        ids = [schedule.id for schedule in page]
        timelines = await activity.read_timelines(store, ids, limit=_EVENTS_IN_A_ROW)
        items = [
            _described(schedule, exclude={"definition", "tracked_runs"}) | {"events": events}
            for schedule, events in zip(page, timelines, strict=True)
        ]
        return {"items": items, "cursor": page.cursor}

    @router.get("/schedule")
    async def read_with_timeline(id: str) -> dict[str, Any]:
        schedule = await client.schedules.get(id)
        (events,) = await activity.read_timelines(
            runtime_of(client).store, [id], limit=_EVENTS_ON_A_PAGE
        )
        cadence = schedule.definition and schedule.definition.cadence
        return _described(schedule) | {
            "events": events,
            "next_slots": _next_slots(schedule),
            "cache_ttl_seconds": cadence and cadence.cache_ttl.total_seconds(),
        }

    @router.get("/loops")
    async def find_loops() -> cadence.Loops:
        return await cadence.find_loops(runtime_of(client).store)

    return router


def _described(schedule: ScheduleInfo, exclude: set[str] | None = None) -> dict[str, Any]:
    definition = schedule.definition
    return schedule.model_dump(mode="json", exclude=exclude) | {
        "trigger": definition and definition.describe(),
        "jitter_ms": definition.jitter_ms if definition else 0,
    }


def _next_slots(schedule: ScheduleInfo) -> list[datetime]:
    """Only a grid knows more than its next run."""
    definition, first = schedule.definition, schedule.next_fire_time
    if first is None or definition is None or schedule.registered_at is None or schedule.error:
        return []
    slots = [to_epoch_millis(first)]
    if definition.kind in schedules.GRID_KINDS:
        origin = to_epoch_millis(schedule.registered_at) + definition.after_ms
        series = slots_for(definition, origin)
        left = definition.max_repeats - schedule.iteration if definition.max_repeats else NEXT_SLOTS
        while len(slots) < min(left, NEXT_SLOTS):
            slots.append(series.after(slots[-1]))
    return [to_datetime(slot) for slot in slots]
