"""What watched loops add to Redis over a quiet day, in virtual time."""

import redis

from benchmarks.bench import Bench
from benchmarks.tally import BenchmarkFailed
from benchmarks.trial import Trial
from dispatcher import Cadence, Context, Dispatcher
from dispatcher.testing import Harness

ROUNDS = 1
_LOOKS_IN_A_DAY = 24 * 120

app = Dispatcher()
counts = {"look": 0, "think": 0}


@app.task
async def look(ctx: Context) -> dict[str, str]:
    counts["look"] += 1
    return {"#7": "needs approval"}


@app.task
async def think(ctx: Context) -> None:
    counts["think"] += 1


def _items(url: str) -> int:
    """Keys, and the members of those that have any."""
    sizes = {b"hash": "hlen", b"zset": "zcard", b"set": "scard", b"list": "llen", b"stream": "xlen"}
    with redis.Redis.from_url(url) as server:
        # Receipts and hints expire by Redis's own clock, which virtual time does not move.
        kinds = {key: server.type(key) for key in server.scan_iter() if server.ttl(key) == -1}
        return sum(getattr(server, sizes[x])(key) if x in sizes else 1 for key, x in kinds.items())


async def quiet_day(url: str, loops: int) -> list[list[int]]:
    """Items and bytes, before the day and after it."""

    def measure() -> list[int]:
        with redis.Redis.from_url(url) as server:
            used = sum(server.memory_usage(key, samples=0) or 0 for key in server.scan_iter())
        return [_items(url), used]

    async with Harness(app, url=url) as clock:
        for n in range(loops):
            cadence = Cadence.economical(max_sleep="7d")
            await app.schedules.put(f"loop-{n}", think, cadence=cadence, watch=look)
        await clock.advance("5m")
        before, looks = measure(), counts["look"]
        await clock.advance("1d")
        if (counts["look"] - looks, counts["think"]) != (loops * _LOOKS_IN_A_DAY, loops):
            raise BenchmarkFailed(f"{loops} quiet loops made {counts}")
        return [before, measure()]


def run(bench: Bench) -> None:
    loops = bench.size(20)
    figures = bench.figure("Stored", "items"), bench.figure("Their size", "bytes")
    with Trial() as trial:
        measured = trial.call(quiet_day, trial.url, loops, timeout=3600)
    for subject, values in zip(("Before", "A day later"), measured, strict=True):
        for figure, value in zip(figures, values, strict=True):
            figure.add(subject, value)
    grown = figures[0].ratio("A day later", "Before")
    bench.target(f"Items after a quiet day of {loops:,} watches, to before", grown, "at most", 1)
