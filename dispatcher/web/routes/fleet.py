"""What is known about the namespace as a whole."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from dispatcher.health.findings import Judgement
from dispatcher.health.judgement import judge
from dispatcher.model.failures import Failures, Trouble
from dispatcher.model.records import Status
from dispatcher.money.budgets import BudgetInfo
from dispatcher.money.ledger import LedgerRow
from dispatcher.runtime import runtime_of
from dispatcher.telemetry.fleet import CONTENT_TYPE, scrape
from dispatcher.web.polls import while_connected
from dispatcher.web.problems import blaming
from dispatcher.web.routes.shapes import Instant, Items, ScheduleId, TaskName, TheClient

MOST_EVENTS = 10_000

router = APIRouter(tags=["fleet"])


@router.get("/v1/status")
async def get_status(client: TheClient) -> Status:
    """The leader, the workers and the queues, as of one instant."""
    return await client.status()


@router.get("/v1/health")
async def judge_health(client: TheClient) -> Judgement:
    """What `dispatcher doctor` finds. The answer is 200 whatever the verdict."""
    return await judge(runtime_of(client).store)


@router.get("/v1/failures")
async def get_failures(
    client: TheClient,
    request: Request,
    status: Trouble = "failed",
    task: str | None = None,
    most: Annotated[int | None, Query(ge=1, description="Read only the newest so many.")] = None,
) -> Failures:
    """Runs that have failed, been lost or are retrying, grouped by task and error."""
    async with while_connected(request):
        return await client.runs.failures(status=status, task=task, most=most)


@router.get("/v1/audit")
async def get_audit(
    client: TheClient,
    schedule: ScheduleId | None = None,
    event: str | None = None,
    since: Instant | None = None,
    until: Instant | None = None,
    limit: Annotated[int, Query(ge=1, le=MOST_EVENTS)] = 100,
) -> Items[dict[str, Any]]:
    """The newest `limit` decisions that match, oldest first."""
    events = await client.audit(schedule, event=event, since=since, until=until, limit=limit)
    return Items(items=events)


@router.get("/v1/ledger")
async def get_ledger(
    client: TheClient,
    schedule: ScheduleId | None = None,
    since: Annotated[str | None, Query(description='A time, or a duration such as "24h".')] = None,
) -> Items[LedgerRow]:
    """Wakes, tokens and cost, by schedule and category of wake."""
    with blaming("since"):
        return Items(items=await client.ledger(schedule, since=since))


@router.get("/v1/budgets")
async def get_budgets(
    client: TheClient, schedule: ScheduleId | None = None, task: TaskName | None = None
) -> Items[BudgetInfo]:
    """Each budget, and what has been spent in its window."""
    return Items(items=await client.budgets(schedule=schedule, task=task))


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def get_metrics(client: TheClient) -> Response:
    """The fleet's metrics, for Prometheus."""
    return Response(await scrape(client), media_type=CONTENT_TYPE)
