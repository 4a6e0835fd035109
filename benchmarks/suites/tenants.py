"""A round of wakes of one agent that has a schedule for each tenant."""

import time

from pydantic import BaseModel

from benchmarks.bench import Bench
from benchmarks.tally import BenchmarkFailed
from benchmarks.trial import Trial
from dispatcher import Cadence, Context, ContextProvider, ContextRequest, ContextScope, Dispatcher

ROUNDS = 1
_TICKETS = 5
_ASLEEP = Cadence.economical(max_sleep="1d")

app = Dispatcher()
seen: list[int] = []


class Ticket(BaseModel):
    pass


class Digest(BaseModel):
    pass


class OwnTickets(ContextProvider):
    def scope(self, request: ContextRequest) -> ContextScope:
        return ContextScope(correlation_id=request.schedule_id)


agent = app.agent("digest").schedule(cadence=_ASLEEP).publishes(Digest)


@agent.consumes(Ticket, since="last_run").with_context(OwnTickets()).handler
async def digest(ctx: Context) -> None:
    seen.append(count := len(ctx.get_artifacts(Ticket)))
    await ctx.schedule_store.aset("tickets", count)


async def round_of_wakes(tenants: int) -> float:
    """Milliseconds from the first wake until each has read its own new tickets."""
    ids = [f"tenant-{n}" for n in range(tenants)]
    async with app:
        for id in ids:
            await app.schedules.put(id, "digest", cadence=_ASLEEP)
        await app.run_until_idle()
        for id in ids:
            await app.publish_many([Ticket()] * _TICKETS, correlation_id=id)
        seen.clear()
        began = time.perf_counter()
        for id in ids:
            await app.wake(id)
        await app.run_until_idle()
        took = time.perf_counter() - began
    if seen != [_TICKETS] * tenants:
        raise BenchmarkFailed(f"{tenants} tenants read {sum(seen)} tickets in {len(seen)} runs")
    return 1000 * took


def run(bench: Bench) -> None:
    few, many = bench.size(100), bench.size(1000)
    took = bench.figure("A round of wakes", "ms")
    for _ in bench.rounds():
        for tenants in few, many:
            with Trial() as trial:
                took.add(f"{tenants:,} tenants", trial.call(round_of_wakes, tenants))
    ratio = took.ratio(f"{many:,} tenants", f"{few:,} tenants")
    bench.target(f"A round of wakes for {many:,} tenants, to {few:,}", ratio, "at most", 12)
