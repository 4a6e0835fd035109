"""Turns what a user publishes into a checked draft."""

from collections.abc import Iterable
from typing import TypedDict

from pydantic import BaseModel

from dispatcher.client.writer import Writer
from dispatcher.model.board.artifacts import EXTERNAL, dump_payload
from dispatcher.model.board.checks import check_label, to_labels
from dispatcher.model.durations import Duration
from dispatcher.model.ids import new_id
from dispatcher.model.names import nearest, shown
from dispatcher.model.payloads import check_size
from dispatcher.model.tasks import read_enqueue_options
from dispatcher.store.board.writing import Draft, to_draft


class PublishOptions(TypedDict, total=False):
    tags: str | Iterable[str] | None
    correlation_id: str | None
    key: str | None
    key_ttl: Duration | None


def serialize(writer: Writer, artifact: object) -> tuple[str, bytes]:
    """The type name and the payload."""
    if not isinstance(artifact, BaseModel):
        raise ValueError(f"An artifact is an instance of a pydantic model, got {shown(artifact)}")
    catalog, model = writer.catalog, type(artifact)
    return catalog.declared_names.get(model) or catalog.name_of(model), dump_payload(artifact)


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
    correlation_id, key = inherited_id or new_id(), None
    if options:
        tags, correlation_id, key = _apply(options, tags, correlation_id)
    carried = writer.hooks.carried("publish", type_name) if writer.hooks.carriers else None
    return to_draft(type_name, payload, producer, tags, correlation_id, depth, run_id, carried, key)


def _apply(
    options: PublishOptions, tags: frozenset[str], correlation_id: str
) -> tuple[frozenset[str], str, tuple[str, int] | None]:
    known = PublishOptions.__annotations__
    for name in options:
        if name not in known:
            raise ValueError(f"{shown(name)} is not an option of publish.{nearest(name, known)}")
    keyed = read_enqueue_options({"key": options.get("key"), "key_ttl": options.get("key_ttl")})
    tags |= to_labels(options.get("tags"), "tags=")
    if (given := options.get("correlation_id")) is not None:
        correlation_id = check_label(given, "correlation_id=")
    return tags, correlation_id, (keyed["key"], keyed["key_ttl"]) if keyed else None
