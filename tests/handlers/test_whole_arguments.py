"""Arguments arrive whole, by every way in, or are refused; and `redact` hides them."""

import collections
import dataclasses
import enum
import functools
import json
import logging
import uuid
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import httpx
import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr, field_validator

from dispatcher import Client, InvalidArguments, RunFailed
from dispatcher.web import create_app

NOON = datetime(2027, 3, 27, 12, tzinfo=ZoneInfo("Europe/Berlin"))
SECRET = "hunter2's\\pass"


class Patch(BaseModel):
    name: str
    email: str | None = None
    id: uuid.UUID = Field(default_factory=uuid.uuid4)


@dataclasses.dataclass(frozen=True)
class Meeting:
    times: tuple[datetime, ...]
    patches: dict[int, Patch]


class Login(BaseModel):
    token: SecretStr


class Colour(enum.StrEnum):
    RED = "red"


class Homemade(tzinfo):
    def utcoffset(self, time):
        return timedelta(hours=1)

    def dst(self, time):
        return None


@pytest.fixture
async def client(redis_url, namespace):
    async with Client(redis_url, namespace=namespace) as client:
        yield client


@pytest.mark.parametrize("way", ["task", "client", "child", "by name", "put", "declared", "again"])
async def test_unset_fields_and_zones_arrive(app, client, way):
    arrived, patch = [], Patch(name="Ada")
    arguments = {"meeting": Meeting((NOON,), {7: patch}), "at": NOON}

    @app.task
    async def plan(ctx, meeting: Meeting, at: datetime):
        arrived.append((meeting, at))
        if way == "again" and len(arrived) == 1:
            ctx.schedule_followup(0, "again")

    @app.task
    async def parent(ctx):
        ctx.enqueue(plan, **arguments) if way == "child" else ctx.enqueue("plan", arguments)

    if way in ("child", "by name"):
        await parent.enqueue()
    elif way == "put":
        await client.schedules.put("s", "plan", arguments, at="2020-01-01T00:00Z")
    elif way == "declared":
        app.schedule("s", plan, arguments, at="2020-01-01T00:00Z")
    else:
        await (client if way == "client" else app).enqueue("plan", arguments)
    await app.run_until_idle()

    meeting, at = arrived[-1]
    assert meeting.patches[7].model_dump(exclude_unset=True) == {"name": "Ada"}
    assert meeting.patches[7].id == patch.id
    # Berlin's clocks go forward that night.
    assert [(time + timedelta(days=1)).utcoffset() for time in (at, *meeting.times)] == [
        timedelta(hours=2)
    ] * 2


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Any, Colour.RED),
        (Any, collections.defaultdict(list)),
        (set[datetime], {NOON}),
        (datetime, NOON.replace(tzinfo=Homemade())),
    ],
    ids=range(4),
)
async def test_what_cannot_arrive_whole_is_logged_once(app, namespace, caplog, annotation, value):
    @app.task(name=namespace)
    async def work(ctx, odd: annotation, plain: list[int]): ...

    for _ in range(2):
        await work.enqueue(value, [1])

    logged = [record.fields for record in caplog.records]
    assert [(each["event"], each["field"]) for each in logged] == [("argument_changes", "odd")]


@pytest.mark.parametrize("value", [SecretStr("x"), [Login(token="x")]], ids=["bare", "nested"])
async def test_a_secret_is_refused_by_every_way_in(app, client, value):
    @app.task
    async def parent(ctx):
        ctx.enqueue("elsewhere", {"token": value})

    run = await parent.enqueue()
    await app.run_until_idle()

    assert "holds a secret" in (await run.info()).history[0].error
    for send in (
        lambda: client.enqueue("t", {"token": value}),
        lambda: client.schedules.put("s", "t", {"token": value}, every="1h"),
        lambda: client.publish("Note", {"token": value}),
    ):
        with pytest.raises(ValueError, match="holds a secret"):
            await send()
    with pytest.raises(ValueError, match="holds a secret"):
        app.schedule("s", "t", {"token": value}, every="1h")


async def test_a_wrapper_that_names_its_parameters_gives_the_task_those(app):
    def with_session(function):
        @functools.wraps(function)
        async def wrapper(ctx, order: int):
            return await function(ctx, "session", order)

        return wrapper

    def logged(function):
        @functools.wraps(function)
        async def wrapper(*args, **kwargs):
            return await function(*args, **kwargs)

        return wrapper

    @app.task
    @logged
    @with_session
    async def charge(ctx, session: object, order: int) -> str:
        return f"{session} {order!r}"

    run = await charge.enqueue("7")
    await app.run_until_idle()

    assert await run.result(0) == "session 7"
    with pytest.raises(InvalidArguments, match="order"):
        await charge.enqueue("seven")


@pytest.fixture
def log_in(app):
    @app.task(redact=["password"], retries=0, concurrency_key="password", max_concurrency=1)
    async def log_in(ctx, user: str, password: str):
        assert password == SECRET
        try:
            raise KeyError(password)
        except KeyError as error:
            raise OSError(f"{user} was refused with {password}") from error

    return log_in


async def test_a_redacted_argument_is_stored_but_shown_nowhere(
    app, log_in, client, processes, redis, caplog
):
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    from dispatcher.telemetry import instrument

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    instrument(app, tracer_provider=provider)
    caplog.set_level(logging.DEBUG, "dispatcher")
    arguments = {"user": "ada", "password": SECRET}
    early = await log_in.options(delay="1h").enqueue(**arguments)
    shown = [(await (await client.runs.get(early.id)).info()).model_dump_json()]
    entry = {"task": "log_in", "args": json.dumps(arguments), "delay": "soon"}
    redis.xadd(app._runtime.store.key("inbox"), entry)
    run = await client.enqueue("log_in", arguments)
    await client.schedules.put("s", "log_in", arguments, every="1h", after="1h")
    await app.run_until_idle()

    with pytest.raises(RunFailed, match=r"ada was refused with \[redacted\]"):
        await run.result(0)
    assert (await run.info()).args == arguments
    transport = httpx.ASGITransport(create_app(client))
    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as http:
        for path in ("runs", f"runs/{run.id}", "schedules", "schedules/s"):
            shown.append((await http.get(f"/v1/{path}")).text)
        shown.append((await http.get("/dashboard/api/runs?status=failed")).text)
    commands = ["runs", "show", run.id], ["runs", "list", "--json"], ["schedules", "show", "s"]
    shown += [(await processes.run(*command)).stdout for command in commands]
    (record,) = (each for each in caplog.records if each.exc_info)
    shown += [caplog.text, str(record.exc_info[1])]
    shown += [span.to_json() for span in exporter.get_finished_spans() if span.events]

    assert len(shown) == 12
    assert [text for text in shown if "hunter2" in text or "[redacted]" not in text] == []


async def test_a_validation_error_does_not_repeat_a_redacted_value(app):
    class Card(BaseModel):
        number: str

        @field_validator("number")
        @classmethod
        def refuse(cls, number):
            raise ValueError(f"{number} is no card")

    @app.task(redact="card")
    async def charge(ctx, card: Card): ...

    run = await app._runtime.store.call(
        "enqueue_plain",
        {"task": "charge", "queue": "", "priority": 0},
        [b"unchecked", b'{"card":{"number":"4111111111"}}'],
    ) and await app.runs.get("unchecked")
    await app.run_until_idle()

    with pytest.raises(InvalidArguments, match=r"\[redacted\] is no card"):
        await charge.enqueue({"number": "4111111111"})
    assert "[redacted] is no card" in (info := await run.info()).error
    assert "4111" not in info.model_dump_json()


async def test_a_validator_has_the_last_word_on_a_zone(app, client):
    @app.task
    async def work(ctx, at: Annotated[datetime, AfterValidator(lambda at: at.astimezone(UTC))]):
        return at.isoformat()

    run = await client.enqueue("work", {"at": NOON})
    await app.run_until_idle()

    assert await run.result(0) == "2027-03-27T11:00:00+00:00"


async def test_secrets_are_kept_from_the_apps_logs_and_in_any_spelling(app, caplog):
    key = "".join(f"{n:03}" for n in range(24))

    class Number(BaseModel):
        value: int

    @app.task(redact=["key", "raw"], retries=0)
    def work(ctx, key: str, raw: bytes):
        ctx.log.warning("using %s", key, extra={"key": key})
        logging.getLogger("shop").warning("and %r", raw)
        Number(value=key + "x")

    run = await work.enqueue(key, b"hunter2\xff")
    await app.run_until_idle()

    shown = caplog.text + (await run.info()).model_dump_json() + caplog.records[0].key
    assert [part for part in (key[:12], key[-12:], "hunter2") if part in shown] == []
    assert caplog.messages[:2] == ["using [redacted]", "and b'[redacted]'"]
