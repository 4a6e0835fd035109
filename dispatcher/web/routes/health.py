"""Probes. They need no token, so they say nothing of the namespace or of where Redis is."""

from typing import Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel

from dispatcher.errors import RedisUnavailable
from dispatcher.web.problems import RESPONSES

router = APIRouter(tags=["health"])


class Health(BaseModel):
    status: Literal["ok"] = "ok"


@router.get("/healthz")
async def get_health() -> Health:
    """The process is serving, whether or not Redis is."""
    return Health()


@router.get("/readyz", responses={503: RESPONSES[503]})
async def get_readiness(request: Request) -> Health:
    """Redis answers."""
    if not await request.app.state.probe.answers():
        raise RedisUnavailable("Redis cannot be used. GET /v1/status gives the cause.")
    return Health()
