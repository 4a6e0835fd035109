"""What an artifact is: a pydantic payload under a type name, in an envelope."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Annotated, Any, Generic, NamedTuple, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Secret,
    SecretBytes,
    SecretStr,
    ValidationError,
)
from pydantic_core import PydanticSerializationError
from typing_extensions import TypedDict

from dispatcher.board.rules.checks import check_label
from dispatcher.model.names import check_name, shown
from dispatcher.model.payloads import explain_serialization
from dispatcher.model.times import to_datetime

Payload = TypeVar("Payload", bound=BaseModel)
Payload_co = TypeVar("Payload_co", bound=BaseModel, covariant=True)

EXTERNAL = "external"
"""The producer of whatever is published from outside a run."""

_ASTERISK = ord("*")  # One byte is far quicker to look for than several.


class Position(NamedTuple):
    """A place on the board. Positions increase across all types, so they order the whole board."""

    ms: int
    sequence: int = 0

    @classmethod
    def parse(cls, text: str | bytes) -> Self:
        written = text if isinstance(text, str) else text.decode()
        ms, dash, sequence = written.partition("-")
        if not (dash and written.isascii() and ms.isdigit() and sequence.isdigit()):
            raise ValueError(f"{written!r} is not an artifact id; ids look like 1767225600000-0")
        if max(int(ms), int(sequence)) > _LAST_SEQUENCE:
            raise ValueError(f"{written!r} is too large to be an artifact id")
        return cls(int(ms), int(sequence))

    @classmethod
    def before(cls, ms: int) -> Self:
        """The last position that is earlier than the instant `ms`."""
        return cls(ms - 1, _LAST_SEQUENCE) if ms > 0 else cls(0)

    @property
    def previous(self) -> Self:
        return self._replace(sequence=self.sequence - 1) if self.sequence else self.before(self.ms)

    def __str__(self) -> str:
        return f"{self.ms}-{self.sequence}"


_LAST_SEQUENCE = 2**53 - 1
START = Position(0)


@dataclass(frozen=True, slots=True)
class Artifact(Generic[Payload_co]):
    """A payload with what the board knows about it."""

    id: str
    type_name: str
    payload: Payload_co
    producer: str
    tags: frozenset[str]
    correlation_id: str

    @property
    def created_at(self) -> datetime:
        return to_datetime(Position.parse(self.id).ms)


class Addressed(BaseModel):
    """One of the library's own types. Its `token` is its correlation id, whoever publishes it."""

    token: Annotated[str, AfterValidator(lambda token: check_label(token, "token"))]


class EntryRecord(TypedDict):
    """A copy of an entry, as in a run's arguments. It outlives the trimming of the original."""

    id: str
    type: str
    payload: str
    producer: str
    tags: list[str]
    correlation_id: str
    depth: int


@dataclass(slots=True)
class Entry:
    """An artifact as it is stored, with its payload still in JSON."""

    id: str
    type_name: str
    payload: bytes
    producer: str
    tags: frozenset[str]
    correlation_id: str
    depth: int = 0
    """How many reactive runs lie between the outside world and this artifact."""
    run_id: str | None = None
    carried: Any = None
    """What tracing passes on to the runs that it starts."""
    _position: Position | None = field(default=None, repr=False, compare=False)

    @property
    def position(self) -> Position:
        """Worked out on demand, since most entries pass through a router by their id alone."""
        if self._position is None:
            self._position = Position.parse(self.id)
        return self._position

    def to_record(self) -> EntryRecord:
        return {
            "id": self.id,
            "type": self.type_name,
            "payload": self.payload.decode(),
            "producer": self.producer,
            "tags": sorted(self.tags) if self.tags else [],
            "correlation_id": self.correlation_id,
            "depth": self.depth,
        }

    @classmethod
    def from_record(cls, record: EntryRecord) -> Self:
        return cls(
            record["id"],
            record["type"],
            record["payload"].encode(),
            record["producer"],
            frozenset(record["tags"]),
            record["correlation_id"],
            record["depth"],
        )

    def enclose(self, payload: Payload) -> Artifact[Payload]:
        return Artifact(
            self.id,
            self.type_name,
            payload,
            self.producer,
            self.tags,
            self.correlation_id,
        )


@lru_cache(maxsize=1024)
def _checked_name(model: type[BaseModel]) -> str:
    # Not inherited: a subclass is a type of its own and must not share its parent's stream.
    return check_type_name(vars(model).get("__artifact_name__", model.__name__))


def check_type_name(name: object) -> str:
    return check_name(name, kind="artifact type name")


def artifact_name(model: object) -> str:
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        raise ValueError(f"An artifact type is a pydantic model class, got {shown(model)}")
    return _checked_name(model)


@lru_cache(maxsize=1024)
def stand_in_model(type_name: str) -> type[BaseModel]:
    """A model that accepts any fields, for a type whose class this process does not have."""
    namespace = {"model_config": ConfigDict(extra="allow"), "__module__": __name__}
    return type(type_name, (BaseModel,), namespace)


def load_payload(model: type[Payload], payload: bytes | str) -> Payload:
    loaded: Payload = model.__pydantic_validator__.validate_json(payload, by_name=True)
    return loaded


def dump_payload(payload: BaseModel) -> bytes:
    """The payload as JSON. Refuses one that its readers would not get back."""
    model = type(payload)
    try:
        stored = payload.__pydantic_serializer__.to_json(
            payload, by_alias=False, round_trip=True, warnings=False
        )
    except PydanticSerializationError as error:
        cause = explain_serialization(error)
        raise ValueError(f"This {model.__name__} cannot be stored as JSON: {cause}") from None
    try:
        restored = load_payload(model, stored)
    except ValidationError as error:
        _refuse_altered(payload)
        raise ValueError(
            f"This {model.__name__} would not fit its own model once stored: {misfit(error)}"
        ) from None
    # NaN is written as null and a secret as asterisks, so most payloads need no closer look.
    is_suspect = stored.find(b"null") >= 0 or (_ASTERISK in stored and b"**********" in stored)
    if is_suspect and not _same(payload, restored):
        _refuse_altered(payload, restored)
    return stored


def misfit(error: Exception) -> str:
    """Which fields do not fit and why, without their values: those may be private."""
    if not isinstance(error, ValidationError):  # Pydantic lets a validator's TypeError through.
        return f"{error!r:.300}"
    return "; ".join(
        f"{'.'.join(map(str, problem['loc'])) or 'payload'}: {problem['msg']}"
        for problem in error.errors(include_url=False)[:5]
    )


def _same(payload: BaseModel, restored: BaseModel) -> bool:
    try:
        return restored == payload
    except ValueError:  # A field such as an array has no plain equality.
        return False


def _refuse_altered(payload: BaseModel, restored: BaseModel | None = None) -> None:
    kept = {} if restored is None else dict(_leaves(restored.model_dump(warnings=False)))
    for path, value in _leaves(payload.model_dump(warnings=False)):
        where = f"{type(payload).__name__}{path}"
        if isinstance(value, Secret | SecretStr | SecretBytes) and kept.get(path) != value:
            raise ValueError(f"{where} is a secret and would be stored as asterisks; leave it out")
        not_finite = isinstance(value, float) and not math.isfinite(value)
        if not_finite and not isinstance(kept.get(path), float):
            raise ValueError(f"{where} is {value}, which JSON cannot hold; use None instead")


def _leaves(value: object, path: str = "") -> Iterator[tuple[str, object]]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _leaves(item, f"{path}.{name}")
    elif isinstance(value, list | tuple | set | frozenset):
        for index, item in enumerate(value):
            yield from _leaves(item, f"{path}[{index}]")
    else:
        yield path, value
