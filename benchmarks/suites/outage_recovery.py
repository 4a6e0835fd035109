"""Recovery of a one-second schedule after an outage of an hour, and of a year."""

import statistics
import time

from benchmarks.bench import Bench
from benchmarks.tally import BenchmarkFailed
from benchmarks.trial import Trial
from dispatcher import Context, Dispatcher
from dispatcher.testing import Harness

ROUNDS = 1
_OUTAGES = {"An hour": "1h", "A year": "365d"}
_RECOVERED = {"run-once": 1, "backfill": 10}

app = Dispatcher()
slots: list[object] = []


@app.task
async def tick(ctx: Context) -> None:
    slots.append(ctx.fire_time)


async def recover(url: str, policy: str, repeats: int) -> dict[str, float]:
    """Median real milliseconds from the end of each outage until nothing is left to do."""
    samples: dict[str, list[float]] = {name: [] for name in _OUTAGES}
    async with Harness(app, url=url) as clock:
        await app.schedules.put("tick", tick, every="1s", missed_run_policy=policy)
        await clock.advance()
        for _ in range(repeats):
            for name, outage in _OUTAGES.items():
                await clock.outage(outage)
                slots.clear()
                began = time.perf_counter()
                await clock.advance()
                samples[name].append((time.perf_counter() - began) * 1000)
                if len(slots) != _RECOVERED[policy] or slots[-1] != clock.now:
                    raise BenchmarkFailed(f"{policy} recovered the wrong slots: {slots}")
    return {name: statistics.median(values) for name, values in samples.items()}


def run(bench: Bench) -> None:
    for policy in _RECOVERED:
        millis = bench.figure(f"Recovery with {policy}", "ms")
        for _ in bench.rounds():
            with Trial() as trial:
                medians = trial.call(recover, trial.url, policy, bench.size(20, least=3))
            for name, value in medians.items():
                millis.add(name, value)
        ratio = millis.ratio("A year", "An hour")
        bench.target(f"Recovery after a year, to an hour ({policy})", ratio, "at most", 10)
