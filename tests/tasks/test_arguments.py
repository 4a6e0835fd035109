import dataclasses
import functools
import math
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel, Field, SecretStr

from dispatcher import Client, InvalidArguments, RunFailed, TooLarge


class Picture(BaseModel):
    path: str
    width: int = 800
    taken: datetime | None = Field(None, alias="takenAt")


class Reading(BaseModel):
    value: float | None


class Renamed(BaseModel):
    size: int = Field(0, serialization_alias="sizeOut", validation_alias="sizeIn")


class Login(BaseModel):
    password: SecretStr


@dataclasses.dataclass
class Point:
    x: float


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


AWKWARD = [130775545883395173, 2**64, -(2**70), [], {}, "🦊", "a\0b", 0.1, 1e300, None, {"a": [{}]}]


async def test_scalars_arrive_unchanged_or_are_refused_at_the_enqueue(app):
    seen = []

    @app.task
    async def note(ctx, n: int, text: str = "") -> None:
        seen.append((n, text))

    sent = [(2**64, "NaN"), (-(10**4000), "a\0🦊"), (0, "Infinity" * 1000)]
    for n, text in sent:
        await note.enqueue(n, text)
    for n, text in (10**4400, ""), (0, "\ud800"):
        with pytest.raises(InvalidArguments, match="cannot be stored"):
            await note.enqueue(n, text)
    await app.run_until_idle()

    assert seen == sent


async def test_awkward_values_arrive_and_return_unchanged(any_app):
    seen = []

    @any_app.task
    async def echo(ctx, value):
        seen.append(value)
        return value

    runs = [await echo.enqueue(value) for value in AWKWARD]
    await any_app.run_until_idle()

    assert repr(seen) == repr(AWKWARD)
    assert repr([await run.result() for run in runs]) == repr(AWKWARD)
    assert repr([(await run.info()).args["value"] for run in runs]) == repr(AWKWARD)


async def test_typed_values_arrive_and_return_as_their_types(any_app):
    sent = Picture(path="a.png", takenAt=datetime(2027, 1, 1, tzinfo=UTC))

    @any_app.task
    async def keep(
        ctx, picture: Picture, raw: bytes, price: Decimal, pair: tuple[int, str], tags: set[str]
    ) -> tuple[Picture, bytes, Decimal, tuple[int, str], set[str]]:
        return picture, raw, price, pair, tags

    arguments = (sent, b"\xff\0", Decimal("0.10"), (1, "a"), {"x"})
    run = await keep.enqueue(*arguments)
    await any_app.run_until_idle()

    assert await run.result() == arguments


async def test_defaults_and_constraints_apply(app):
    @app.task
    async def scale(ctx, a: Annotated[int, Field(gt=0)], b: int = 2, *, c: int = Field(3, lt=9)):
        return [a, b, c]

    run = await scale.enqueue("1")
    with pytest.raises(InvalidArguments) as refusal:
        await scale.enqueue(0, c=9)
    await app.run_until_idle()

    assert await run.result() == [1, 2, 3]
    assert refusal.value.problems.keys() == {"a", "c"}


@pytest.mark.parametrize(
    ("args", "kwargs", "text"),
    [
        ((), {}, "path: Field required"),
        (("a.png", "wide"), {}, "width: Input should be a valid integer"),
        (("a.png",), {"widht": 1}, 'widht: no such parameter. Did you mean "width"?'),
        (("a.png",), {"path": "b.png"}, "path: was given twice"),
        (("a.png", 1, 2), {}, "takes 2 by position, but got 3"),
    ],
)
async def test_arguments_that_do_not_fit_are_refused_by_field(app, args, kwargs, text):
    @app.task
    async def resize(ctx, path: str, width: int = 800): ...

    with pytest.raises(InvalidArguments, match="resize") as refusal:
        await resize.enqueue(*args, **kwargs)

    assert text in str(refusal.value)
    assert await app.runs.list() == []


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Any, math.nan),
        (float, math.inf),
        (list[float], [1.0, math.nan]),
        (Any, object()),
        (Any, {1: "an integer key"}),
        (Any, datetime(2027, 1, 1)),
        (Any, "\ud800"),
        (Any, nested(500)),
        (SecretStr, SecretStr("hunter2")),
    ],
    ids=range(9),
)
async def test_what_json_would_alter_is_refused(app, annotation, value):
    @app.task
    async def take(ctx, fine: int, odd: annotation): ...

    with pytest.raises(InvalidArguments) as refusal:
        await take.enqueue(1, value)

    assert [field.split(".")[0] for field in refusal.value.problems] == ["odd"]


@pytest.mark.parametrize("value", [math.nan, object(), "\ud800", nested(500)], ids=range(4))
async def test_a_client_refuses_what_cannot_be_stored(redis_url, namespace, value):
    async with Client(redis_url, namespace=namespace) as client:
        with pytest.raises(InvalidArguments) as refusal:
            await client.enqueue("take", {"fine": 1, "odd": value})

    assert list(refusal.value.problems) == ["odd"]


async def test_one_bad_entry_refuses_a_whole_enqueue_many(app):
    @app.task
    async def double(ctx, n: int): ...

    with pytest.raises(InvalidArguments, match=r"\[2\]\.n"):
        await double.enqueue_many([{"n": 1}, {"n": 2}, {"n": "three"}])

    assert await app.runs.list() == []


async def test_oversized_arguments_name_the_setting(make_app):
    app = make_app(max_payload_bytes=100)

    @app.task
    async def take(ctx, text: str): ...

    with pytest.raises(TooLarge, match="DISPATCHER_MAX_PAYLOAD_BYTES"):
        await take.enqueue("x" * 100)


async def test_arguments_that_nobody_has_checked_and_do_not_fit_fail_without_retries(make_app):
    old, new = make_app(), make_app()

    @new.task(name="resize")
    async def after(ctx, path: str): ...

    run = await old.enqueue("resize", {"file": "a.png"})
    await new.run_until_idle()

    with pytest.raises(RunFailed, match="path: Field required"):
        await run.result(0)


@pytest.mark.parametrize(
    ("annotation", "value", "text"),
    [
        (Any, object(), "Unable to serialize"),
        (Any, math.nan, "NaN"),
        (Point, Point(math.nan), "NaN"),
        (Any, {"a": [b"raw"]}, "bytes"),
        (Login, Login(password="hunter2"), "secret"),
        (list[Reading], [Reading(value=math.inf)], "NaN"),
        (Any, "\ud800", "surrogate"),
        (Any, "x" * 2000, "DISPATCHER_MAX_PAYLOAD_BYTES"),
        (int, "many", "does not fit the return type"),
    ],
    ids=range(9),
)
async def test_a_result_that_cannot_be_stored_fails_only_its_run(make_app, annotation, value, text):
    app = make_app(max_payload_bytes=1000)

    @app.task
    async def odd(ctx) -> annotation:
        ctx.enqueue(fine)
        return value

    @app.task
    async def fine(ctx) -> int:
        return 1

    runs = await odd.enqueue(), await fine.enqueue()
    await app.run_until_idle()

    with pytest.raises(RunFailed, match=f"The result cannot be stored.*{text}"):
        await runs[0].result(0)
    assert [run.id for run in await app.runs.list(task="fine")] == [runs[1].id]
    assert await runs[1].result(0) == 1


REPEATED_HOUR = datetime(2027, 10, 31, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))


@pytest.mark.parametrize(
    ("annotation", "sent", "expected"),
    [
        (datetime, REPEATED_HOUR, datetime(2027, 10, 31, 1, 30, tzinfo=UTC)),
        (Sequence[int], (1, 2), [1, 2]),
        (Renamed, Renamed(sizeIn=5), Renamed(sizeIn=5)),
        (list[Point], [Point(1.5)], [Point(1.5)]),
    ],
    ids=range(4),
)
async def test_values_that_fit_their_annotation_go_both_ways(app, annotation, sent, expected):
    @app.task
    async def echo(ctx, value: annotation) -> annotation:
        # In the repeated hour, a time that has kept its zone equals none in another zone.
        return sent if value in (expected, REPEATED_HOUR) else None

    run = await echo.enqueue(sent)
    await app.run_until_idle()

    assert await run.result() == expected


async def test_an_unannotated_result_comes_back_as_plain_json(app):
    @app.task
    async def describe(ctx):
        return {"point": Point(1.5), "pair": (1, 2), "at": datetime(2027, 1, 1, tzinfo=UTC)}

    run = await describe.enqueue()
    await app.run_until_idle()

    assert await run.result() == {"point": {"x": 1.5}, "pair": [1, 2], "at": "2027-01-01T00:00:00Z"}


class Mover:
    async def __call__(self, ctx, point: "Point") -> float:
        return point.x


async def test_objects_partials_and_keyword_arguments_are_handlers(app):
    async def add(ctx, *, mover: Mover, **numbers: int) -> int:
        return sum(numbers.values())

    total = app.task(name="total")(functools.partial(add, mover=Mover()))
    runs = await app.task(name="move")(Mover()).enqueue(Point(2)), await total.enqueue(a=1, b="2")
    with pytest.raises(InvalidArguments, match="b: Input should be a valid integer"):
        await total.enqueue(b="two")
    await app.run_until_idle()

    assert [await run.result() for run in runs] == [2, 3]
