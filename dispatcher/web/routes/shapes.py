"""Parameters and bodies that several routes share.

They are checked by the library's own readers, so HTTP takes what Python takes, and a refusal can
name its field.
"""

from collections.abc import Callable
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Depends, Query, Request
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from dispatcher.client.runs import MAX_PAGE
from dispatcher.features import Client
from dispatcher.model.durations import to_millis
from dispatcher.model.names import check_name, nearest
from dispatcher.model.options import read_instant
from dispatcher.web.problems import invalid

Item = TypeVar("Item")


def checked_by(check: Callable[[Any], object]) -> AfterValidator:
    def validate(value: object) -> object:
        check(value)
        return value

    return AfterValidator(validate)


def name_of(kind: str) -> AfterValidator:
    return checked_by(lambda value: check_name(value, kind=kind))


def _check_duration(value: object, info: ValidationInfo) -> object:
    to_millis(value, name=info.field_name or "duration")
    return value


async def _client(request: Request) -> Client:
    client: Client = request.app.state.client
    return client


TheClient = Annotated[Client, Depends(_client)]
TaskName = Annotated[str, name_of("task name"), Field(examples=["resize"])]
ScheduleId = Annotated[str, name_of("schedule id")]
Duration = Annotated[
    float | str,
    PlainValidator(_check_duration),
    WithJsonSchema({"type": ["number", "string"], "description": 'Seconds, or such as "1h30m".'}),
]
Instant = Annotated[
    str,
    checked_by(lambda value: read_instant(value, "time")),
    Field(description="ISO 8601, in UTC unless it has an offset.", examples=["2027-03-01T10:00Z"]),
]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
Cursor = Annotated[str | None, Query(description="From the page before, with the same filters.")]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, given: Any) -> Any:
        known = cls.model_fields
        if isinstance(given, dict) and (unknown := [name for name in given if name not in known]):
            choices = f" Choose from {', '.join(known)}."
            hints = {name: nearest(name, known) or choices for name in unknown[: len(known)]}
            raise invalid({name: f"no such field.{hint}" for name, hint in hints.items()})
        return given


class Items(BaseModel, Generic[Item]):
    items: list[Item]


class Paged(Items[Item], Generic[Item]):
    cursor: str | None = Field(description="Fetches the next page. Null after the last.")


class Accepted(BaseModel):
    id: str
    duplicate: bool = Field(description="The key was taken, and `id` is its first holder's.")


class Started(BaseModel):
    id: str = Field(description="The run's id.")
