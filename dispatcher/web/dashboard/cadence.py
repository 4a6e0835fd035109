"""What the pages need to know about loops and budgets, beyond the JSON API."""

from fastapi import APIRouter

from dispatcher.cadence import store as cadence
from dispatcher.features import Client
from dispatcher.money import budgets
from dispatcher.runtime import runtime_of


def routes(client: Client) -> APIRouter:
    router, runtime = APIRouter(), runtime_of(client)

    @router.get("/loops")
    async def find_loops() -> cadence.Loops:
        return await cadence.find_loops(runtime.store)

    @router.get("/budgets")
    async def read_declared_and_spent() -> list[budgets.BudgetInfo]:
        return await budgets.read_notable(runtime.store)

    return router
