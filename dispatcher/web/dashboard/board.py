"""What the pages need to know about the blackboard, beyond the JSON API."""

from typing import Any

from fastapi import APIRouter

from dispatcher.features import Client
from dispatcher.model.names import nearest


def routes(client: Client) -> APIRouter:
    router = APIRouter()

    @router.get("/board")
    async def read_board(type: str = "") -> dict[str, Any]:
        board = await client.board.overview()
        names = [each.name for each in board.types]
        hint = "" if type in names else nearest(type, names)
        return {"types": board.types, "agents": board.agents, "hint": hint}

    return router
