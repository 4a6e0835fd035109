"""Handlers like users' own, for real workers. Each notes its starts in a file, outside Redis."""

import asyncio
import contextlib
import ctypes
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from pydantic import BaseModel

from dispatcher import Dispatcher

APP = f"{__name__}:app"


@contextlib.asynccontextmanager
async def lifespan():
    if (folder := Path(os.environ["UNRULY_FOLDER"]) / "no-lifespan").exists():
        assert multiprocessing.parent_process() is None, f"{folder.name} for children"
    yield {"pid": os.getpid()}
    await asyncio.sleep(1.5 * is_open("slow-teardown"))
    note("lifespan-ended")


app = Dispatcher(lifespan=lifespan)


class Made(BaseModel):
    text: str


def note(what, pid=None):
    with (Path(os.environ["UNRULY_FOLDER"]) / what).open("a") as file:
        print(pid or os.getpid(), file=file)


def is_open(gate):
    return (Path(os.environ["UNRULY_FOLDER"]) / gate).exists()


def wait_for(gate):
    while not is_open(gate):
        time.sleep(0.02)


def hold_the_gil(seconds):
    ctypes.PyDLL(None).sleep(seconds)


@app.task
async def neighbour(ctx, gate: str = "gate") -> int:
    note("neighbour")
    while not is_open(gate):  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    return ctx.attempt


@app.task(delivery="at-most-once")
async def fragile(ctx) -> int:
    return await neighbour.handler(ctx)


@app.task
async def pid(ctx) -> int:
    return os.getpid()


@app.task(retries=0)
def pooled(ctx) -> list[int]:
    for _ in range(5):
        with multiprocessing.get_context("fork").Pool(2) as pool:
            found = pool.map(abs, [-1])
    return found


@app.task(retries=0)
def terminating(ctx) -> list[int]:
    children = [
        multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,))
        for _ in range(10)
    ]
    for child in children:
        child.start()
        child.terminate()
        child.join(30)
    return [child.exitcode for child in children]


@app.task(retries=0)
async def forking_on_the_loop(ctx) -> int:
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])  # noqa: ASYNC222
    return -99


@app.task(retries=0)
async def exiting(ctx, how: str) -> None:
    async def leave():
        sys.exit(0)

    loop = asyncio.get_running_loop()
    if how == "task":
        await asyncio.Task(leave())
    loop.call_soon(*{"callback": (sys.exit, 0), "stop": (loop.stop,)}[how])
    await asyncio.sleep(0)
    raise OSError("it went on")


@app.task
async def hanging(ctx, how: str) -> None:
    note("hanging")
    if how == "to_thread":
        await asyncio.to_thread(time.sleep, 600)
    while how == "deaf":
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
    time.sleep(600)  # noqa: ASYNC251


@app.task
async def littering(ctx) -> None:
    threading.Thread(target=time.sleep, args=(600,), daemon=False).start()
    ctx.resources["task"] = asyncio.create_task(hanging.handler(ctx, "deaf"))


@app.task(timeout="1s", retries=0)
def never_returns(ctx) -> None:
    note("never_returns")
    time.sleep(600)


@app.task(timeout="1s", retries=0)
async def seizing(ctx) -> None:
    note("seizing")
    time.sleep(600)  # noqa: ASYNC251


@app.task(retries=0)
def slow(ctx) -> int:
    note("slow")
    wait_for("slow-gate")
    return ctx.attempt


@app.task(retries=0)
def stalling(ctx, seconds: int) -> int:
    note("stalling")
    hold_the_gil(seconds * (ctx.attempt == 1))
    return ctx.attempt


@app.task
async def leaking(ctx, mebibytes: int) -> int:
    ctx.resources.setdefault("leaked", []).append(b"x" * mebibytes * 2**20)
    return os.getpid()


# A worker starts children only for an app that has a task for them.
if os.environ.get("UNRULY_PROCESSES"):
    in_process = app.task(executor="process", retries=0)

    @app.middleware
    def where(ctx):
        ctx.resources["middleware"] = os.getpid(), threading.get_ident()
        yield

    @in_process
    def whole(ctx, text: str) -> dict:
        ctx.store.set("seen", text)
        ctx.publish(Made(text=text))
        ctx.record_usage(input_tokens=7, model="m")
        ctx.log.info("from the child")
        ctx.progress(1, 2)
        wait_for("gate")
        return {
            "child": ctx.enqueue(pid),
            "store": ctx.store.get("seen"),
            "board": [each.text for each in ctx.get_artifacts(Made)],
            "headers": dict(ctx.headers),
            "own_lifespan": ctx.resources["pid"] == os.getpid(),
            "wrapped_here": ctx.resources["middleware"] == (os.getpid(), threading.get_ident()),
            "main_thread": threading.current_thread() is threading.main_thread(),
            "own_loop": asyncio.run(asyncio.sleep(0, True)),
        }

    @in_process
    async def child_pid(ctx, gate: str = "", mebibytes: int = 0) -> int:
        await (neighbour.handler(ctx, gate) if gate else ctx.store.aset("pid", os.getpid()))
        return await leaking.handler(ctx, mebibytes)

    @app.task(executor="process", retries=1, backoff=0, retry_on=KeyError)
    def crashing(ctx, how: str) -> None:
        note("crashing")
        if multiprocessing.get_context("fork").Pool(1) and how == "exit":
            os._exit(3)
        ctypes.string_at(0) if how == "segfault" else os.kill(os.getpid(), signal.SIGKILL)

    @app.task(executor="process", timeout="1h", retries=0)
    def spawning(ctx) -> None:
        ctx.record_usage(input_tokens=7, model="m")
        ctx.progress(1)
        wait_for("gate")
        note("family")
        note("family", subprocess.Popen(["sleep", "600"]).pid)
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,))
        child.start()
        note("family", child.pid)
        hold_the_gil(600)

    app.task(name="spawning_briefly", executor="process", timeout="5s", retries=0)(spawning.handler)

    @app.task(executor="process", timeout="1s", retries=0)
    def overrunning(ctx) -> None:
        threading.Timer(1.4, note, ["gate"]).start()
        time.sleep(1.1)

    @app.task
    async def blocking_the_loop(ctx) -> None:
        wait_for("gate")

    app.task(name="stalling_apart", executor="process", retries=0)(stalling.handler)
    app.task(name="pooled_apart", executor="process", retries=0)(pooled.handler)

    @app.agent("shouter", executor="process").consumes(Made, tags="shout").publishes(Made).handler
    def shout(ctx):
        return Made(text=f"{ctx.artifacts[0].text.upper()} {os.getpid()}")
