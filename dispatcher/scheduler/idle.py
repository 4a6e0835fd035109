"""Works until there is nothing left to do."""

import asyncio
from collections.abc import Sequence

from dispatcher.duty import Duty, run_together
from dispatcher.scheduler.scheduler import Scheduler
from dispatcher.worker.worker import Worker

_SHORTEST_PAUSE = 0.005
_LONGEST_PAUSE = 0.1


async def work_until_idle(worker: Worker, scheduler: Scheduler | None) -> None:
    """With a scheduler, this also waits for its tasks' runs on other workers, live or dead."""
    duties = [*(scheduler.duties if scheduler else ()), *worker.duties]
    async with worker.working(until_idle=True) as trouble:
        await run_together([_until_idle(worker, duties, scheduler is not None), trouble()])


async def step_all(duties: Sequence[Duty]) -> bool:
    return any([await duty.step() for duty in duties])


async def _until_idle(worker: Worker, duties: Sequence[Duty], fleet: bool) -> None:
    # A run that ends between two looks can leave work for a duty, so idleness must last a round.
    was_idle, pause = False, _SHORTEST_PAUSE
    while True:
        stepped = await step_all(duties)
        is_idle = not (stepped or await _has_work(worker, fleet))
        if is_idle and was_idle:
            return
        was_idle = is_idle
        pause = _SHORTEST_PAUSE if stepped else min(pause * 1.2, _LONGEST_PAUSE)
        await asyncio.sleep(0 if stepped or is_idle else pause)


async def _has_work(worker: Worker, fleet: bool) -> bool:
    exchange = worker.exchange
    in_redis = await (await exchange.join()).has_work(fleet=fleet)
    return in_redis or bool(exchange.attempts.running) or not exchange.quiet.is_set()
