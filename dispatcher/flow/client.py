"""`app.queues`: pausing and resuming a queue or a task."""

import builtins
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Literal, TypeAlias

from dispatcher.declare import registry
from dispatcher.model.names import check_name, nearest, shown
from dispatcher.model.payloads import storable_text
from dispatcher.model.records import QueueInfo, Status
from dispatcher.runtime import HasRuntime, Runtime
from dispatcher.store import fleet, overview, tasks

Kind: TypeAlias = Literal["queue", "task"]

_LONGEST_REASON = 500


class Queues:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def pause(
        self,
        queue: str | None = None,
        *,
        task: str | None = None,
        reason: str | None = None,
        force: bool = False,
    ) -> bool:
        """Let no worker claim runs of the queue, or of the task. False if it was paused already.

        Running work ends, and enqueues are accepted. A name that nothing uses needs `force`.
        """
        kind, name = _target(queue, task)
        if not isinstance(reason, str | None):
            raise ValueError(f"reason: must be text, but got {shown(reason)}.")
        if not force and name not in (known := await self._names_in_use(kind)):
            hint = await self._hint(kind, name, known)
            raise ValueError(
                f"Nothing uses the {kind} {name!r}, so it was not paused.{hint} "
                "To pause it ahead of its first use, give force=True or --force."
            )
        reason = storable_text(reason, _LONGEST_REASON) if reason else None
        request = {"kind": kind, "name": name, "reason": reason}
        answer = (await self._runtime.store.call("flow/pause", request, once=True)).answer
        if lacking := answer.get("lacking"):
            raise fleet.refusal("A pause", lacking)
        return bool(answer["changed"])

    async def resume(self, queue: str | None = None, *, task: str | None = None) -> bool:
        """End the pause of the queue, or of the task. False if it had none."""
        kind, name = _target(queue, task)
        request = {"kind": kind, "name": name}
        if (await self._runtime.store.call("flow/resume", request, once=True)).answer["changed"]:
            return True
        if name not in (known := await self._names_in_use(kind)):
            hint = await self._hint(kind, name, known)
            raise ValueError(f"Nothing uses the {kind} {name!r}.{hint}")
        return False

    async def list(self) -> builtins.list[QueueInfo]:
        """What waits, by queue and task. What is paused is listed even if nothing waits in it."""
        status = await overview.read_status(self._runtime.store)
        declared = await tasks.declared_queues(self._runtime.store) if status.pauses else {}
        rows = {(row.queue, row.task): row for row in (*_idle(status, declared), *status.queues)}
        return [rows[place] for place in sorted(rows)]

    async def _hint(self, kind: Kind, name: str, known: set[str]) -> str:
        if kind == "queue" and name in await self._names_in_use("task"):
            return " For the task of that name, give task= or --task."
        return nearest(name, known)

    async def _names_in_use(self, kind: Kind) -> set[str]:
        runtime = self._runtime
        status = await overview.read_status(runtime.store)
        declared = await tasks.declared_queues(runtime.store)
        names = {getattr(each, kind) for each in (*status.queues, *status.pauses)} - {None}
        if kind == "task":
            return {*names, *declared, *registry.task_names(runtime)}
        served = (queue for worker in status.workers for queue in worker.queues or ())
        return {*names, *declared.values(), *served, *(x.queue for x in runtime.tasks.values())}


class QueueCalls(HasRuntime):
    @cached_property
    def queues(self) -> Queues:
        return Queues(self._runtime)


def _target(queue: str | None, task: str | None) -> tuple[Kind, str]:
    if (queue is None) == (task is None):
        raise ValueError("Name either a queue or a task.")
    if task is None:
        return "queue", check_name(queue, kind="queue name")
    return "task", check_name(task, kind="task name")


def _idle(status: Status, declared: Mapping[str, str]) -> Iterator[QueueInfo]:
    """Empty rows for what is paused. A name that is not known is left blank."""
    busy = {name for row in status.queues for name in (("queue", row.queue), ("task", row.task))}
    for pause in status.pauses:
        places = [
            (q, task) for task, q in declared.items() if pause.queue == q or pause.task == task
        ]
        if not places and not busy & {("queue", pause.queue), ("task", pause.task)}:
            places = [(pause.queue or "", pause.task or "")]
        for queue, task in places:
            served = any(x.alive and queue in (x.queues or [queue]) for x in status.workers)
            yield QueueInfo(
                queue=queue,
                task=task,
                waiting=0,
                due=0,
                next_due_at=None,
                has_worker=served,
                paused=True,
            )
