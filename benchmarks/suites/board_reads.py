"""Reading 1,000 artifacts from a small board and a large one, and iterating over a whole board."""

import os
import statistics
import time
import tracemalloc
from collections.abc import AsyncIterator, Iterator

from pydantic import BaseModel

from benchmarks.bench import Bench
from benchmarks.trial import Trial
from dispatcher import Context, Dispatcher
from dispatcher.testing import Harness

FRESH = 1000
READS_A_ROUND = 5
KINDS = "within", "last_run"


class Sample(BaseModel):
    host: str = "web-1"
    load: float = 0.5


async def _publish(app: Dispatcher, count: int) -> None:
    for done in range(0, count, 10_000):
        await app.publish_many([Sample()] * min(10_000, count - done))


async def timed_reads(stored: int) -> AsyncIterator[dict[str, float]]:
    """Each round's median time, in milliseconds, from an attempt's start to its handler's end."""
    app, seen, times = Dispatcher(), {}, {kind: list[float]() for kind in KINDS}

    async def read(ctx: Context) -> None:
        seen[ctx.schedule_id] = len(ctx.get_artifacts(Sample))

    @app.middleware
    def stopwatch(ctx: Context) -> Iterator[None]:
        began = time.perf_counter()
        yield
        times[ctx.task_name].append(1000 * (time.perf_counter() - began))

    app.retain(Sample, count=2 * stored + 1_000_000)
    # They take turns, so that neither is timed while the other runs.
    window = app.agent("within").schedule(every="1h", after="1h").consumes(Sample, within="45m")
    unread = app.agent("last_run").schedule(every="1h", after="61m")
    for agent in window, unread.consumes(Sample, since="last_run"):
        agent.publishes(Sample).handler(read)

    async with Harness(app, url=os.environ["DISPATCHER_URL"]) as clock:
        await _publish(app, stored)
        await clock.advance("90m")
        while True:
            for _ in range(READS_A_ROUND):
                await _publish(app, FRESH)
                await clock.advance("1h")
                assert seen == dict.fromkeys(KINDS, FRESH), seen
            yield {kind: statistics.median(times[kind][-READS_A_ROUND:]) for kind in KINDS}


async def peak_while_iterating(stored: int) -> float:
    """The most that Python had allocated at once, in MB to one decimal."""
    async with Dispatcher() as app:
        await _publish(app, stored)
        await app.get_artifacts(Sample, limit=1)  # starts the thread, and loads the scripts
        tracemalloc.start()
        count = 0
        async for _ in app.iter_artifacts(Sample):
            count += 1
        assert count == stored
        return round(tracemalloc.get_traced_memory()[1] / 1e6, 1)


def run(bench: Bench) -> None:
    few, many = bench.size(10_000, least=2_000), bench.size(1_000_000, least=20_000)
    small, large, tenfold = (f"{size:,} stored" for size in (few, many, 10 * few))
    figures = {kind: bench.figure(f"A `{kind}` read of {FRESH:,}", "ms") for kind in KINDS}
    with Trial() as shallow, Trial() as deep:
        boards = {small: shallow.steps(timed_reads, few), large: deep.steps(timed_reads, many)}
        for _ in bench.rounds():
            for subject, rounds in boards.items():
                for kind, millis in next(rounds).items():
                    figures[kind].add(subject, millis)
    for kind, figure in figures.items():
        bench.target(
            f"A `{kind}` read, {large} to {small}", figure.ratio(large, small), "at most", 1.5
        )

    memory = bench.figure("Peak of `iter_artifacts`", "MB")
    for subject, size in (small, few), (tenfold, 10 * few):
        with Trial() as trial:
            memory.add(subject, trial.call(peak_while_iterating, size))
    bench.target(
        f"`iter_artifacts` memory, {tenfold} to {small}", memory.ratio(tenfold, small), "at most", 1
    )
