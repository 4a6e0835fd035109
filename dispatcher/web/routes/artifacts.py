"""`/v1/artifacts`: the blackboard as plain JSON."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import Field

from dispatcher.board.rules.artifacts import check_type_name
from dispatcher.board.rules.checks import check_label
from dispatcher.board.rules.records import ArtifactInfo
from dispatcher.model.options import read_enqueue_options
from dispatcher.web.bodies import JsonRoute
from dispatcher.web.problems import blaming, invalid
from dispatcher.web.routes.shapes import (
    Accepted,
    Body,
    Cursor,
    Duration,
    Limit,
    Paged,
    TheClient,
    checked_by,
)

router = APIRouter(prefix="/v1/artifacts", tags=["artifacts"], route_class=JsonRoute)

TypeName = Annotated[str, checked_by(check_type_name), Field(examples=["LogEntry"])]
Label = Annotated[str, checked_by(lambda text: check_label(text, "it"))]
Key = Annotated[str, checked_by(lambda key: read_enqueue_options({"key": key}))]


class NewArtifact(Body):
    type: TypeName
    payload: dict[str, Any]
    tags: list[Label] | None = None
    correlation_id: Label | None = None
    key: Key | None = Field(None, description="No second artifact of the type is stored with it.")
    key_ttl: Duration | None = None


@router.post("")
async def publish(client: TheClient, body: NewArtifact) -> Accepted:
    """Put an artifact on the board. The agents that consume it check its payload."""
    if body.key_ttl is not None and body.key is None:
        raise invalid({"key_ttl": "says how long a key is remembered, so it needs a key too."})
    options = body.model_dump(exclude={"type", "payload"}, exclude_none=True)
    with blaming("payload"):
        published = await client.publish(body.type, body.payload, **options)
    return Accepted(id=published.id, duplicate=published.duplicate)


@router.get("")
async def list_artifacts(
    client: TheClient,
    type: Annotated[TypeName | None, Query()] = None,
    correlation_id: Label | None = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Paged[ArtifactInfo]:
    """Newest first."""
    page = await client.board.list(type, correlation_id=correlation_id, limit=limit, cursor=cursor)
    return Paged(items=page, cursor=page.cursor)
