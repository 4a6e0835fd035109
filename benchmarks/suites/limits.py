"""Each stated limit at and past its value, with many runs at once, and the longest script."""

import asyncio
import contextlib
import resource
from collections.abc import Callable
from typing import Any, NamedTuple, cast

from pydantic import BaseModel

from benchmarks.bench import Bench
from benchmarks.tally import BenchmarkFailed
from benchmarks.trial import CONCURRENCY, Trial
from dispatcher import Context, Dispatcher, RedisUnavailable, RunFailed

ROUNDS = 1
MIB = 1 << 20
_REDIS_BYTES = 6 * 1024 * MIB
_PROCESS_BYTES = 10 * 1024 * MIB
_SECONDS = 1800
_BUSY_AFTER_MS = 5000
# What JSON adds around a payload of text, at most.
_WRAPPING = 64
_REFUSALS = "TooLarge", "ValueError", "InvalidArguments", "Fail: The result cannot be stored"

app = Dispatcher()


class Note(BaseModel):
    text: str = ""


@app.task
async def take(ctx: Context, value: Any = None) -> None: ...


_LATER = take.options(delay="1d")


def _nested(depth: int) -> list[Any]:
    value: list[Any] = []
    for _ in range(depth - 1):
        value = [value]
    return value


def _children(ctx: Context, count: int) -> None:
    for _ in range(count):
        ctx.enqueue(_LATER)


def _keyed_children(ctx: Context, count: int) -> None:
    for index in range(count):
        ctx.enqueue(_LATER.options(key=f"{ctx.run_id}-{index}"))


def _large_children(ctx: Context, size: int) -> None:
    for _ in range(16):
        ctx.enqueue(_LATER, "x" * (size // 16))


def _small_artifacts(ctx: Context, count: int) -> None:
    for _ in range(count):
        ctx.publish(Note())


class Limit(NamedTuple):
    at: int
    past: int
    attempt: Callable[[Context, int], Any]
    """What a handler does with that amount. Its value is awaited if need be, and returned."""


def _bytes(most: int, attempt: Callable[[Context, int], Any]) -> Limit:
    return Limit(most - _WRAPPING, most + 1, attempt)


async def _enqueue(value: object = None, **options: Any) -> None:
    await take.options(**options).enqueue(value)


LIMITS = {
    "arguments": _bytes(8 * MIB, lambda _, size: _enqueue("x" * size)),
    "result": _bytes(8 * MIB, lambda _, size: "x" * size),
    "artifact": _bytes(8 * MIB, lambda ctx, size: ctx.publish(Note(text="x" * size))),
    "store value": _bytes(MIB, lambda ctx, size: ctx.store.aset(ctx.run_id, "x" * size)),
    "output, as 16 children": Limit(64 * MIB - 16 * _WRAPPING, 64 * MIB, _large_children),
    "output, as empty artifacts": Limit(240_000, 400_000, _small_artifacts),
    "children": Limit(10_000, 10_001, _children),
    "keyed children": Limit(10_000, 10_001, _keyed_children),
    "nesting": Limit(199, 201, lambda _, depth: _enqueue(_nested(depth))),
    "name": Limit(200, 201, lambda _, length: _enqueue(queue="q" * length)),
    "key": Limit(1024, 1025, lambda ctx, n: _enqueue(key=ctx.run_id.ljust(n, "k"))),
    "priority": Limit(10**6, 10**6 + 1, lambda _, level: _enqueue(priority=level)),
    "duration": Limit(36_500, 36_600, lambda _, days: _enqueue(delay=f"{days}d")),
}
# One such run fills a worker's call, so more at once only repeat it. `--scale 32` gives them 64.
_FILL_A_CALL = "output, as 16 children", "output, as empty artifacts", "children", "keyed children"


@app.task(retries=0, timeout=_SECONDS)
async def strain(ctx: Context, limit: str, amount: int) -> Any:
    value = LIMITS[limit].attempt(ctx, amount)
    return await value if asyncio.iscoroutine(value) else value


async def _is_idle() -> bool:
    try:
        status = await app.status()
    except RedisUnavailable:
        return False
    return not (status.runs["running"] or any(queue.due for queue in status.queues))


async def outcomes(limit: str, amount: int, runs: int) -> list[str]:
    """Works until idle, in a process whose memory is capped. An error is its first words."""
    resource.setrlimit(resource.RLIMIT_DATA, (_PROCESS_BYTES, _PROCESS_BYTES))
    async with app:
        started = await strain.enqueue_many([{"limit": limit, "amount": amount}] * runs)
        # Unlike `run_until_idle`, this outlasts a script that is too long, which is then reported.
        serving = asyncio.create_task(app.serve(concurrency=CONCURRENCY))
        while not (serving.done() or await _is_idle()):  # noqa: ASYNC110
            await asyncio.sleep(0.2)
        serving.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await serving
        await app.runs.list(limit=runs, max_bytes=1024)
        found = set()
        for run in started:
            try:
                await run.result(timeout=0)
                found.add("succeeded")
            except RunFailed as failure:
                found.add(failure.error[:200])
        return sorted(found)


def _longest_script(limit: str, amount: int, runs: int, *, is_past: bool) -> float:
    """In milliseconds."""
    with Trial() as trial:
        trial.redis.config_set("maxmemory", _REDIS_BYTES)
        trial.redis.config_set("slowlog-log-slower-than", 100)
        trial.redis.config_set("slowlog-max-len", 1_000_000)
        found = trial.call(outcomes, limit, amount, runs, timeout=_SECONDS)
        expected = _REFUSALS if is_past else "succeeded"
        if wrong := [each for each in found if not each.startswith(expected)]:
            raise BenchmarkFailed(f"{limit}, with {amount:,}: {wrong[0]}")
        slow = cast("list[dict[str, Any]]", trial.redis.slowlog_get(-1))
        return float(max((entry["duration"] for entry in slow), default=0) / 1000)


def run(bench: Bench) -> None:
    at = bench.figure("Longest script at the limit", "ms")
    past = bench.figure("Longest script past it", "ms")
    for _ in bench.rounds():
        for name, limit in LIMITS.items():
            runs = min(CONCURRENCY, bench.size(2 if name in _FILL_A_CALL else CONCURRENCY))
            at.add(name, _longest_script(name, limit.at, runs, is_past=False))
            past.add(name, _longest_script(name, limit.past, runs, is_past=True))
    longest = max(max(cell.samples) for figure in (at, past) for cell in figure.cells.values())
    bench.target(
        "Longest script, before Redis answers BUSY", longest, "under", _BUSY_AFTER_MS, "ms"
    )
