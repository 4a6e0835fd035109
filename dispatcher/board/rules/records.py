"""What the board tells those who do not have the artifact classes."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from dispatcher.model.durations import DAY


@dataclass(frozen=True, slots=True)
class Retention:
    age: int = 7 * DAY
    """In milliseconds."""
    count: int = 1_000_000


@dataclass(frozen=True, slots=True)
class Published:
    id: str
    duplicate: bool = False
    """Its key was taken, so nothing was stored, and `id` is that of the first artifact."""


@dataclass(frozen=True, slots=True)
class ArtifactInfo:
    id: str
    type: str
    payload: Any
    producer: str
    tags: list[str]
    correlation_id: str
    created_at: datetime
    run_id: str | None
    """The run that published it, if one did."""


@dataclass(frozen=True, slots=True)
class ConsumerInfo:
    """A reactive or `since="last_run"` agent's progress through one type."""

    agent: str
    type: str
    unread: int
    lag_seconds: float
    """The age of the oldest unread artifact."""


@dataclass(frozen=True, slots=True)
class TypeInfo:
    name: str
    count: int
    published: int
    """How many there have been, trimmed ones included."""
    last_published_at: datetime | None
    retention_seconds: float
    retention_count: int
    consumers: list[ConsumerInfo]


@dataclass(frozen=True, slots=True)
class InputInfo:
    """One `.consumes()` call."""

    types: list[str]
    conditions: str


@dataclass(frozen=True, slots=True)
class AgentInfo:
    name: str
    description: str
    trigger: Literal["timer", "artifact", "enqueue"]
    consumes: list[InputInfo]
    publishes: list[str]
    unread: int
    waiting: int
    """Artifacts in half-filled batches and joins."""


@dataclass(frozen=True, slots=True)
class BoardInfo:
    types: list[TypeInfo]
    agents: list[AgentInfo]
    """As the scheduler that started last declared them."""
