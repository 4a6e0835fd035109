"""Puts the routes and the guards together."""

import importlib.metadata

from fastapi import APIRouter, Depends, FastAPI
from fastapi.security import HTTPBearer

from dispatcher.features import Client
from dispatcher.runtime import runtime_of
from dispatcher.web import dashboard, problems
from dispatcher.web.access import AccessGuard, find_tokens
from dispatcher.web.bodies import BodyLimit
from dispatcher.web.outage import OutageGuard, RedisProbe
from dispatcher.web.polls import LongPolls
from dispatcher.web.routes import approvals, artifacts, fleet, health, queues, runs, schedules

# Room for what surrounds the arguments in a body: the task's name, a key, the options.
_ENVELOPE_BYTES = 64 * 1024


def create_app(
    client: Client, *, token: str | None = None, read_token: str | None = None
) -> FastAPI:
    """An ASGI app over `client`, which stays the caller's to close.

    `token` and `read_token` default to the client's (`DISPATCHER_TOKEN`, `DISPATCHER_READ_TOKEN`).
    With neither, only this machine is served.
    """
    tokens = find_tokens(client, token, read_token)
    api = FastAPI(
        title="Dispatcher",
        version=importlib.metadata.version("cadence-dispatcher"),
        # Both viewers load their scripts from other sites.
        docs_url=None,
        redoc_url=None,
        # An id may end with a slash.
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
    )
    api.state.client = client
    api.state.probe = RedisProbe(client)
    api.state.polls = LongPolls()

    # This only describes the token in OpenAPI. `AccessGuard` enforces it, on any route.
    described = [Depends(HTTPBearer(auto_error=False))] if tokens else []
    guarded = APIRouter(dependencies=described, responses=problems.RESPONSES)
    for module in (runs, queues, schedules, artifacts, approvals, fleet):
        guarded.include_router(module.router)
    api.include_router(guarded)
    api.include_router(health.router)
    dashboard.mount(api, client)

    problems.install_handlers(api)
    # The last one added sees a request first.
    api.add_middleware(OutageGuard, probe=api.state.probe)
    api.add_middleware(
        BodyLimit, limit=runtime_of(client).settings.max_payload_bytes + _ENVELOPE_BYTES
    )
    api.add_middleware(problems.Explainer)
    api.add_middleware(AccessGuard, tokens=tokens)
    return api
