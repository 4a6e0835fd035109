"""Middleware, headers and `on_enqueue`."""

import contextlib
import contextvars
import functools
import json
import threading

import pytest
from pydantic import BaseModel

from dispatcher import BlockingClient, Client, Fail, Retry, RunFailed


class Note(BaseModel):
    pass


def declare(app, kind, body, **options):
    """A task of each kind of handler."""

    async def on_the_loop(ctx):
        return body(ctx)

    @functools.wraps(on_the_loop)
    def decorated(*args):
        return on_the_loop(*args)

    handlers = {"async": on_the_loop, "def": lambda ctx: body(ctx), "decorated": decorated}
    return app.task(name="work", **options)(handlers[kind])


def add(app, is_async, wrap):
    """`wrap` is a plain generator function, and is added as that or as an async one."""

    async def in_async(ctx):
        generator = wrap(ctx)
        with contextlib.suppress(StopIteration):
            next(generator)
            while True:
                try:
                    yield
                except BaseException as error:
                    generator.throw(error)
                else:
                    next(generator)

    app.middleware(functools.wraps(wrap, assigned=["__name__"])(in_async) if is_async else wrap)


@pytest.mark.parametrize("kind", ["async", "def", "decorated"])
async def test_the_first_is_outermost_and_plain_ones_run_where_the_handler_does(app, kind):
    seen, variable = [], contextvars.ContextVar("variable")

    def note(what):
        seen.append((what, threading.current_thread() is threading.main_thread()))

    def layer(name):
        def wrap(ctx):
            note(name)
            variable.set(variable.get("") + name)
            yield
            note(f"/{name}")

        return wrap

    for name in "aBcD":
        add(app, name.isupper(), layer(name))
    run = await declare(app, kind, lambda ctx: note("handler") or variable.get()).enqueue()
    await app.run_until_idle()

    assert await run.result() == "BDac"
    assert [what for what, _ in seen] == ["B", "D", "a", "c", "handler", "/c", "/a", "/D", "/B"]
    in_threads = {what for what, on_loop in seen if not on_loop}
    plain = {"a", "c", "/a", "/c"}
    assert in_threads == {"async": set(), "def": plain | {"handler"}, "decorated": plain}[kind]


def translating(ctx):
    try:
        yield
    except KeyError:
        raise (Retry(after=0) if ctx.attempt == 1 else Fail("translated")) from None


def swallowing(ctx):
    with contextlib.suppress(KeyError):
        yield


def not_yielding(ctx):
    yield from ()


def raising(ctx):
    raise OSError("before the handler")
    yield


@pytest.mark.parametrize("kind", ["async", "def"])
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("wrap", "attempts", "error"),
    [
        (translating, 2, "Fail: translated"),
        (swallowing, 3, "'swallowing' swallowed a KeyError"),
        (not_yielding, 3, "'not_yielding' returned without yielding"),
        (raising, 3, "OSError: before the handler"),
    ],
)
async def test_what_middleware_does_with_errors(app, kind, is_async, wrap, attempts, error):
    add(app, is_async, wrap)
    run = await declare(app, kind, lambda ctx: {}["x"], retries=2, backoff=0).enqueue()
    await app.run_until_idle()

    with pytest.raises(RunFailed, match=error):
        await run.result(0)
    assert (await run.info()).attempts == attempts


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_second_yield_fails_the_attempt_and_nothing_commits(app, is_async):
    def twice(ctx):
        yield
        yield

    add(app, is_async, twice)
    run = await declare(app, "async", lambda ctx: ctx.publish(Note()), retries=0).enqueue()
    await app.run_until_idle()

    with pytest.raises(RunFailed, match="'twice' yielded a second time"):
        await run.result(0)
    assert await app.get_artifacts(Note) == []


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda ctx: None, "is a generator function"),
        (contextlib.contextmanager(translating), "use no other decorator"),
        (lambda: (yield), "must take only ctx"),
    ],
)
def test_what_is_no_middleware_is_refused(app, function, error):
    with pytest.raises(ValueError, match=error):
        app.middleware(function)


async def test_headers_are_inherited_by_children_follow_ups_and_triggered_runs(app, virtual):
    seen = []

    @app.middleware
    def note(ctx):
        seen.append((ctx.task_name, dict(ctx.headers)))
        yield

    @app.task
    async def child(ctx):
        ctx.publish(Note())

    @app.task
    async def parent(ctx):
        if len(seen) == 1:
            ctx.enqueue(child.options(headers={"b": "own"}))
            ctx.schedule_followup("1m", "again")

    app.agent("reader").consumes(Note).handler(lambda ctx: None)

    async with virtual(app) as clock:
        await parent.options(headers={"a": "é", "b": "2"}).enqueue()
        await clock.advance("1h")

    first, changed = {"a": "é", "b": "2"}, {"a": "é", "b": "own"}
    assert seen == [("parent", first), ("child", changed), ("reader", changed), ("parent", first)]


async def test_headers_come_by_every_way_in(app, redis, redis_url, namespace, processes):
    import httpx

    from dispatcher.web import create_app

    @app.task
    async def echo(ctx):
        return dict(ctx.headers)

    def stamp(task, headers):
        headers["way"] = f"{task} {request.get()}"

    request = contextvars.ContextVar("request")
    await app.run_until_idle()
    async with Client(redis_url, namespace=namespace) as client:
        transport = httpx.ASGITransport(create_app(client))
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as http:
            body = {"task": "echo", "headers": {"way": "http"}}
            answer = await http.post("/v1/runs", json=body, headers={"traceparent": "00-t"})
            assert answer.is_success, answer.text
        client.on_enqueue(stamp)
        request.set("client")
        await client.enqueue("echo")
    with BlockingClient(redis_url, namespace=namespace) as blocking:
        blocking.on_enqueue(stamp)
        request.set("blocking")
        blocking.enqueue("echo")
    entry = {"task": "echo", "headers": json.dumps({"way": "inbox"})}
    redis.xadd(app._runtime.store.key("inbox"), entry)
    await processes.run("enqueue", "echo", "--header", "way=a=command")
    app.on_enqueue(stamp)
    request.set("many")
    await echo.enqueue_many([{}])
    await app.run_until_idle()

    results = {run.result.pop("way"): run.result for run in await app.runs.list()}
    assert results == {
        **{way: {} for way in ("echo client", "echo blocking", "echo many", "inbox", "a=command")},
        "http": {"traceparent": "00-t"},
    }


@pytest.mark.parametrize(
    ("change", "error"),
    [
        (lambda headers: {}["x"], KeyError),
        (lambda headers: headers.update(id=7), "'id' must be text"),
        (lambda headers: headers.update(id="é" * 4096), "may take 8,192 bytes"),
    ],
)
async def test_a_bad_hook_or_header_fails_that_enqueue_alone(app, change, error):
    app.on_enqueue(lambda task, headers: task == "bad" and change(headers))

    with pytest.raises(KeyError) if error is KeyError else pytest.raises(ValueError, match=error):
        await app.enqueue("bad")
    good = await app.enqueue("good")

    assert [run.id for run in await app.runs.list()] == [good.id]


async def test_an_incoming_traceparent_continues_its_trace(app):
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    from dispatcher.telemetry import instrument

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    instrument(app, tracer_provider=provider)
    child = app.task(name="child")(lambda ctx: None)
    parent = app.task(name="parent")(lambda ctx: ctx.enqueue(child))

    await parent.options(headers={"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}).enqueue()
    await app.run_until_idle()

    spans = {span.name: span for span in exporter.get_finished_spans()}
    assert spans["run parent"].parent.span_id == int("cd" * 8, 16)
    assert spans["run child"].parent.span_id == spans["enqueue child"].context.span_id
    assert spans["run child"].context.trace_id == int("ab" * 16, 16)
