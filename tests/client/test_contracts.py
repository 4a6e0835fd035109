"""A client without the handlers refuses bad arguments, and never what the worker would take."""

import dataclasses
import enum
import json
import re
import socket
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    HttpUrl,
    Json,
    OnErrorOmit,
    PlainValidator,
    SkipValidation,
    StringConstraints,
    WithJsonSchema,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from dispatcher import Client, InvalidArguments
from dispatcher.model.contract import Contract
from dispatcher.model.signature import Signature
from dispatcher.store import contracts


class Level(enum.IntEnum):
    LOW = 1


class Colour(enum.Enum):
    RED = "red"


class AnyCase(enum.Enum):
    RED = "red"

    @classmethod
    def _missing_(cls, value):
        return cls.RED if value == "RED" else None


class Tree(BaseModel):
    n: int
    children: list["Tree"] = []


class Closed(BaseModel):
    model_config = ConfigDict(extra="forbid")
    n: int = Field(alias="N")


class ByName(Closed):
    model_config = ConfigDict(populate_by_name=True)


class TwoNames(BaseModel):
    m: int = Field(validation_alias=AliasChoices("m", "n"))


class FromNumber(Closed):
    @model_validator(mode="before")
    @classmethod
    def wrap(cls, value):
        return value if isinstance(value, dict) else {"N": value}


class Wrapped(BaseModel):
    n: int

    @model_validator(mode="wrap")
    @classmethod
    def wrap(cls, value, handler):
        return handler(value if isinstance(value, dict) else {"n": value})


class Trimmed(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, coerce_numbers_to_str=True)
    n: str = Field(max_length=1)


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]
    n: int


@dataclasses.dataclass
class Point:
    n: int


class Pair(NamedTuple):
    n: int
    m: int = 0


CHECKED_EXACTLY = [
    *(int, float, bool, str, None, Any, Decimal, UUID, datetime, date, time, timedelta, Path),
    *(Level, Colour, Literal["red", "a"], Tree, Closed, Point, int | None, int | list[str]),
    *(list[int], set[int], tuple[int, str], tuple[int, ...], dict[str, int], list[Tree] | None),
    Annotated[int, Field(ge=1, lt=2**70)],
    Annotated[float, Field(gt=0.5)],
    Annotated[str, Field(min_length=1, max_length=3, pattern=r"^\p{Ll}+$")],
    Annotated[list[int], Field(min_length=1, max_length=1)],
    Annotated[Cat | Dog, Field(discriminator="kind")],
]
WIDER_THAN_THEIR_SCHEMA = [
    *(AnyCase, ByName, TwoNames, FromNumber, Wrapped, tuple[Wrapped, Wrapped], Trimmed, Pair),
    *(bytes, HttpUrl, Json[int], list[OnErrorOmit[int]], SkipValidation[int], complex),
    *(int | SkipJsonSchema[None], SkipJsonSchema[int], dict[int, int], Literal[1, True, None]),
    Annotated[list[str], BeforeValidator(lambda text: str(text).split(","))],
    Annotated[int, PlainValidator(lambda _: 1)],
    Annotated[str, AfterValidator(str.strip), Field(max_length=1)],
    Annotated[str, StringConstraints(strip_whitespace=True, max_length=1)],
    Annotated[str, Field(pattern=re.compile("^red$", re.IGNORECASE))],
    Annotated[str, Field(json_schema_extra={"enum": ["only a hint"]})],
    Annotated[int, WithJsonSchema({"type": "array"})],
    Annotated[set[int], Field(max_length=1)],
    Annotated[bytes, Field(max_length=1)],
]
VALUES = [
    *(None, True, 0, 1, -1, 1.0, 1.5, 2**80, "", "1", "1.5", " a ", "a", "a,b", "red", "RED"),
    *("yes", "YQ==", "2027-01-01", "2027-01-01T10:00:00", "10:00", "PT1S", "http://localhost/"),
    *("12345678123456781234567812345678", [], [1], [1, 1], ["1", "a"], ["a"], [{"n": 1}], {}),
    *({"n": 1}, {"n": "1"}, {"n": " a "}, {"N": 1}, {"N": 1, "x": 1}, {"1": 1}, {"kind": "cat"}),
    *({"kind": "dog"}, {"kind": "dog", "n": 1}, {"n": 1, "children": [{"n": "a"}]}),
]


def judges(hint):
    def handler(ctx, value): ...

    handler.__annotations__["value"] = hint
    signature = Signature("task", handler)
    contract = Contract(json.loads(json.dumps(signature.json_schema())))

    def takes(check, value):
        try:
            check(json.dumps({"value": value}).encode())
        except InvalidArguments:
            return False
        return True

    return (
        lambda value: takes(signature.load, value),
        lambda value: takes(lambda payload: contract.check("task", payload), value),
    )


@pytest.mark.parametrize("hint", CHECKED_EXACTLY, ids=lambda hint: str(hint)[:40])
def test_client_and_worker_agree_on_plain_types(hint):
    worker, client = judges(hint)
    taken = list(filter(worker, VALUES))
    assert taken
    assert list(filter(client, VALUES)) == taken


@pytest.mark.parametrize("hint", WIDER_THAN_THEIR_SCHEMA, ids=lambda hint: str(hint)[:40])
def test_client_takes_whatever_custom_validation_lets_in(hint):
    worker, client = judges(hint)
    taken = list(filter(worker, VALUES))
    assert taken
    assert list(filter(client, taken)) == taken


def test_client_takes_any_json_that_the_worker_takes():
    pairs = [(hint, *judges(hint)) for hint in CHECKED_EXACTLY + WIDER_THAN_THEIR_SCHEMA]
    leaves = st.sampled_from(VALUES) | st.integers() | st.floats(-1e9, 1e9) | st.text("1.e-_ aT:")
    names = st.sampled_from(["n", "N", "m", "kind", "children"])

    @settings(derandomize=True, max_examples=100, deadline=None, database=None)
    @given(st.recursive(leaves, lambda x: st.lists(x, max_size=2) | st.dictionaries(names, x)))
    def check(value):
        assert [hint for hint, worker, client in pairs if worker(value) and not client(value)] == []

    check()


@pytest.fixture
async def client(redis_url, namespace):
    async with Client(redis_url, namespace=namespace) as client:
        yield client


async def deploy(app, handler):
    app.task(name="resize")(handler)
    await app.run_until_idle()


async def by_width(ctx, path: str, width: int = 800, below: int = 2**70) -> int:
    return width


async def by_scale(ctx, path: str, scale: float = Field(1.0)) -> float:
    return scale


async def test_refusal_names_every_field_and_stores_nothing(app, client):
    await deploy(app, by_width)
    with pytest.raises(InvalidArguments) as refusal:
        await client.enqueue("resize", {"width": "wide", "pth": "a.png"})
    assert refusal.value.problems == {
        "path": "Field required",
        "width": "Input should be a valid integer, unable to parse string as an integer",
        "pth": 'no such parameter. Did you mean "path"?',
    }
    with pytest.raises(InvalidArguments, match="path: Field required"):
        await client.schedules.put("nightly", "resize", every="1h")
    assert await client.runs.list() == await client.schedules.list() == []


async def test_unpublished_task_waits_and_is_checked_once_published(app, client):
    run = await client.enqueue("resize", {"path": "a.png", "width": "640"})
    assert await run.status() == "waiting"
    await deploy(app, by_width)
    assert await run.result(0) == 640
    with pytest.raises(InvalidArguments):
        await client.enqueue("resize")


async def test_bytes_arrive_unchanged(app, client):
    async def as_hex(ctx, data: bytes) -> str:
        return data.hex()

    runs = [await client.enqueue("resize", {"data": data}) for data in (b"abcd", b"\xff\x00")]
    await deploy(app, as_hex)
    assert [await run.result(0) for run in runs] == ["61626364", "ff00"]


async def test_new_parameter_is_accepted_right_after_a_deploy(make_app, client):
    await deploy(make_app(), by_width)
    await client.enqueue("resize", {"path": "a.png"})
    await deploy(make_app(), by_scale)
    await client.enqueue("resize", {"path": "a.png", "scale": 2})
    await client.enqueue("resize", {"path": "a.png"})
    assert len(await client.runs.list(status="waiting")) == 2


@pytest.mark.parametrize(("trusted_for", "reads"), [(3600, 1), (0, 3)])
async def test_contract_is_read_again_only_when_it_is_old(
    app, client, monkeypatch, trusted_for, reads
):
    await deploy(app, by_width)
    monkeypatch.setattr(contracts, "_TRUSTED_SECONDS", trusted_for)
    calls, call = [], client._runtime.store.call
    monkeypatch.setattr(
        client._runtime.store, "call", lambda *a, **k: calls.append(a[0]) or call(*a, **k)
    )
    for _ in range(3):
        await client.enqueue("resize", {"path": "a.png"})
    assert calls.count("read_contracts") == reads


@pytest.mark.parametrize("stored", ["not JSON", "[]", '{"type": "string", "maxLength": "x"}'])
async def test_unreadable_contract_blocks_nothing(client, redis_server, stored):
    redis_server.client().hset(client._runtime.store.key("contracts"), "resize", stored)
    assert await (await client.enqueue("resize", {"x": 1})).status() == "waiting"


def test_reference_out_of_the_schema_is_not_followed():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        remote = {"$ref": f"http://127.0.0.1:{listener.getsockname()[1]}/schema.json"}
        contract = Contract({"type": "object", "properties": {"a": remote}, "required": ["a"]})
        contract.check("task", b'{"a": 1}')
        with pytest.raises(InvalidArguments, match="a: Field required"):
            contract.check("task", b"{}")
        with pytest.raises(BlockingIOError):
            listener.accept()
