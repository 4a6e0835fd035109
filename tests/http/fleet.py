"""The app behind the HTTP tests, and a real `dispatcher web` process in front of it."""

import asyncio
import contextlib

import httpx
from pydantic import BaseModel

from dispatcher import Dispatcher, Fail
from tests.support.waiting import PATIENCE

TOKEN = "a-token-for-tests"
BEARER = {"authorization": f"Bearer {TOKEN}"}


class Note(BaseModel):
    text: str


def make_app(url, namespace):
    app = Dispatcher(url, namespace=namespace)

    @app.task
    async def resize(ctx, path: str, width: int = 800) -> int:
        ctx.record_usage({"input_tokens": 70, "output_tokens": 5}, model="small")
        return width

    @app.task
    async def echo(ctx, value=None):
        return value

    @app.task
    async def refuse(ctx) -> None:
        raise Fail("not today")

    @app.task
    async def fan_out(ctx) -> None:
        await ctx.map(echo, [{"value": 1}, {"value": 2}])
        await ctx.sleep("1d")

    return app


async def start_web(processes, *arguments, **settings):
    """The process and its URL. `settings` become DISPATCHER_* variables."""
    env = {f"DISPATCHER_{name.upper()}": value for name, value in settings.items()}
    process = processes.start("web", "--port", "0", *arguments, env=env)
    return process, (await process.logged("web_listening"))["url"]


def connect(url, headers=None):
    return httpx.AsyncClient(base_url=url, headers=headers, timeout=PATIENCE, trust_env=False)


@contextlib.asynccontextmanager
async def in_background(coroutine):
    task = asyncio.create_task(coroutine)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.wait([task])
