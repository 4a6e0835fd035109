"""What the pages need to know about schedules, beyond the JSON API."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from fastapi import APIRouter

from dispatcher.cadence.sleeps import sleeps_in
from dispatcher.features import Client
from dispatcher.model.records import ScheduleInfo
from dispatcher.model.slot_plans import GRID_KINDS
from dispatcher.model.slots import slots_for
from dispatcher.model.times import to_datetime, to_epoch_millis
from dispatcher.runtime import runtime_of
from dispatcher.store import activity
from dispatcher.store.core import Store

PAGE = 25
NEXT_SLOTS = 5
_EVENTS_IN_A_ROW = 40
_EVENTS_ON_A_PAGE = 300
_NOT_IN_A_ROW = {"definition", "tracked_runs", "reminders"}


def routes(client: Client) -> APIRouter:
    router, runtime = APIRouter(), runtime_of(client)

    @router.get("/schedules")
    async def list_with_timelines(
        among: Literal["missed", "late", "paused", "broken", "declared"] | None = None,
        search: str | None = None,
        cursor: str | None = None,
    ) -> dict[str, Any]:
        page = await client.schedules.list(among=among, search=search, limit=PAGE, cursor=cursor)
        items = await _describe(runtime.store, page, _EVENTS_IN_A_ROW, _NOT_IN_A_ROW)
        return {"items": items, "cursor": page.cursor}

    @router.get("/schedule")
    async def read_with_timeline(id: str) -> dict[str, Any]:
        schedule = await client.schedules.get(id)
        (described,) = await _describe(runtime.store, [schedule], _EVENTS_ON_A_PAGE)
        events, cadence = described["events"], schedule.definition and schedule.definition.cadence
        return described | {
            "is_history_cut": bool(schedule.history_from) or len(events) == _EVENTS_ON_A_PAGE,
            "next_slots": _next_slots(schedule),
            "budgets": await client.budgets(schedule=id, task=schedule.task),
            "cache_ttl_seconds": cadence and cadence.cache_ttl.total_seconds(),
            "sleeps": sleeps_in(events, cadence) if cadence else [],
        }

    return router


async def _describe(
    store: Store, some: Sequence[ScheduleInfo], events: int, exclude: set[str] | None = None
) -> list[dict[str, Any]]:
    ids = [schedule.id for schedule in some]
    timelines = await activity.read_timelines(store, ids, limit=events)
    requests = await activity.read_requests(store, ids)
    return [
        schedule.model_dump(mode="json", exclude=exclude)
        | {
            "trigger": schedule.definition and schedule.definition.describe(),
            "timezone": schedule.definition.timezone if schedule.definition else "UTC",
            "events": timeline,
            "asked": asked,
        }
        for schedule, timeline, asked in zip(some, timelines, requests, strict=True)
    ]


def _next_slots(schedule: ScheduleInfo) -> list[datetime]:
    """Only a grid knows more than its next run."""
    definition, first = schedule.definition, schedule.next_fire_time
    if first is None or definition is None or schedule.registered_at is None or schedule.error:
        return []
    slots = [to_epoch_millis(first)]
    if definition.kind in GRID_KINDS:
        origin = to_epoch_millis(schedule.registered_at) + definition.after_ms
        series = slots_for(definition, origin)
        left = definition.max_repeats - schedule.iteration if definition.max_repeats else NEXT_SLOTS
        while len(slots) < min(left, NEXT_SLOTS):
            slots.append(series.after(slots[-1]))
    return [to_datetime(slot) for slot in slots]
