"""Works until there is nothing left to do."""

import asyncio
from collections.abc import Sequence

from dispatcher.duty import Duty, run_together
from dispatcher.scheduler.scheduler import Scheduler
from dispatcher.store.core import Store
from dispatcher.store.overview import read_status
from dispatcher.worker.worker import Worker

_PAUSE_SECONDS = 0.01


async def work_until_idle(store: Store, worker: Worker, scheduler: Scheduler | None) -> None:
    """With a scheduler, this also waits for the runs of other workers, live or dead."""
    duties = [*(scheduler.duties if scheduler else ()), *worker.duties]
    async with worker.working(until_idle=True) as trouble:
        await run_together([_until_idle(store, worker, duties, scheduler is not None), trouble()])


async def step_all(duties: Sequence[Duty]) -> bool:
    return any([await duty.step() for duty in duties])


async def _until_idle(store: Store, worker: Worker, duties: Sequence[Duty], fleet: bool) -> None:
    # A run that ends between two looks can leave work for a duty, so idleness must last a round.
    was_idle = False
    while True:
        stepped = await step_all(duties)
        status = await read_status(store)
        due = any(
            queue.due
            and queue.task in worker.tasks
            and queue.queue in (worker.queues or [queue.queue])
            for queue in status.queues
        )
        floor, planning = worker.exchange.floor, status.planning_due_at
        busy = bool(floor.running) or not worker.exchange.quiet.is_set()
        if fleet:
            busy |= status.runs["running"] > 0 or (planning is not None and planning <= status.now)
        is_idle = not (stepped or due or busy)
        if is_idle and was_idle:
            return
        was_idle = is_idle
        await asyncio.sleep(0 if stepped or is_idle else _PAUSE_SECONDS)
