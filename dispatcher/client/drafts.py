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
    producer: str = EXTERNAL,
    inherited_id: str | None = None,
    depth: int = 0,
    run_id: str | None = None,
) -> Draft:
    known = PublishOptions.__annotations__
    for name in options:
        if name not in known:
            raise ValueError(f"{shown(name)} is not an option of publish.{nearest(name, known)}")
    check_size(payload, writer.store.settings.max_payload_bytes, f"This {type_name}")
    given_id, key, key_ttl = (
        options.get("correlation_id"),
        options.get("key"),
        options.get("key_ttl"),
    )
    unique: dict[str, Any] = {}
    if key is not None or key_ttl is not None:
        unique = read_enqueue_options({"key": key, "key_ttl": key_ttl})
    if given_id is not None:
        check_label(given_id, "correlation_id=")
    return Draft(
        type_name,
        payload,
        producer,
        to_labels(options.get("tags"), "tags="),
        given_id or inherited_id or new_id(),
        depth,
        run_id,
        writer.hooks.carried("publish", type_name) or None,
        **unique,
    )
