"""`/v1/runs`. An id is the rest of the path, slashes and all; only actions are POSTs."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request
from pydantic import BaseModel, Field

from dispatcher.client.runs import MAX_PAGE, Filters
from dispatcher.model.durations import to_millis
from dispatcher.model.options import MAX_PRIORITY
from dispatcher.model.records import RunInfo
from dispatcher.model.search import Among, BulkReport, Selection
from dispatcher.model.user_headers import TRACE_HEADERS, check_headers
from dispatcher.runtime import runtime_of
from dispatcher.web.bodies import JsonRoute
from dispatcher.web.polls import while_connected
from dispatcher.web.problems import invalid
from dispatcher.web.routes.shapes import (
    Accepted,
    Body,
    Cursor,
    Duration,
    Instant,
    Limit,
    Paged,
    Started,
    TaskName,
    TheClient,
    checked_by,
    name_of,
)

LONGEST_WAIT_SECONDS = 300

router = APIRouter(prefix="/v1/runs", tags=["runs"], route_class=JsonRoute)


class NewRun(Body):
    task: TaskName
    args: dict[str, Any] | None = Field(None, description="The handler's parameters, by name.")
    delay: Duration | None = None
    at: Instant | None = None
    key: str | None = Field(None, description="No second run of the task starts with this key.")
    key_ttl: Duration | None = None
    debounce: Duration | None = Field(
        None, description="Run the key's last arguments after this much quiet."
    )
    debounce_max: Duration | None = None
    expires: Duration | None = Field(
        None, description="Cancel it if it has not started this long after it is due."
    )
    queue: Annotated[str, name_of("queue name")] | None = None
    priority: int | None = Field(None, ge=-MAX_PRIORITY, le=MAX_PRIORITY)
    headers: Annotated[dict[str, str], checked_by(check_headers)] | None = Field(
        None, description="For `ctx.headers`. The request's own `traceparent` is added."
    )


class Cancellation(BaseModel):
    cancelled: bool = Field(description="False if the run had already ended.")


class Found(Paged[RunInfo]):
    looked_at: int = Field(description="How many runs were gone through for this page.")


# Clients that are generated from the OpenAPI document know it by this name.
Found.__name__ = Found.__qualname__ = "Paged[RunInfo]"
Found.model_rebuild(force=True)


class Ids(Body):
    ids: list[str] = Field(max_length=MAX_PAGE)


_Moment = Annotated[
    str | None,
    Query(
        description='A time, or a duration back from now such as "15m". It is compared with a '
        "run's end, its start if it is running, or when it is due if it is waiting."
    ),
]


async def _filters(
    task: str | None = None,
    queue: str | None = None,
    schedule: str | None = None,
    parent: str | None = None,
    key: str | None = None,
    since: _Moment = None,
    until: _Moment = None,
    search: Annotated[str | None, Query(description="In the arguments or the error.")] = None,
    cause: Annotated[str | None, Query(description="Of a group of `/v1/failures`.")] = None,
) -> Filters:
    return Filters(
        task=task,
        queue=queue,
        schedule=schedule,
        parent=parent,
        key=key,
        since=since,
        until=until,
        search=search,
        cause=cause,
    )


TheFilters = Annotated[Filters, Depends(_filters)]


@router.post("")
async def enqueue(client: TheClient, body: NewRun, request: Request) -> Accepted:
    """Start a run. Its arguments are checked against what the task's workers have published."""
    if body.delay is not None and body.at is not None:
        raise invalid({"at": "give delay or at, not both."})
    if body.key_ttl is not None and body.key is None:
        raise invalid({"key_ttl": "says how long a key is remembered, so it needs a key too."})
    trace = {name: request.headers[name] for name in TRACE_HEADERS if name in request.headers}
    body.headers = trace | (body.headers or {}) or None
    run = await client.enqueue(**dict(body))
    return Accepted(id=run.id, duplicate=run.duplicate)


@router.get("")
async def list_runs(
    client: TheClient,
    request: Request,
    filters: TheFilters,
    status: Among | None = None,
    limit: Limit = 100,
    cursor: Cursor = None,
    within: Annotated[
        str | None, Query(description="Answer after about this long, however short the page is.")
    ] = None,
) -> Found:
    """Status by status, and ended runs newest first."""
    async with while_connected(request):
        page = await client.runs.list(
            status=status, limit=limit, cursor=cursor, within=within, **filters
        )
    return Found(items=page, cursor=page.cursor, looked_at=page.looked_at)


@router.get("/ids")
async def select_runs(
    client: TheClient,
    request: Request,
    filters: TheFilters,
    status: Annotated[list[Among], Query()],
) -> Selection:
    """The ids of all the runs that match, in the order of their enqueueing."""
    async with while_connected(request):
        return await client.runs.select(status=status, **filters)


@router.post("/retry")
async def retry_runs(client: TheClient, body: Ids) -> BulkReport:
    """Retry these runs, so that they start in the order in which they were first enqueued."""
    return await client.runs.retry_many(body.ids)


@router.post("/cancel")
async def cancel_runs(client: TheClient, body: Ids) -> BulkReport:
    """Cancel these runs, in the order in which they were enqueued."""
    return await client.runs.cancel_many(body.ids)


@router.get("/{id:path}")
async def get_run(
    client: TheClient,
    request: Request,
    id: str,
    wait: Annotated[str, Query(description='Seconds, or such as "1m". At most 5 minutes.')] = "0",
) -> RunInfo:
    """With `wait`, the answer comes when the run ends or the time is up. Read `status`."""
    seconds = min(to_millis(wait, name="wait") / 1000, LONGEST_WAIT_SECONDS)
    run = await client.runs.get(id)
    if seconds:
        async with request.app.state.polls.at_most(seconds, request):
            await runtime_of(client).notices.ending(runtime_of(client).store, id, None)
    return await run.info()


@router.post("/{id:path}/cancel")
async def cancel_run(client: TheClient, id: str) -> Cancellation:
    """A running attempt commits nothing from now on."""
    return Cancellation(cancelled=await (await client.runs.get(id)).cancel())


@router.post("/{id:path}/retry")
async def retry_run(client: TheClient, id: str) -> Started:
    """Start a failed, cancelled or lost run again, under its own id."""
    return Started(id=(await client.runs.retry(id)).id)
