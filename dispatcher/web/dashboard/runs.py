"""What the pages need to know about runs, beyond the JSON API."""

import asyncio
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query

from dispatcher.client.guesses import nearest_run, recent_run_ids
from dispatcher.errors import RunNotFound
from dispatcher.features import Client
from dispatcher.model.names import nearest
from dispatcher.model.options import MAX_KEY_LENGTH
from dispatcher.model.payloads import dump_value
from dispatcher.model.records import RunInfo, RunStatus
from dispatcher.runtime import runtime_of
from dispatcher.store import activity, runs, tasks
from dispatcher.web.problems import Refusal
from dispatcher.web.routes.runs import TheFilters

SPANS = 60
PAGE = 50
SEARCH_SECONDS = 0.25
_PREVIEW_LENGTH = 200
_LARGEST_ARGUMENTS = 64 * 1024
_LEFT_OUT = {"args", "result", "error", "traceback", "history"}


def routes(client: Client) -> APIRouter:
    router, runtime = APIRouter(), runtime_of(client)

    @router.get("/activity")
    async def read_activity(seconds: Annotated[int, Query(ge=SPANS, le=86_400)]) -> dict[str, Any]:
        step_ms = seconds // SPANS * 1000
        spans = await activity.read_spans(runtime.store, count=SPANS, step_ms=step_ms)
        return {"step_ms": step_ms, "spans": spans}

    @router.get("/runs")
    async def search_a_slice(
        filters: TheFilters,
        status: Literal[RunStatus, "retrying"] | None = None,
        cursor: str | None = None,
        limit: Annotated[int, Query(ge=1, le=PAGE)] = PAGE,
    ) -> dict[str, Any]:
        """Stops after a moment, so a short page can have a cursor."""
        page = await client.runs.list(
            status=status,
            cursor=cursor,
            limit=limit,
            within=SEARCH_SECONDS,
            max_bytes=_LARGEST_ARGUMENTS,
            **filters,
        )
        hint = ""
        if (task := filters["task"]) and not page:
            known = await tasks.declared_queues(runtime.store)
            hint = "" if task in known else nearest(task, known)
        items = [summary(run) for run in page]
        return {"items": items, "cursor": page.cursor, "looked_at": page.looked_at, "hint": hint}

    @router.get("/rows")
    async def read_again(id: Annotated[list[str], Query(max_length=PAGE)]) -> list[dict[str, Any]]:
        """Keeps fresh what a long search has found, without repeating it."""
        return [*map(summary, await runs.read(runtime.store, id, max_bytes=_LARGEST_ARGUMENTS))]

    @router.get("/meaning")
    async def look_up(text: str) -> Literal["id", "key", "search"]:
        """What the text in the search box is."""
        if await runs.read(runtime.store, [text], max_bytes=1):
            return "id"
        may_be_key = 0 < len(text) <= MAX_KEY_LENGTH
        if may_be_key and await client.runs.list(key=text, limit=1, max_bytes=1):
            return "key"
        return "search"

    @router.get("/run")
    async def read(id: str) -> RunInfo:
        """Unlike `/v1/runs/{id}`, looks for the id that may have been meant."""
        try:
            return await (await client.runs.get(id)).info()
        except RunNotFound as error:
            # Comparing thousands of ids takes long enough to hold up the handlers of `dev`.
            hint = await asyncio.to_thread(nearest_run, id, await recent_run_ids(client))
            raise Refusal(404, "not_found", f"{error}{hint}") from None

    return router


def summary(run: RunInfo) -> dict[str, Any]:
    """A row of a list, which stays small however large the payloads are."""
    return run.model_dump(mode="json", exclude=_LEFT_OUT) | {
        "args": _preview(dump_value(run.shown_args).decode()) if run.args else None,
        "error": run.error and _preview(run.error),
    }


def _preview(text: str) -> str:
    return text if len(text) <= _PREVIEW_LENGTH else text[:_PREVIEW_LENGTH] + "…"
