"""Works until there is nothing left to do."""

import asyncio
from collections.abc import Sequence

from dispatcher.duty import Duty, run_together
from dispatcher.scheduler.scheduler import Scheduler
from dispatcher.store import runs
from dispatcher.store.core import Store
from dispatcher.store.overview import read_status
from dispatcher.worker.worker import Worker

_SHORTEST_PAUSE = 0.005
_LONGEST_PAUSE = 0.1
_RUNS_LOOKED_AT = 1000


async def work_until_idle(store: Store, worker: Worker, scheduler: Scheduler | None) -> None:
    """With a scheduler, this also waits for its tasks' runs on other workers, live or dead."""
    duties = [*(scheduler.duties if scheduler else ()), *worker.duties]
    async with worker.working(until_idle=True) as trouble:
        await run_together([_until_idle(store, worker, duties, scheduler is not None), trouble()])


async def step_all(duties: Sequence[Duty]) -> bool:
    return any([await duty.step() for duty in duties])


async def _until_idle(store: Store, worker: Worker, duties: Sequence[Duty], fleet: bool) -> None:
    # A run that ends between two looks can leave work for a duty, so idleness must last a round.
    was_idle, pause = False, _SHORTEST_PAUSE
    while True:
        stepped = await step_all(duties)
        is_idle = not (stepped or await _has_work(store, worker, fleet))
        if is_idle and was_idle:
            return
        was_idle = is_idle
        pause = _SHORTEST_PAUSE if stepped else min(pause * 1.2, _LONGEST_PAUSE)
        await asyncio.sleep(0 if stepped or is_idle else pause)


async def _has_work(store: Store, worker: Worker, fleet: bool) -> bool:
    def can_run(task: str, queue: str) -> bool:
        return task in worker.tasks and (worker.queues is None or queue in worker.queues)

    status = await read_status(store)
    if worker.exchange.floor.running or not worker.exchange.quiet.is_set():
        return True
    if any(queue.due and can_run(queue.task, queue.queue) for queue in status.queues):
        return True
    if not fleet:
        return False
    if status.planning_due_at is not None and status.planning_due_at <= status.now:
        return True
    elsewhere = (
        await runs.find(store, "running", _RUNS_LOOKED_AT, None) if status.runs["running"] else ()
    )
    return any(can_run(run.task, run.queue) for run in elsewhere)
