import subprocess
import sys

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode
from pydantic import BaseModel

from dispatcher import Context, Retry
from dispatcher.blocking import BlockingClient
from dispatcher.errors import MissingExtra
from dispatcher.telemetry import instrument
from dispatcher.testing import Harness


class Invoice(BaseModel):
    total: int


@pytest.fixture
def provider():
    return TracerProvider()


@pytest.fixture
def spans(app, provider):
    exporter = InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    instrument(app, tracer_provider=provider)
    return exporter.get_finished_spans


def family(spans):
    """Each span's name with its parent's."""
    names = {span.context.span_id: span.name for span in spans}
    return sorted((span.name, names[span.parent.span_id] if span.parent else "") for span in spans)


def traces(spans):
    return {span.context.trace_id for span in spans}


async def test_one_trace_runs_through_attempts_children_and_artifacts(
    app, redis_url, provider, spans
):
    tracer = provider.get_tracer("test")

    @app.task
    def bill(ctx: Context) -> None:
        with tracer.start_as_current_span("in a thread"):
            ctx.publish(Invoice(total=3))

    @app.task
    async def order(ctx: Context) -> None:
        if ctx.attempt == 1:
            raise RuntimeError("not yet")
        ctx.enqueue(bill)

    @app.agent("books").consumes(Invoice).handler
    async def books(ctx: Context) -> None: ...

    async with Harness(app, url=redis_url) as clock:
        with tracer.start_as_current_span("request"):
            run = await order.enqueue()
        await clock.advance("1m")

    assert len(traces(spans())) == 1
    assert family(spans()) == [
        ("enqueue bill", "run order"),
        ("enqueue order", "request"),
        ("in a thread", "run bill"),
        ("publish Invoice", "in a thread"),
        ("request", ""),
        ("run bill", "enqueue bill"),
        ("run books", "publish Invoice"),
        ("run order", "enqueue order"),
        ("run order", "enqueue order"),
    ]
    failed, succeeded = (span for span in spans() if span.name == "run order")
    assert failed.status.status_code == StatusCode.ERROR
    assert failed.events[0].attributes["exception.message"] == "not yet"
    assert succeeded.status.is_ok
    assert succeeded.attributes["messaging.message.id"] == run.id
    assert succeeded.attributes["dispatcher.attempt"] == 2


async def test_each_scheduled_run_is_one_trace_with_its_retries(app, redis_url, provider, spans):
    @app.task
    async def poll(ctx: Context) -> None:
        if ctx.attempt < 3:
            raise Retry(after="1s")

    app.schedule("polling", poll, every="1h")
    with provider.get_tracer("test").start_as_current_span("start-up"):
        async with Harness(app, url=redis_url) as clock:
            await clock.advance("90m")
    attempts = [span for span in spans() if span.name == "run poll"]
    assert len(attempts) == 6
    assert [len(traces(some)) for some in (attempts[:3], attempts[3:], spans())] == [1, 1, 3]
    assert all(span.status.is_ok for span in attempts)
    assert attempts[0].attributes["dispatcher.schedule"] == "polling"


async def test_a_timeout_is_an_error(app, redis_url, spans):
    @app.task(timeout="1s", retries=0)
    async def slow(ctx: Context) -> None:
        await clock.sleep("1h")

    async with Harness(app, url=redis_url) as clock:
        await slow.enqueue()
        await clock.advance("5s")
    assert spans()[-1].attributes["error.type"] == "timeout"


async def test_a_trace_crosses_from_a_client_without_the_code(app, redis_url, provider, spans):
    @app.task
    async def greet(ctx: Context) -> None: ...

    instrument(app, tracer_provider=provider)
    with BlockingClient(redis_url, namespace=app.namespace) as client:
        instrument(client, tracer_provider=provider)
        with provider.get_tracer("test").start_as_current_span("view"):
            client.enqueue("greet")
    await app.run_until_idle()
    assert family(spans()) == [
        ("enqueue greet", "view"),
        ("run greet", "enqueue greet"),
        ("view", ""),
    ]


def test_nothing_is_loaded_or_hooked_unless_asked_for():
    program = (
        "import sys, dispatcher; hooks = dispatcher.Dispatcher('memory://')._runtime.hooks\n"
        "print(hooks.carriers, hooks.middleware, hooks.on_endings,"
        " {'dispatcher.telemetry.tracing', 'prometheus_client'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program]) == b"[] [] [] set()\n"


async def test_the_missing_extra_is_named(app, monkeypatch):
    monkeypatch.delitem(sys.modules, "dispatcher.telemetry.tracing", raising=False)
    monkeypatch.setitem(sys.modules, "opentelemetry", None)
    with pytest.raises(MissingExtra, match="'otel' extra"):
        instrument(app)
