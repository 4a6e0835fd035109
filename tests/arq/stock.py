"""The settings of a stock arq worker, which knows nothing of Dispatcher."""

import asyncio
import json
import os

from arq import Retry, func
from arq.connections import RedisSettings

QUEUE = os.environ["QUEUE"]


class OnlyHere(Exception):
    """Importing this module needs the variable QUEUE, so the tests cannot unpickle this."""


async def echo(ctx, /, *args, **kwargs):
    return {"args": list(args), "kwargs": kwargs}


async def gated(ctx):
    await ctx["redis"].rpush(f"{QUEUE}:starts", ctx["job_id"])
    while not await ctx["redis"].exists(f"{QUEUE}:open"):  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    return ctx["job_id"]


async def flaky(ctx, failures):
    await ctx["redis"].rpush(f"{QUEUE}:starts", ctx["job_id"])
    if await ctx["redis"].llen(f"{QUEUE}:starts") <= failures:
        raise ValueError("not yet")
    return "at last"


async def retried_by_arq(ctx):
    if ctx["job_try"] < 3:
        raise Retry(defer=0.02)
    return ctx["job_try"]


async def unreadable(ctx):
    raise OnlyHere


class Settings:
    functions = (
        *(echo, gated, flaky, retried_by_arq, unreadable),
        func(echo, name="forgetful", keep_result=0),
    )
    redis_settings = RedisSettings.from_dsn(os.environ["DISPATCHER_URL"])
    redis_settings.conn_timeout = 60
    queue_name = QUEUE
    poll_delay = 0.02
    allow_abort_jobs = True
    job_serializer = json.dumps if os.environ.get("JSON") else None
    job_deserializer = json.loads if os.environ.get("JSON") else None
