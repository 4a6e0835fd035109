"""Makes a task of the app's from each of Django's.

One that is defined while Django starts is known to every worker, and goes by its path. One from a
module that is imported later goes through its backend's catch-all task, which imports it.
"""

# Django's classes take type arguments only in their stubs.
# mypy: disable-error-code="type-arg"

import contextlib
import dataclasses
import importlib
from collections.abc import Callable, Mapping
from typing import Any, cast

from django.core.exceptions import ImproperlyConfigured
from django.tasks import Task
from django.tasks.exceptions import InvalidTask

from dispatcher.app import Dispatcher
from dispatcher.django.handlers import catch_all_handler, handler_for
from dispatcher.model.tasks import TaskDefinition, TaskOptions
from dispatcher.runtime import Runtime, runtime_of

_CATCH_ALL = "django.tasks:"

_defined: dict[str, Task] = {}
_declared: set[str] = set()
"""The paths that are names of the app's tasks."""


def note(task: Task) -> None:
    _defined.setdefault(task.module_path, task)


def declare_all(app: Dispatcher, backends: Mapping[str, Mapping[str, Any]]) -> None:
    """`backends` has the OPTIONS of each of ours. Django may call it again in a test."""

    def declare(name: str, handler: Callable[..., Any], alias: str, own: dict[str, Any]) -> None:
        options = {**backends[alias], **own}
        if options.get("delivery") != "at-most-once":
            options.setdefault("retries", 0)
        try:
            app.task(name=name, **cast(TaskOptions, options))(handler)
        except ValueError as error:
            raise ImproperlyConfigured(f"{error} (See TASKS[{alias!r}] and its OPTIONS.)") from None

    for alias in backends:
        if _CATCH_ALL + alias not in runtime_of(app).tasks:
            declare(_CATCH_ALL + alias, catch_all_handler(find), alias, {})
    for path, task in _defined.items():
        if path not in _declared and task.backend in backends:
            place = {"queue": task.queue_name, "priority": int(task.priority)}
            declare(path, handler_for(task), task.backend, _own_options(task) | place)
            _declared.add(path)


def route(runtime: Runtime, task: Task, alias: str) -> tuple[TaskDefinition, dict[str, Any]]:
    """The app's task that runs it, and the arguments by which that knows what to call."""
    path, own = task.module_path, _own_options(task)
    if path in _declared and (_defined[path].backend, _own_options(_defined[path])) == (alias, own):
        return runtime.tasks[path], {}
    if own:
        raise InvalidTask(
            f"{path} has {', '.join(own)}, which workers must know as they start. Define it once, "
            f"for the backend {alias!r}, in an installed app's tasks.py or what that imports."
        )
    if _CATCH_ALL + alias not in runtime.tasks:  # as when a test has overridden TASKS
        raise ImproperlyConfigured(
            f"TASKS[{alias!r}] did not name dispatcher.django.Backend when Django started, so no "
            "worker would run its tasks. Name it in the settings module."
        )
    return runtime.tasks[_CATCH_ALL + alias], {"path": path}


def find(name: str, path: object) -> Task | None:
    """The Django task of a run, given the name of the app's task and the run's `path`."""
    if not name.startswith(_CATCH_ALL):
        return _defined.get(name)
    task = _defined.get(str(path)) or _import(str(path))
    return task and dataclasses.replace(task, backend=name.removeprefix(_CATCH_ALL))


def calls_of(
    runtime: Runtime, task: Any, arguments_of: Callable[[str], list[dict[str, Any]]]
) -> list[dict[str, Any]]:
    """The `args` and `kwargs` of a Django task's runs, from those of the app's tasks."""
    definition, mark = route(runtime, task, task.backend)
    ours = (call for call in arguments_of(definition.name) if mark.items() <= call.items())
    return [{"args": call.get("args", []), "kwargs": call.get("kwargs", {})} for call in ours]


def _import(path: str) -> Task | None:
    module, _, name = path.rpartition(".")
    parts = module.split(".")
    # The path has come with the run, and importing a `__main__` would start a program.
    if "__main__" in parts or not all(map(str.isidentifier, parts)):
        return None
    found = None
    with contextlib.suppress(ModuleNotFoundError):
        found = getattr(importlib.import_module(module), name, None)
    return found if isinstance(found, Task) else _defined.get(path)


def _own_options(task: Task) -> dict[str, Any]:
    given = {name: getattr(task, name, None) for name in TaskOptions.__annotations__}
    return {name: x for name, x in given.items() if x is not None and name != "priority"}
