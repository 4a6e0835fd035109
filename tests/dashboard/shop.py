"""A small app with something for every page to show."""

import asyncio
import contextlib
import socket
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from dispatcher import Cadence, Context, Dispatcher, Fail
from dispatcher.client.task import Task, Template
from dispatcher.web import serve_web

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


class Order(BaseModel):
    note: str


class Address(BaseModel):
    street: str
    floor: int | None = None


class Invoice(BaseModel):
    note: str


def build(url, namespace, **settings):
    """While `app.is_broken`, `charge` fails with its argument as the error."""
    app = Dispatcher(url, namespace=namespace, **settings)
    app.is_broken, app.charged, app.shipped = True, [], []

    @app.task
    async def charge(ctx: Context, note: str = "", card: int = 0) -> str:
        if app.is_broken:
            raise Fail(note)
        app.charged.append(card)
        return note

    @app.task(retries=3, backoff="1h")
    async def mail(ctx: Context, to: int = 0) -> None:
        raise ConnectionError(f"the relay refused message {to}")

    @app.task(redact=["secret"], queue="post")
    async def ship(
        ctx: Context,
        parcel: Annotated[int, Field(ge=1, description="Its number.")],
        secret: str,
        speed: Literal["slow", "fast"] = "slow",
        insured: bool = False,
        to: Address | None = None,
        label: bytes = b"",
    ) -> None:
        app.shipped.append((parcel, secret, speed, insured, to, label))

    @app.task
    async def export(ctx: Context) -> None:
        ctx.progress(3, 8)
        await asyncio.Event().wait()

    @app.task
    async def watch(ctx: Context) -> None:
        usage = {"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 50}
        ctx.record_usage(usage, model="small")
        if ctx.timer_iteration == 0:
            ctx.waiting_for("ci", MARKUP)
        else:
            ctx.schedule_followup(330, reason="the deploy settles")

    @app.task
    async def refund(ctx: Context, note: str, checks: int = 1) -> None:
        for _ in range(checks):
            await ctx.step(note, len, note)
        await ctx.sleep("1h")
        await ctx.map(charge, [{"card": 1}, {"card": 2}], return_exceptions=True)
        await ctx.wait_for(Invoice, correlation_id=note, timeout="3d")

    billing = app.agent("billing").consumes(Order).publishes(Invoice)

    @billing.handler
    async def bill(ctx: Context) -> Invoice:
        if ctx.artifacts[0].note == "unbillable":
            raise Fail("no such customer")
        return Invoice(note=ctx.artifacts[0].note)

    app.schedule("watch", watch, cadence=Cadence())
    return app


async def enqueue_many(app, task, arguments):
    return await Task(Template(app._runtime, app._runtime.tasks[task])).enqueue_many(arguments)


@contextlib.asynccontextmanager
async def running(coroutine):
    task = asyncio.create_task(coroutine)
    try:
        yield
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


@contextlib.asynccontextmanager
async def dashboard_of(app):
    """Yields its address."""
    listener = socket.create_server(("127.0.0.1", 0))
    async with app, running(serve_web(app, sock=listener)):
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
