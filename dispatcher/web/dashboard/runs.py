"""What the pages need to know about runs, beyond the JSON API."""

import asyncio
import time
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Query

from dispatcher.client.guesses import nearest_run, recent_run_ids
from dispatcher.errors import Conflict, RunNotFound
from dispatcher.features import Client
from dispatcher.model.names import nearest
from dispatcher.model.payloads import dump_value
from dispatcher.model.records import RunInfo, RunStatus
from dispatcher.runtime import runtime_of
from dispatcher.store import activity, runs, tasks
from dispatcher.web.bodies import JsonRoute
from dispatcher.web.problems import Refusal

SPANS = 60
MAX_BATCH = 500
SEARCH_SECONDS = 0.25
_PREVIEW_LENGTH = 200
_LEFT_OUT = {"args", "result", "error", "traceback", "history"}


def routes(client: Client) -> APIRouter:
    router = APIRouter(route_class=JsonRoute)

    @router.get("/activity")
    async def read_activity(seconds: Annotated[int, Query(ge=SPANS, le=86_400)]) -> dict[str, Any]:
        step_ms = seconds // SPANS * 1000
        spans = await activity.read_spans(runtime_of(client).store, count=SPANS, step_ms=step_ms)
        return {"step_ms": step_ms, "spans": spans}

    @router.get("/runs")
    async def search(
        status: RunStatus,
        task: str | None = None,
        queue: str | None = None,
        schedule: str | None = None,
        parent: str | None = None,
        cursor: str | None = None,
        limit: Annotated[int, Query(ge=1, le=MAX_BATCH)] = 50,
    ) -> dict[str, Any]:
        """Unlike `/v1/runs`, stops searching after a moment: a short page can have a cursor."""
        filters = {"task": task, "queue": queue, "schedule": schedule, "parent": parent}
        found: list[RunInfo] = []
        stop_at = time.monotonic() + SEARCH_SECONDS
        while True:
            page = await runs.find(
                runtime_of(client).store, status, limit - len(found), cursor, **filters
            )
            found, cursor = found + page, page.cursor
            if cursor is None or len(found) == limit or time.monotonic() >= stop_at:
                break
        hint = ""
        if task and not found:
            known = await tasks.declared_queues(runtime_of(client).store)
            hint = "" if task in known else nearest(task, known)
        return {"items": [_summary(run) for run in found], "cursor": cursor, "hint": hint}

    @router.get("/run")
    async def read(id: str) -> RunInfo:
        """Unlike `/v1/runs/{id}`, looks for the id that may have been meant."""
        try:
            return await (await client.runs.get(id)).info()
        except RunNotFound as error:
            # Comparing thousands of ids takes long enough to hold up the handlers of `dev`.
            hint = await asyncio.to_thread(nearest_run, id, await recent_run_ids(client))
            raise Refusal(404, "not_found", f"{error}{hint}") from None

    @router.post("/runs/{action}")
    async def act(
        action: Literal["retry", "cancel"],
        ids: Annotated[list[str], Body(embed=True, max_length=MAX_BATCH)],
    ) -> dict[str, Any]:
        async def refusal(id: str) -> str | None:
            try:
                if action == "retry":
                    await runs.retry(runtime_of(client).store, id)
                elif not await runs.cancel(runtime_of(client).store, id):
                    return f"Run {id} had already ended."
            except (Conflict, RunNotFound) as error:
                return str(error)
            return None

        refusals = list(filter(None, await asyncio.gather(*map(refusal, ids))))
        return {"done": len(ids) - len(refusals), "refusals": refusals}

    return router


def _summary(run: RunInfo) -> dict[str, Any]:
    """A row of a list, which stays small however large the payloads are."""
    return run.model_dump(mode="json", exclude=_LEFT_OUT) | {
        "args": _preview(dump_value(run.shown_args).decode()) if run.args else None,
        "error": run.error and _preview(run.error),
    }


def _preview(text: str) -> str:
    return text if len(text) <= _PREVIEW_LENGTH else text[:_PREVIEW_LENGTH] + "…"
