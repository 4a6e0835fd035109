"""Makes a run of each job that falls due in an arq queue. arq signals nothing, so this polls."""

import asyncio
import contextlib
from dataclasses import dataclass

from dispatcher.arq import store as arq
from dispatcher.arq.codec import Call, Codec, describe
from dispatcher.client.task import Template
from dispatcher.errors import DispatcherError
from dispatcher.model.names import check_name, nearest, shown
from dispatcher.model.payloads import dump_value, storable_text
from dispatcher.model.submissions import NO_TASK, Submission
from dispatcher.runtime import Runtime
from dispatcher.worker.intake import Intake

_FIRST_POLL_SECONDS = 0.005
_LONGEST_ERROR = 2000


@dataclass(frozen=True, slots=True)
class AcceptedQueue:
    name: str
    codec: Codec
    keep_result_ms: int | None
    poll_delay_ms: int


class Adoption(Intake):
    """Polls quickly after finding work, and slows to the queue's `poll_delay` while idle."""

    def __init__(self, runtime: Runtime, queue: AcceptedQueue) -> None:
        super().__init__()
        self._runtime = runtime
        self._store = runtime.store
        self._queue = queue
        self._pause = _FIRST_POLL_SECONDS
        self._next_due_in: int | None = None

    async def take(self) -> tuple[int, int]:
        jobs, aborted, now, due_in = await arq.poll(self._store, self._queue.name)
        self._next_due_in = due_in
        self.next_deadline = None if due_in is None else now + round(due_in)
        read = [(job, self._read(job)) for job in jobs]
        taken = aborted
        if read:
            timeouts = {name: task.timeout_ms for name, task in self._runtime.tasks.items()}
            taken += await arq.adopt(self._store, self._queue.name, read, timeouts)
        self._pause = _FIRST_POLL_SECONDS if taken else 1.25 * self._pause
        self._pause = min(self._pause, self._queue.poll_delay_ms / 1000)
        return len(jobs), taken

    async def listen(self) -> None:
        due_in = self._next_due_in
        await asyncio.sleep(self._pause if due_in is None else min(self._pause, due_in / 1000))

    def _read(self, job: arq.Job) -> Submission:
        if job.payload is None:
            return _refusal(None, "job expired")
        try:
            job.id.decode()
            call = self._queue.codec.load_job(job.payload)
        except ValueError as error:
            return _refusal(None, str(error))
        if (task := self._runtime.find_task(call.function)) is None:
            hint = nearest(call.function, self._runtime.tasks)
            return _refusal(call, f"function {shown(call.function)} not found{hint and '.'}{hint}")
        try:
            run = Template(self._runtime, task).new_run(task.signature.bind(call.args, call.kwargs))
        except DispatcherError as error:
            return _refusal(call, str(error))
        except Exception as error:  # a user's own validator can raise anything
            return _refusal(call, describe(error))
        return Submission(run.spec, run.arguments)


def _refusal(call: Call | None, error: str) -> Submission:
    task, arguments = NO_TASK, b"{}"
    if call is not None:
        with contextlib.suppress(ValueError):
            task = check_name(call.function, kind="task name")
        sent = {"args": shown(call.args), "kwargs": shown(call.kwargs)}
        excerpts = {name: storable_text(text, _LONGEST_ERROR) for name, text in sent.items()}
        arguments = dump_value({"arq_job": excerpts})
    return Submission({"task": task}, arguments, storable_text(error, _LONGEST_ERROR))
