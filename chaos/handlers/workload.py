"""The app under test, in the version that CHAOS_VERSION names."""

import asyncio
import contextlib
import ctypes
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from chaos.history import record
from dispatcher import Context, Dispatcher

EXECUTORS = "loop", "thread", "process"
HAZARD = "hazard"
"""The queue of what no worker can contain, and of the healthy runs that are exposed to it."""
TIMEOUT = 1.5

app = Dispatcher()
_leaked: list[bytes] = []


def _fork() -> None:
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.map(abs, [-1])


def _spin() -> None:
    while True:
        pass


def _crash() -> None:
    ctypes.string_at(0)


def _leak() -> None:
    _leaked.append(b"x" * 100 * 2**20)


def _ignore_cancellation() -> None:
    while True:
        with contextlib.suppress(BaseException):
            time.sleep(600)


MISDEEDS: dict[str, Callable[[], object]] = {
    "fork": _fork,
    "exit": sys.exit,
    "spin": _spin,
    "crash": _crash,
    "leak": _leak,
    "block": lambda: time.sleep(2 * TIMEOUT),
    "ignore-cancellation": _ignore_cancellation,
}


def is_contained(executor: str, misdeed: str) -> bool:
    return executor == "process" or misdeed not in ("spin", "crash")


def _declare(name: str, executor: str, handler: Callable[..., Any], **options: Any) -> None:
    app.task(name=name, executor="process" if executor == "process" else None, **options)(handler)


def _started(ctx: Context, **fields: object) -> None:
    record("start", task=ctx.task_name, run=ctx.run_id, attempt=ctx.attempt, **fields)


def misbehave(ctx: Context, misdeed: str) -> None:
    _started(ctx, misdeed=misdeed)
    MISDEEDS[misdeed]()


async def misbehave_on_the_loop(ctx: Context, misdeed: str) -> None:
    async def in_a_task() -> None:
        misbehave(ctx, misdeed)

    if misdeed != "ignore-cancellation":
        return await (asyncio.create_task(in_a_task()) if misdeed == "exit" else in_a_task())
    _started(ctx, misdeed=misdeed)
    while True:
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()


def behave(ctx: Context) -> None:
    _started(ctx)
    time.sleep(0.02)


async def behave_on_the_loop(ctx: Context) -> None:
    _started(ctx)
    await asyncio.sleep(0.3)


async def greet(ctx: Context, name: str) -> None:
    _started(ctx)


async def greet_in(ctx: Context, name: str, locale: str = "en") -> None:
    _started(ctx)


for each in EXECUTORS:
    on_loop = each == "loop"
    _declare(f"good-{each}", each, behave_on_the_loop if on_loop else behave)
    bad = misbehave_on_the_loop if on_loop else misbehave
    _declare(f"bad-{each}", each, bad, timeout=TIMEOUT, retries=0)
_declare("fragile", "loop", behave_on_the_loop, delivery="at-most-once")
_declare("greet", "loop", greet_in if os.environ.get("CHAOS_VERSION") == "2" else greet)
