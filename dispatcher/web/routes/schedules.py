"""`/v1/schedules`. An id is the rest of the path, slashes and all; only actions are POSTs."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field

from dispatcher.model.names import check_reason
from dispatcher.model.records import ScheduleInfo
from dispatcher.model.schedule import MissedRunPolicy, Overlap
from dispatcher.model.search import BulkReport
from dispatcher.model.slot_plans import BackfillPreview, SchedulePreview
from dispatcher.store.schedule_search import ScheduleGroup
from dispatcher.web.bodies import JsonRoute
from dispatcher.web.polls import while_connected
from dispatcher.web.problems import blaming
from dispatcher.web.routes.shapes import (
    Body,
    Cursor,
    Duration,
    Instant,
    Limit,
    Paged,
    ScheduleId,
    Started,
    TaskName,
    TheClient,
    checked_by,
)

router = APIRouter(prefix="/v1", tags=["schedules"], route_class=JsonRoute)


class NewSchedule(Body):
    """Exactly one of `every`, `interval`, `at`, `cron` and `cadence`."""

    task: TaskName
    args: dict[str, Any] | None = None
    every: Duration | None = None
    interval: Duration | None = None
    at: str | None = Field(None, description='Daily, as "17:00", or once, as an ISO 8601 time.')
    cron: str | None = Field(None, examples=["0 2 * * *"])
    cadence: dict[str, Any] | None = Field(None, description="`{}` is the default cadence.")
    after: Duration | None = None
    max_repeats: int | None = None
    timezone: str | None = Field(None, examples=["Europe/Berlin"])
    jitter: Duration | None = None
    overlap: str | None = Field(None, examples=list(Overlap))
    missed_run_policy: str | None = Field(None, examples=list(MissedRunPolicy))
    max_backfill: int | None = None
    grace: Duration | None = None
    watch: TaskName | None = Field(None, description="A task whose changes wake the schedule.")
    watch_every: Duration | None = None
    budget: str | dict[str, Any] | None = Field(None, examples=["5/1d", "500000 tokens/1h"])
    rearm: bool = Field(False, description="Make a one-time schedule that has fired fire again.")


class Wake(Body):
    reason: Annotated[str, checked_by(lambda text: check_reason(text, "A wake"))] = "woken by HTTP"
    delay: Duration | None = Field(None, description="Books a reminder for this much later.")


class Backfill(Body):
    """A time that names no zone is in the schedule's."""

    start: Instant
    end: Instant


class Backfilled(BaseModel):
    ids: list[str] = Field(description="The runs' ids, oldest slot first.")


@router.get("/schedules")
async def list_schedules(
    client: TheClient,
    request: Request,
    prefix: str | None = None,
    search: Annotated[str | None, Query(description="In the id or the task, in any case.")] = None,
    among: ScheduleGroup | None = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Paged[ScheduleInfo]:
    """In the order of their ids."""
    async with while_connected(request):
        page = await client.schedules.list(
            prefix=prefix, search=search, among=among, limit=limit, cursor=cursor
        )
    return Paged(items=page, cursor=page.cursor)


@router.get("/schedules/{id:path}")
async def get_schedule(client: TheClient, id: ScheduleId) -> ScheduleInfo:
    return await client.schedules.get(id)


@router.put("/schedules/{id:path}")
async def put_schedule(client: TheClient, id: ScheduleId, body: NewSchedule) -> ScheduleInfo:
    """Create or edit a schedule. An edit keeps its pause and iteration."""
    return await client.schedules.put(id, **dict(body))


@router.post("/schedules/{id:path}/preview")
async def preview_schedule(client: TheClient, id: ScheduleId, body: NewSchedule) -> SchedulePreview:
    """The next slots that a `PUT` of this body would give. Nothing is stored."""
    return await client.schedules.preview(id, **dict(body))


@router.delete("/schedules/{id:path}", status_code=204)
async def delete_schedule(client: TheClient, id: ScheduleId) -> None:
    """Remove a run-time or retired schedule. A started run goes on."""
    await client.schedules.delete(id)


@router.post("/schedules/{id:path}/pause")
async def pause_schedule(client: TheClient, id: ScheduleId) -> ScheduleInfo:
    """Start no more runs until it is resumed."""
    await client.schedules.pause(id)
    return await client.schedules.get(id)


@router.post("/schedules/{id:path}/resume")
async def resume_schedule(client: TheClient, id: ScheduleId) -> ScheduleInfo:
    """Go on from the next future slot."""
    await client.schedules.resume(id)
    return await client.schedules.get(id)


@router.post("/schedules/{id:path}/wake")
async def wake_schedule(
    client: TheClient, id: ScheduleId, body: Wake | None = None
) -> ScheduleInfo:
    """End the sleep now, or run once more after the run that is in flight; or book a reminder."""
    await client.wake(id, **dict(body or Wake()))
    return await client.schedules.get(id)


@router.post("/schedules/{id:path}/trigger")
async def trigger_schedule(client: TheClient, id: ScheduleId) -> Started:
    """Run it once now, paused or not."""
    return Started(id=(await client.schedules.trigger(id)).id)


@router.post("/schedules/{id:path}/backfill")
async def backfill_schedule(client: TheClient, id: ScheduleId, body: Backfill) -> Backfilled:
    """Run the past slots from `start` to `end`, both included, one at a time."""
    with blaming("start"):
        runs = await client.schedules.backfill(id, body.start, body.end)
    return Backfilled(ids=[run.id for run in runs])


@router.post("/schedules/{id:path}/backfill/stop")
async def stop_backfill(client: TheClient, id: ScheduleId) -> BulkReport:
    """Cancel the backfilled runs that have not started."""
    return await client.schedules.stop_backfill(id)


# Not under /schedules, where any path may be a schedule's id.
@router.get("/backfill")
async def preview_backfill(
    client: TheClient, schedule: ScheduleId, start: Instant, end: Instant
) -> BackfillPreview:
    """The slots of a range: which have run before, and which a backfill would run.

    A time that names no zone is in the schedule's.
    """
    with blaming("start"):
        return await client.schedules.preview_backfill(schedule, start, end)
