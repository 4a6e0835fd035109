"""`/v1/runs`. An id is the rest of the path, slashes and all; only actions are POSTs."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field

from dispatcher.model.durations import to_millis
from dispatcher.model.options import MAX_PRIORITY
from dispatcher.model.records import RunInfo, RunStatus
from dispatcher.model.user_headers import TRACE_HEADERS, check_headers
from dispatcher.runtime import runtime_of
from dispatcher.web.bodies import JsonRoute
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
    queue: Annotated[str, name_of("queue name")] | None = None
    priority: int | None = Field(None, ge=-MAX_PRIORITY, le=MAX_PRIORITY)
    headers: Annotated[dict[str, str], checked_by(check_headers)] | None = Field(
        None, description="For `ctx.headers`. The request's own `traceparent` is added."
    )


class Cancellation(BaseModel):
    cancelled: bool = Field(description="False if the run had already ended.")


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
    status: RunStatus | None = None,
    task: str | None = None,
    queue: str | None = None,
    schedule: str | None = None,
    parent: str | None = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Paged[RunInfo]:
    """Status by status, and ended runs newest first."""
    page = await client.runs.list(
        status=status,
        task=task,
        queue=queue,
        schedule=schedule,
        parent=parent,
        limit=limit,
        cursor=cursor,
    )
    return Paged(items=page, cursor=page.cursor)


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
        async with request.app.state.polls.at_most(seconds):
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
