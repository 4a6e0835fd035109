"""Finding one run among few and among many, and how long a search holds Redis."""

import asyncio
import statistics
import time
from collections.abc import AsyncIterator
from typing import Any

from benchmarks.bench import Bench
from benchmarks.tally import mark
from benchmarks.trial import Trial
from dispatcher import Context, Dispatcher, Fail

_LOOK_UPS = 51
_BATCH = 5000
_KEYED_SHARE = 10
_NEEDLE = "ada@example.com"

app = Dispatcher(succeeded_limit=10**7, failed_limit=10**7)


@app.task(redact=["card"])
async def order(ctx: Context, index: int, customer: str, card: str = "") -> int:
    mark(index)
    if index % 10 == 1:
        raise Fail(f"order {index} was declined")
    return index


async def fill(first: int, beyond: int) -> None:
    """One run in ten has a key, and one in ten fails."""
    async with app:
        for start in range(first, beyond, _BATCH):
            batch = [
                {"index": n, "customer": f"customer-{n}@example.org", "card": "visa"}
                for n in range(start, min(beyond, start + _BATCH))
            ]
            keyed, plain = batch[::_KEYED_SHARE], batch
            del plain[::_KEYED_SHARE]
            await order.enqueue_many(plain)
            await asyncio.gather(
                *(order.options(key=f"order-{x['index']}").enqueue(**x) for x in keyed)  # type: ignore[arg-type]
            )


async def add_needle(index: int) -> str:
    async with app:
        return (await order.options(key="needle").enqueue(index, _NEEDLE)).id


async def look_ups(id: str) -> AsyncIterator[dict[str, float]]:
    """Each round's median times, in milliseconds."""
    async with app:
        ended = (await (await app.runs.get(id)).info()).ended_at
        ways: dict[str, Any] = {"key": {"key": "needle"}, "time": {"since": ended, "until": ended}}
        while True:
            times = {way: list[float]() for way in ways}
            for _ in range(_LOOK_UPS):
                for way, filters in ways.items():
                    began = time.perf_counter()
                    found = await app.runs.list(**filters)
                    times[way].append(1000 * (time.perf_counter() - began))
                    assert [run.id for run in found] == [id]
            yield {way: statistics.median(each) for way, each in times.items()}


async def scan(id: str, runs: int) -> float:
    """Goes through all the runs in each way there is. Returns the text search's runs a second."""
    async with app:
        began = time.perf_counter()
        found = await app.runs.list(search=_NEEDLE.upper())
        rate = found.looked_at / (time.perf_counter() - began)
        assert ([run.id for run in found], found.looked_at) == ([id], runs)
        assert await app.runs.list(schedule="nobody") == []
        assert len((await app.runs.failures()).groups) == 1
        assert (await app.runs.select(status=["waiting", "failed"])).ids
        assert await app.runs.list(limit=1000)
        return rate


def _stock(trial: Trial, runs: int) -> str:
    """Half of the runs end, with the one to be found in their middle, and the other half wait."""
    quarter, needle = runs // 4, ""
    for first, beyond in (0, quarter), (quarter, quarter + 1), (quarter + 1, runs // 2):
        if beyond - first == 1:
            needle = trial.call(add_needle, first)
        else:
            trial.call(fill, first, beyond)
        worker = trial.worker(f"{__name__}:app")
        trial.wait_for_jobs(beyond)
        worker.stop()
    trial.call(fill, runs // 2, runs)
    return needle


def _longest_call(trial: Trial) -> float:
    """In milliseconds, as Redis has timed it."""
    entries: Any = trial.redis.slowlog_get(-1)
    return float(max(entry["duration"] for entry in entries) / 1000)


def run(bench: Bench) -> None:
    few, many = 1000, bench.size(1_000_000, least=4000)
    small, large = (f"{size:,} runs" for size in (few, many))
    finding = {way: bench.figure(f"Finding a run by {way}", "ms") for way in ("key", "time")}
    rate, longest = bench.figure("Text search", "runs/s"), bench.figure("Longest call", "ms")
    with Trial(few) as shallow, Trial(many) as deep:
        ids = _stock(shallow, few), _stock(deep, many)
        rounds = {small: shallow.steps(look_ups, ids[0]), large: deep.steps(look_ups, ids[1])}
        deep.redis.config_set("slowlog-log-slower-than", 1000)
        deep.redis.config_set("slowlog-max-len", 100_000)
        for _ in bench.rounds():
            deep.redis.slowlog_reset()
            for subject, steps in rounds.items():
                for way, millis in next(steps).items():
                    finding[way].add(subject, millis)
            rate.add(large, deep.call(scan, ids[1], many))
            longest.add(large, _longest_call(deep))
    for way, figure in finding.items():
        ratio = figure.ratio(large, small)
        bench.target(f"Finding a run by {way}, {large} to {small}", ratio, "at most", 2)
    worst = max(longest.cells[large].samples)
    bench.target("The longest that a search holds Redis", worst, "at most", 50, "ms")
