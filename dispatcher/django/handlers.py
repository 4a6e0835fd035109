"""The handlers that call Django's tasks, and send its signals."""

# Django's classes take type arguments only in their stubs.
# mypy: disable-error-code="type-arg"

import asyncio
import inspect
import traceback
from collections.abc import Callable
from datetime import datetime
from typing import Any

import orjson
from django.tasks import Task, TaskContext, TaskResult, TaskResultStatus
from django.tasks.base import TaskError
from django.tasks.signals import task_finished, task_started
from django.utils import timezone

from dispatcher.client.runs import Run
from dispatcher.context.attempt import Attempt, Effect
from dispatcher.context.base import attempt_of
from dispatcher.django import results
from dispatcher.django.arguments import plain
from dispatcher.errors import Fail
from dispatcher.features import Context
from dispatcher.model.payloads import check_size
from dispatcher.model.records import RunInfo
from dispatcher.model.times import to_datetime
from dispatcher.store import runs
from dispatcher.store.direct import run_here
from dispatcher.store.endings import Ending
from dispatcher.worker import outcomes


def handler_for(task: Task) -> Callable[..., Any]:
    """Its parameters give the stored call its shape, and `_Call` reads them from there."""

    def blocking(
        ctx: Context,
        args: list[Any] | None = None,
        kwargs: dict[str, Any] | None = None,
        run_after: datetime | None = None,
    ) -> Any:
        return _call(task, attempt_of(ctx))

    async def awaited(
        ctx: Context,
        args: list[Any] | None = None,
        kwargs: dict[str, Any] | None = None,
        run_after: datetime | None = None,
    ) -> Any:
        call = _Call(task, attempt_of(ctx), await _describe(attempt_of(ctx)))
        await task_started.asend(call.sender, task_result=call.result)
        try:
            value = call.succeed(await task.acall(*call.args, **call.result.kwargs))
        except BaseException as error:
            if call.fails_for_good(error):
                await task_finished.asend_robust(call.sender, task_result=call.result)
            raise
        await task_finished.asend_robust(call.sender, task_result=call.result)
        return value

    handler = awaited if inspect.iscoroutinefunction(task.func) else blocking
    handler.__doc__ = task.func.__doc__
    return handler


def catch_all_handler(find: Callable[[str, str], Task | None]) -> Callable[..., Any]:
    def by_path(
        ctx: Context,
        path: str,
        args: list[Any] | None = None,
        kwargs: dict[str, Any] | None = None,
        run_after: datetime | None = None,
    ) -> Any:
        if (task := find(ctx.task_name, path)) is None:
            raise Fail(f"This worker cannot import the Django task {path}. Deploy it here too.")
        return _call(task, attempt_of(ctx))

    return by_path


def _call(task: Task, attempt: Attempt) -> Any:
    call = _Call(task, attempt, run_here(_describe(attempt)))
    task_started.send(call.sender, task_result=call.result)
    try:
        value = call.succeed(task.call(*call.args, **call.result.kwargs))
    except BaseException as error:
        if call.fails_for_good(error):
            task_finished.send_robust(call.sender, task_result=call.result)
        raise
    task_finished.send_robust(call.sender, task_result=call.result)
    return value


class _Call:
    def __init__(self, task: Task, attempt: Attempt, run: RunInfo) -> None:
        self._attempt = attempt
        self.result: TaskResult = results.of_run(task, run)
        self.sender = type(task.get_backend())
        self.args = list(self.result.args)
        if task.takes_context:
            self.args.insert(0, TaskContext(task_result=self.result))
        attempt.effect(_NamesWorker)

    def succeed(self, value: object) -> Any:
        """Raises if the run is not going to end as a success, so that no signal says it did."""
        if self._attempt.stop is not None:
            raise asyncio.CancelledError
        value, status = plain(value), TaskResultStatus.SUCCESSFUL
        limit = self._attempt.runtime.settings.max_payload_bytes
        check_size(self._attempt.task.signature.results.dump(value), limit, "The result")
        results.amend(self.result, status=status, finished_at=timezone.now(), _return_value=value)
        return value

    def fails_for_good(self, error: BaseException) -> bool:
        attempt = self._attempt
        if attempt.stop in ("drain", "lost"):
            return False
        delay, text = outcomes.judge(attempt, error, attempt.header.failures + 1)
        if delay is not None and attempt.stop != "cancel":
            return False
        path = outcomes.class_path(outcomes.cause_of(attempt, error, text))
        stack = "".join(traceback.format_exception(error))
        self.result.errors.append(TaskError(exception_class_path=path, traceback=stack))
        results.amend(self.result, status=TaskResultStatus.FAILED, finished_at=timezone.now())
        return True


class _NamesWorker(Effect):
    """Django lists every attempt's worker. To save memory, other successes do not record theirs."""

    def contribute(self, attempt: Attempt, ending: Ending) -> None:
        if ending.outcome == "succeeded":
            worker = orjson.dumps(attempt.claim.worker)
            ending.report = b'%b,"worker":%b}' % (ending.report[:-1], worker)


async def _describe(attempt: Attempt) -> RunInfo:
    if attempt.number == 1:
        return _first_attempt(attempt)
    return await Run[Any](attempt.runtime, attempt.id).info()


def _first_attempt(attempt: Attempt) -> RunInfo:
    """It has no history, so Redis need not be asked."""
    header = attempt.header
    return RunInfo(
        id=attempt.id,
        task=header.task,
        status="running",
        args=runs.read_json(attempt.arguments),
        queue=header.queue or attempt.task.queue,
        priority=header.priority,
        attempts=1,
        enqueued_at=to_datetime(header.enqueued_at),
        due_at=to_datetime(header.due),
        started_at=to_datetime(attempt.claim.now),
        worker=attempt.claim.worker,
    )
