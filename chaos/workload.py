"""The app under test. Each result, child run and artifact names the attempt that it came from."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator, Iterator
from datetime import UTC, datetime, timedelta

from pydantic import BaseModel

from chaos.history import record
from dispatcher import BatchSpec, Cadence, Context, Dispatcher, Fail
from dispatcher.errors import DispatcherError

CONCURRENCY = 128
CHILDREN = 3
MAX_CONCURRENCY = 2
RATE_COUNT, RATE_WINDOW_MS = 20, 1000
GRIDS = {"skip": 200, "queue": 300, "allow": 250, "replace": 400, "sweeper": 500, "cron": 60_000}
"""Each schedule with a grid, and its period in milliseconds."""
RECURRING = {*GRIDS, "interval", "fragile", "self-paced"} - {"cron"}
AGENTS = {"reactor", "batcher", "sweeper"}
AT_MOST_ONCE = {"once_only", "long_once_only", "fragile_tick"}
PROMPT = {"urgent", "slow", "threaded", "once_only", "long", "long_once_only"}
"""The tasks that have no limit and go ahead of the backlog."""
UNSERVED = "unserved"
"""A task that no worker has, and its paused schedule."""
LAST_NOTE = "last"
LONG_SECONDS = 3
_PULSE_SECONDS = 0.25
_in_flight: set[str] = set()


class Note(BaseModel):
    label: str


class Echo(BaseModel):
    label: str


@contextlib.asynccontextmanager
async def lifespan(*_: object) -> AsyncIterator[None]:
    record("ready")
    pulse = asyncio.create_task(_pulse())
    yield
    pulse.cancel()


async def _pulse() -> None:
    """Show that this worker could take work, by a write that changes nothing."""
    while True:
        with contextlib.suppress(DispatcherError):
            await app.schedules.pause(UNSERVED)
            record("pulse", has_room=len(_in_flight) < CONCURRENCY)
        await asyncio.sleep(_PULSE_SECONDS)


app = Dispatcher(lifespan=lifespan)


def mark(ctx: Context) -> str:
    return f"{ctx.run_id} {ctx.attempt}"


def _record_start(ctx: Context, task: str, **fields: object) -> None:
    # Only the token has the time of a claim whose reply was lost.
    claimed_at = int(ctx._attempt.claim.token.rpartition(":")[2])
    record("start", task=task, run=ctx.run_id, attempt=ctx.attempt, claimed_at=claimed_at, **fields)


@contextlib.contextmanager
def recorded(ctx: Context, task: str, **fields: object) -> Iterator[None]:
    if ctx.fire_time is not None:
        slot = round(ctx.fire_time.timestamp() * 1000)
        fields |= {"schedule": ctx.schedule_id, "slot": slot, "iteration": ctx.timer_iteration}
    _record_start(ctx, task, key=ctx.dispatch_key, **fields)
    _in_flight.add(mark(ctx))
    try:
        yield
    finally:
        _in_flight.discard(mark(ctx))
    record("end", run=ctx.run_id, attempt=ctx.attempt)


@app.task
async def tiny(ctx: Context, label: str) -> int:
    _record_start(ctx, "tiny", label=label)
    return ctx.attempt


@app.task(priority=1000)
async def urgent(ctx: Context, label: str) -> int:
    with recorded(ctx, "urgent", label=label):
        return ctx.attempt


@app.task(priority=1)
async def long(ctx: Context) -> int:
    with recorded(ctx, "long"):
        await asyncio.sleep(LONG_SECONDS)
    return ctx.attempt


@app.task(priority=1, delivery="at-most-once")
async def long_once_only(ctx: Context) -> int:
    with recorded(ctx, "long_once_only"):
        await asyncio.sleep(LONG_SECONDS)
    return ctx.attempt


@app.task(priority=1)
async def slow(ctx: Context, label: str) -> int:
    with recorded(ctx, "slow", label=label):
        await asyncio.sleep(0.4)
    return ctx.attempt


@app.task(priority=1)
def threaded(ctx: Context, label: str) -> int:
    with recorded(ctx, "threaded", label=label):
        time.sleep(0.05)
    return ctx.attempt


@app.task(priority=1)
async def keyed(ctx: Context, label: str) -> int:
    with recorded(ctx, "keyed", dedup=label):
        return ctx.attempt


@app.task(priority=1, delivery="at-most-once")
async def once_only(ctx: Context, label: str) -> int:
    with recorded(ctx, "once_only", label=label):
        await asyncio.sleep(0.1)
    return ctx.attempt


@app.task(priority=1, max_concurrency=MAX_CONCURRENCY, concurrency_key="tenant")
async def limited(ctx: Context, label: str, tenant: int) -> int:
    with recorded(ctx, "limited", label=label, tenant=tenant):
        await asyncio.sleep(0.05)
    return ctx.attempt


@app.task(priority=1, rate_limit=f"{RATE_COUNT}/{RATE_WINDOW_MS}ms")
async def paced(ctx: Context, label: str) -> int:
    with recorded(ctx, "paced", label=label):
        return ctx.attempt


@app.task
async def child(ctx: Context, label: str) -> int:
    with recorded(ctx, "child", label=label):
        return ctx.attempt


@app.task(priority=1)
async def parent(ctx: Context, label: str, ending: str = "well") -> int:
    with recorded(ctx, "parent", label=label, doomed=ending == "badly"):
        for index in range(CHILDREN):
            ctx.enqueue(child, f"{mark(ctx)} {index}")
        ctx.publish(Note(label=mark(ctx)))
        await asyncio.sleep(0.15)
        if ending == "badly":
            raise Fail("as planned")
        if ending == "late" and ctx.attempt == 1:
            raise RuntimeError("as planned")
    return ctx.attempt


async def _consume(ctx: Context, agent: str, notes: list[Note]) -> Echo:
    with recorded(ctx, agent, notes=[note.label for note in notes]):
        await asyncio.sleep(0.02)
    return Echo(label=mark(ctx))


reactor = app.agent("reactor").consumes(Note).publishes(Echo)
batcher = app.agent("batcher").consumes(Note, batch=BatchSpec(size=20, timeout=0.5)).publishes(Echo)
sweeper = app.agent("sweeper").consumes(Note, since="last_run").publishes(Echo)
sweeper.schedule(every=GRIDS["sweeper"] / 1000)


@reactor.handler
async def react(ctx: Context) -> Echo:
    return await _consume(ctx, "reactor", ctx.artifacts)


@batcher.handler
async def batch(ctx: Context) -> Echo:
    return await _consume(ctx, "batcher", ctx.artifacts)


@sweeper.handler
async def sweep(ctx: Context) -> Echo:
    return await _consume(ctx, "sweeper", ctx.get_artifacts(Note))


@app.task(priority=2)
async def tick(ctx: Context, seconds: float = 0, follow: bool = False) -> int:
    with recorded(ctx, "tick"):
        await asyncio.sleep(seconds)
        if follow:
            ctx.schedule_followup(delay_seconds=0.1, reason="there is always more")
    return ctx.attempt


@app.task(priority=2, delivery="at-most-once")
async def fragile_tick(ctx: Context) -> int:
    with recorded(ctx, "fragile_tick"):
        await asyncio.sleep(0.8)
    return ctx.attempt


def _declare_schedules(soon: datetime) -> None:
    every = {name: timedelta(milliseconds=period) for name, period in GRIDS.items()}
    app.schedule("skip", tick, args={"seconds": 0.15}, every=every["skip"])
    app.schedule("queue", tick, args={"seconds": 0.35}, every=every["queue"], overlap="queue")
    app.schedule("replace", tick, args={"seconds": 0.38}, every=every["replace"], overlap="replace")
    app.schedule("allow", tick, every=every["allow"], overlap="allow", missed_run_policy="backfill")
    app.schedule("cron", tick, cron="* * * * *")
    app.schedule("interval", tick, args={"seconds": 0.3}, interval="50ms")
    app.schedule("fragile", fragile_tick, interval="20ms")
    # Its ladder sets the next wake after a run that never got to ask for a follow-up.
    cadence = Cadence(idle_ladder=[0.5])
    app.schedule("self-paced", tick, args={"seconds": 0.1, "follow": True}, cadence=cadence)
    app.schedule("once", tick, args={"seconds": 0.5}, at=soon)
    app.schedule("daily", tick, args={"seconds": 0.5}, at=soon.time(), timezone="UTC")


_declare_schedules(datetime.fromtimestamp(int(os.environ.get("CHAOS_SOON", "0")), UTC))
