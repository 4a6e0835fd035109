"""A run, as Django's `TaskResult`."""

# Django's classes take type arguments only in their stubs.
# mypy: disable-error-code="type-arg"

import dataclasses
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from django.conf import settings
from django.tasks import Task, TaskResult, TaskResultStatus
from django.tasks.base import TaskError
from django.utils import timezone

from dispatcher.model.records import AttemptInfo, RunInfo

_STATUSES = {
    "waiting": TaskResultStatus.READY,
    "running": TaskResultStatus.RUNNING,
    "succeeded": TaskResultStatus.SUCCESSFUL,
}
# For an end that no exception caused: a cancellation, or a dead worker.
_NO_EXCEPTION = "dispatcher.RunFailed"


def of_new_run(task: Task, id: str, call: Mapping[str, Any], alias: str) -> TaskResult:
    return TaskResult(
        task=task,
        id=id,
        status=TaskResultStatus.READY,
        enqueued_at=timezone.now(),
        started_at=None,
        last_attempted_at=None,
        finished_at=None,
        args=call["args"],
        kwargs=call["kwargs"],
        backend=alias,
        errors=[],
        worker_ids=[],
    )


def of_run(task: Task, run: RunInfo) -> TaskResult:
    status = _STATUSES.get(run.status, TaskResultStatus.FAILED)
    errors = [_error(attempt) for attempt in run.history]
    if status == TaskResultStatus.FAILED and (not errors or run.history[-1].error != run.error):
        errors.append(_error(AttemptInfo(error=run.error)))
    attempts = list(run.history)
    if run.status in ("running", "succeeded"):
        attempts.append(AttemptInfo(started_at=run.started_at, worker=run.worker))
    starts = [attempt.started_at for attempt in attempts if attempt.started_at]
    due = run.args.get("run_after")
    result: TaskResult = TaskResult(
        task=dataclasses.replace(
            task,
            priority=run.priority,
            queue_name=run.queue,
            run_after=_local(datetime.fromisoformat(due)) if due else None,
        ),
        id=run.id,
        status=status,
        enqueued_at=_local(run.enqueued_at),
        started_at=_local(starts[0]) if starts else None,
        last_attempted_at=_local(starts[-1]) if starts else None,
        finished_at=_local(run.ended_at),
        args=run.args.get("args") or [],
        kwargs=run.args.get("kwargs") or {},
        backend=task.backend,
        errors=errors,
        # Django counts attempts by this list, and only the last ten are on record.
        worker_ids=[""] * (run.attempts - len(attempts)) + [x.worker or "" for x in attempts],
    )
    amend(result, _return_value=run.result)
    return result


def amend(result: TaskResult, **fields: Any) -> None:
    """As Django's own backends do: the class is frozen, but for them."""
    for name, value in fields.items():
        object.__setattr__(result, name, value)


def _error(attempt: AttemptInfo) -> TaskError:
    return TaskError(
        exception_class_path=attempt.error_class or _NO_EXCEPTION,
        traceback=attempt.traceback or attempt.error or "",
    )


def _local(instant: datetime | None) -> datetime | None:
    return instant if instant is None or settings.USE_TZ else timezone.make_naive(instant)
