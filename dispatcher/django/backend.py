"""The backend for `django.tasks`."""

# Django's classes take type arguments only in their stubs.
# mypy: disable-error-code="type-arg"

import asyncio
from collections.abc import Coroutine, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from django.apps import apps
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.tasks import Task, TaskResult, task_backends
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.exceptions import TaskResultDoesNotExist
from django.tasks.signals import task_enqueued
from django.utils import timezone

from dispatcher.client.runs import Runs
from dispatcher.client.task import Template
from dispatcher.django import declaring, results
from dispatcher.django.arguments import plain_call
from dispatcher.django.project import project_app
from dispatcher.errors import RunNotFound
from dispatcher.model.durations import Duration
from dispatcher.model.options import EnqueueOptions
from dispatcher.model.records import RunInfo
from dispatcher.model.tasks import Backoff, Errors, Executor
from dispatcher.runtime import Runtime, runtime_of
from dispatcher.store import background
from dispatcher.store.direct import run_here
from dispatcher.store.runs import NewRun

Result = TypeVar("Result")

_NOT_INSTALLED = 'TASKS[{!r}] needs "dispatcher.django" in INSTALLED_APPS. Add it there.'


@dataclass(frozen=True, slots=True, kw_only=True)
class TaskWithOptions(Task):
    """From Django 6.1, `@task` takes these too. Each replaces that of the backend's OPTIONS."""

    retries: int | None = None
    backoff: Backoff | None = None
    retry_on: Errors | None = None
    timeout: Duration | None = None
    max_concurrency: int | None = None
    rate_limit: str | None = None
    executor: Executor | None = None


class Backend(BaseTaskBackend):
    """Runs Django's tasks on the workers of the app that DISPATCHER_APP names."""

    task_class = TaskWithOptions
    supports_defer = supports_async_task = supports_get_result = supports_priority = True

    def validate_task(self, task: Task) -> None:
        """Django calls this as each task is defined, which is how we learn of it."""
        super().validate_task(task)
        declaring.note(task)

    def enqueue(self, task: Task, args: Any, kwargs: Any) -> TaskResult:
        template, run, result = self._prepare(task, args, kwargs)
        run_here(template.start(run))
        task_enqueued.send(type(self), task_result=result)
        return result

    async def aenqueue(self, task: Task, args: Any, kwargs: Any) -> TaskResult:
        template, run, result = self._prepare(task, args, kwargs)
        await _in_background(template.start(run))
        await task_enqueued.asend(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> TaskResult:
        return self._describe(run_here(self._read(result_id)))

    async def aget_result(self, result_id: str) -> TaskResult:
        return self._describe(await _in_background(self._read(result_id)))

    def check(self, **kwargs: Any) -> list[checks.CheckMessage]:
        if apps.is_installed("dispatcher.django"):
            return []
        return [checks.Error(_NOT_INSTALLED.format(self.alias), id="dispatcher.E001")]

    def _prepare(self, task: Task, args: Any, kwargs: Any) -> tuple[Template, NewRun, TaskResult]:
        self.validate_task(task)
        runtime, call = self._runtime(), plain_call(task.module_path, args, kwargs)
        definition, mark = declaring.route(runtime, task, self.alias)
        options: EnqueueOptions = {"queue": task.queue_name, "priority": int(task.priority)}
        if (due := task.run_after) is not None:
            call["run_after"] = options["at"] = (
                due if timezone.is_aware(due) else timezone.make_aware(due)
            )
        template = Template(runtime, definition, options)
        run = template.new_run(mark | call)
        return template, run, results.of_new_run(task, run.id, call, self.alias)

    async def _read(self, result_id: str) -> RunInfo:
        try:
            return await (await Runs(self._runtime()).get(str(result_id))).info()
        except RunNotFound:
            raise TaskResultDoesNotExist(result_id) from None

    def _describe(self, run: RunInfo) -> TaskResult:
        if (task := declaring.find(run.task, run.args.get("path"))) is None:
            raise TaskResultDoesNotExist(run.id)
        return results.of_run(task, run)

    def _runtime(self) -> Runtime:
        if not apps.is_installed("dispatcher.django"):
            raise ImproperlyConfigured(_NOT_INSTALLED.format(self.alias))
        return runtime_of(project_app())


def configured_backends() -> dict[str, Mapping[str, Any]]:
    """The OPTIONS of each entry of TASKS that is one of ours."""
    return {each.alias: each.options for each in task_backends.all() if isinstance(each, Backend)}


async def _in_background(call: Coroutine[Any, Any, Result]) -> Result:
    """Under WSGI each async view has an event loop of its own, which would need new connections."""
    return await asyncio.wrap_future(background.blocking.submit(call))
