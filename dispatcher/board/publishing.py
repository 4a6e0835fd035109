"""Checks what a user publishes, and the options that come with it."""

from collections.abc import Iterable
from typing import Any, TypedDict

from pydantic import BaseModel

from dispatcher.board.feature import Blackboard
from dispatcher.board.rules.artifacts import EXTERNAL, Addressed
from dispatcher.board.rules.checks import check_label, to_labels
from dispatcher.board.store.drafts import Drafter
from dispatcher.model.durations import Duration
from dispatcher.model.names import check_option_names, shown
from dispatcher.model.options import read_enqueue_options
from dispatcher.runtime import Runtime


class PublishOptions(TypedDict, total=False):
    tags: str | Iterable[str] | None
    correlation_id: str | None
    key: str | None
    key_ttl: Duration | None


def type_name_of(runtime: Runtime, artifact: object) -> str:
    if not isinstance(artifact, BaseModel):
        raise ValueError(f"An artifact is an instance of a pydantic model, got {shown(artifact)}")
    return runtime.feature(Blackboard).catalog.name_of(type(artifact))


def addressed(artifact: object, options: PublishOptions) -> PublishOptions:
    """The options, with the correlation id that the artifact itself gives, if it does."""
    if isinstance(artifact, Addressed):
        return options | {"correlation_id": artifact.token}
    return options


def new_drafter(
    runtime: Runtime,
    type_name: str,
    options: PublishOptions,
    producer: str = EXTERNAL,
    tags: frozenset[str] = frozenset(),
) -> Drafter:
    given: dict[str, Any] = {}
    if options:
        check_option_names(options, PublishOptions.__annotations__, of="publish")
        given = read_enqueue_options({"key": options.get("key"), "key_ttl": options.get("key_ttl")})
        tags |= to_labels(options.get("tags"), "tags=")
        if (correlation_id := options.get("correlation_id")) is not None:
            given["correlation_id"] = check_label(correlation_id, "correlation_id=")
    max_bytes = runtime.settings.max_payload_bytes
    return Drafter(type_name, producer, tags, runtime.hooks, max_bytes, **given)
