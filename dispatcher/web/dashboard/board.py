"""What the pages need to know about the blackboard, beyond the JSON API."""

from typing import Any

from fastapi import APIRouter

from dispatcher.features import Client
from dispatcher.model.names import nearest
from dispatcher.model.records import RunInfo, RunStatus
from dispatcher.web.dashboard.runs import SEARCH_SECONDS, summary
from dispatcher.web.routes.artifacts import Label

_UNFINISHED: tuple[RunStatus, ...] = ("failed", "lost", "cancelled", "running", "waiting")


def routes(client: Client) -> APIRouter:
    router = APIRouter()

    @router.get("/board")
    async def read_board(type: str = "") -> dict[str, Any]:
        board = await client.board.overview()
        names = [each.name for each in board.types]
        hint = "" if type in names else nearest(type, names)
        return {"types": board.types, "agents": board.agents, "hint": hint}

    @router.get("/trail")
    async def find_unfinished_runs(correlation_id: Label) -> dict[str, Any]:
        """The runs that its artifacts started and that have not succeeded, so published nothing."""
        found, is_complete = [], True
        for status in _UNFINISHED:
            page = await client.runs.list(
                status=status, search=correlation_id, within=SEARCH_SECONDS
            )
            found += [summary(run) for run in page if _was_started_by(correlation_id, run)]
            is_complete = is_complete and page.cursor is None
        return {"runs": found, "is_complete": is_complete}

    return router


def _was_started_by(correlation_id: str, run: RunInfo) -> bool:
    """A routed run's arguments are copies of its artifacts."""
    artifacts = run.shown_args.get("artifacts")
    return isinstance(artifacts, list) and any(
        isinstance(each, dict) and each.get("correlation_id") == correlation_id
        for each in artifacts
    )
