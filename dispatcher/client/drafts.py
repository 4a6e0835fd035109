"""Turns what a user publishes into a checked draft."""

from collections.abc import Iterable
from typing import Any, TypedDict

from pydantic import BaseModel

from dispatcher.client.writer import Writer
from dispatcher.model.board.artifacts import EXTERNAL, dump_payload
from dispatcher.model.board.checks import check_label, to_labels
from dispatcher.model.durations import Duration
from dispatcher.model.ids import new_id
from dispatcher.model.names import nearest, shown
from dispatcher.model.payloads import check_size
from dispatcher.model.tasks import read_enqueue_options
from dispatcher.store.board.writing import Draft


class PublishOptions(TypedDict, total=False):
    tags: str | Iterable[str] | None
    correlation_id: str | None
    key: str | None
    key_ttl: Duration | None


def serialize(writer: Writer, artifact: object) -> tuple[str, bytes]:
    """The type name and the payload."""
    if not isinstance(artifact, BaseModel):
        raise ValueError(f"An artifact is an instance of a pydantic model, got {shown(artifact)}")
    return writer.catalog.name_of(type(artifact)), dump_payload(artifact)


def make_draft(
    writer: Writer,
    type_name: str,
    payload: bytes,
    options: PublishOptions,
    *,
    tags: frozenset[str] = frozenset(),
    producer: str = EXTERNAL,
    inherited_id: str | None = None,
    depth: int = 0,
    run_id: str | None = None,
) -> Draft:
    limit = writer.store.settings.max_payload_bytes
    if len(payload) > limit:
        check_size(payload, limit, f"This {type_name}")
    carried = writer.hooks.carried("publish", type_name) if writer.hooks.carriers else None
    correlation_id = inherited_id or new_id()
    draft = Draft(type_name, payload, producer, tags, correlation_id, depth, run_id, carried)
    return draft._replace(**_read_options(options, tags)) if options else draft


def _read_options(options: PublishOptions, tags: frozenset[str]) -> dict[str, Any]:
    known = PublishOptions.__annotations__
    for name in options:
        if name not in known:
            raise ValueError(f"{shown(name)} is not an option of publish.{nearest(name, known)}")
    fields = read_enqueue_options({"key": options.get("key"), "key_ttl": options.get("key_ttl")})
    fields["tags"] = tags | to_labels(options.get("tags"), "tags=")
    if (correlation_id := options.get("correlation_id")) is not None:
        fields["correlation_id"] = check_label(correlation_id, "correlation_id=")
    return fields
