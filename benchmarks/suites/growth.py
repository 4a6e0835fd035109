"""Time and memory at ten times the usual size of an input."""

import tempfile
import time
import tracemalloc
from collections.abc import Awaitable, Callable
from pathlib import Path

from pydantic import BaseModel

from benchmarks.bench import Bench
from benchmarks.trial import Trial
from dispatcher import Context, Dispatcher

ROUNDS = 1

# Ten times the input may cost ten times as much. The rest is room for noise and for caches.
_MOST_GROWTH = 15

app = Dispatcher()


class Row(BaseModel):
    index: int


@app.task
async def echo(ctx: Context, rows: list[Row]) -> list[Row]:
    return rows


@app.task
async def spread(ctx: Context, children: int = 0, outputs: int = 0, stored: int = 0) -> None:
    for _ in range(children):
        ctx.enqueue("nobody_runs_this")
    for index in range(outputs):
        ctx.publish(Row(index=index))
    await ctx.store.aset("rows", [{"index": index} for index in range(stored)])


async def _arguments(size: int) -> None:
    run = await echo.enqueue([Row(index=index) for index in range(size)])
    await app.run_until_idle()
    await run.result(timeout=0)


def _spreading(what: str) -> Callable[[int], Awaitable[None]]:
    async def case(size: int) -> None:
        run = await app.enqueue("spread", {what: size})
        await app.run_until_idle()
        await run.result(timeout=0)

    return case


async def _task_file(size: int) -> None:
    entry = "- {{id: s{0}, type: cron, cron: '{1} * * * *', handler: spread}}\n"
    other = Dispatcher("memory://")
    other.task(spread.handler)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tasks.yaml")
        path.write_text("".join(entry.format(n, n % 60) for n in range(size)))  # noqa: ASYNC240
        other.load(path)


_CASES: dict[str, tuple[Callable[[int], Awaitable[None]], int]] = {
    "arguments and result, rows": (_arguments, 10_000),
    "store value, rows": (_spreading("stored"), 5_000),
    "children of a run": (_spreading("children"), 1_000),
    "outputs of a run": (_spreading("outputs"), 1_000),
    "task file, schedules": (_task_file, 200),
}


async def measure(name: str, size: int) -> tuple[float, int]:
    """Seconds, and then peak bytes in a second pass, since tracing is slow."""
    case, _ = _CASES[name]
    async with app:
        await case(1)
        began = time.perf_counter()
        await case(size)
        seconds = time.perf_counter() - began
        tracemalloc.start()
        await case(size)
        return seconds, tracemalloc.get_traced_memory()[1]


def run(bench: Bench) -> None:
    times, peaks = bench.figure("Time", "ms"), bench.figure("Peak memory", "kB")
    for name, (_, usual) in _CASES.items():
        small, large = (f"{name}: {bench.size(usual) * factor:,}" for factor in (1, 10))
        for _ in bench.rounds():
            for subject, factor in (small, 1), (large, 10):
                with Trial(1) as trial:
                    seconds, peak = trial.call(measure, name, bench.size(usual) * factor)
                times.add(subject, seconds * 1000)
                peaks.add(subject, peak / 1000)
        for figure, what in (times, "time"), (peaks, "memory"):
            bench.target(f"{name}: {what}", figure.ratio(large, small), "at most", _MOST_GROWTH)
