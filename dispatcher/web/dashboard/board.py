"""What the pages need to know about the blackboard, beyond the JSON API."""

from fastapi import APIRouter

from dispatcher.client import Client
from dispatcher.model.board.records import BoardInfo


def routes(client: Client) -> APIRouter:
    router = APIRouter()

    @router.get("/board")
    async def read_board() -> BoardInfo:
        return await client.board.overview()

    return router
