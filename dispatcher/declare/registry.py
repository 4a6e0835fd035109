"""An app's tasks and schedules: adding them, checking them as a whole, and storing them."""

import inspect
import logging
import os
from collections.abc import Mapping
from typing import Any

from dispatcher.declare.taskfile import read_task_file
from dispatcher.errors import InvalidArguments
from dispatcher.logs import log_event
from dispatcher.model.ids import new_id
from dispatcher.model.names import nearest
from dispatcher.model.payloads import check_size, load_value
from dispatcher.model.schedule import ScheduleDefinition
from dispatcher.model.tasks import TaskDefinition
from dispatcher.model.watches import check_watch
from dispatcher.runtime import Runtime
from dispatcher.store import schedules, sessions
from dispatcher.store.schedules import PreparedSchedule


def task_names(runtime: Runtime) -> list[str]:
    coming = [name for feature in runtime.features.values() for name in feature.task_names()]
    return list(dict.fromkeys([*runtime.tasks, *runtime.aliases, *coming]))


def add_task(runtime: Runtime, task: TaskDefinition) -> TaskDefinition:
    if first := runtime.tasks.get(task.name):
        raise ValueError(
            f"Duplicate name: the task {task.name!r} is already declared{_clash(first, task)}"
        )
    for name in task.names:
        if other := runtime.find_task(name):
            raise ValueError(
                f"Duplicate name: the tasks {other.name!r} and {task.name!r} both answer to "
                f"{name!r}. Take it out of the aliases."
            )
    runtime.tasks[task.name] = task
    runtime.aliases |= dict.fromkeys(task.aliases, task)
    return task


def _clash(first: TaskDefinition, second: TaskDefinition) -> str:
    (module, place), (other, other_place) = _origin(first), _origin(second)
    if module == other:
        return f" in {module}. Give one of them name=..."
    if place is not None and place == other_place:
        mend = "Import it by one name only, and do not run it as a script."
        return f". Its file is imported twice, as {module} and as {other}. {mend}"
    return (
        f" in {module}, and now again in {other}. A task goes by its function's name alone, so "
        f'give one of them another, as in @app.task(name="{other}.{second.name}").'
    )


def _origin(task: TaskDefinition) -> tuple[str, tuple[str, int] | None]:
    """The module of its handler, and the file and line."""
    function = inspect.unwrap(getattr(task.handler, "func", task.handler))
    code = getattr(function, "__code__", None)
    place = code and (os.path.realpath(code.co_filename), code.co_firstlineno)
    return getattr(function, "__module__", type(function).__module__), place


def add_schedules(runtime: Runtime, definitions: list[ScheduleDefinition]) -> None:
    for definition in definitions:
        if definition.id in runtime.schedules:
            raise ValueError(f"Duplicate name: the schedule {definition.id!r} is already declared.")
    runtime.schedules |= {definition.id: definition for definition in definitions}


def load_task_file(runtime: Runtime, path: str | os.PathLike[str]) -> list[ScheduleDefinition]:
    def check_args(task: str, args: Mapping[str, Any]) -> dict[str, Any]:
        known = runtime.find_task(task)
        return dict(load_value(known.prepare(args)[0]) if known else args)

    definitions = read_task_file(
        path,
        default_timezone=runtime.timezone,
        known_tasks=task_names(runtime),
        check_args=check_args,
    )
    add_schedules(runtime, definitions)
    return definitions


def compile_all(runtime: Runtime) -> None:
    """Finish and check the declarations. Called at every start."""
    for feature in runtime.features.values():
        feature.compile()
    for task in runtime.tasks.values():
        task.signature.check()
        _check_on_failure(runtime, task)
    prepared_schedules(runtime)


def prepared_schedules(runtime: Runtime) -> list[PreparedSchedule]:
    prepared = []
    for id, definition in runtime.schedules.items():
        try:
            if (task := runtime.find_task(definition.task)) is None:
                hint = nearest(definition.task, runtime.tasks)
                raise ValueError(f"there is no task {definition.task!r}.{hint}")
            payload, fields = task.prepare(definition.args)
            check_size(payload, runtime.settings.max_payload_bytes, "Its arguments")
            checked = definition.model_copy(update={"args": load_value(payload)})
            if checked.watch:
                check_watch(checked, runtime.find_task(checked.watch), runtime.tasks)
        except ValueError as error:
            raise ValueError(f"Schedule {id!r}: {error}") from None
        fields |= runtime.schedule_fields.get(id, {})
        prepared.append(PreparedSchedule(checked, payload, fields))
    return prepared


def feature_warnings(runtime: Runtime) -> list[str]:
    return [warning for feature in runtime.features.values() for warning in feature.warnings()]


def _warnings(runtime: Runtime) -> list[str]:
    """What is declared validly, but may not do what it seems to."""
    found = [(id, definition.warning()) for id, definition in runtime.schedules.items()]
    return [
        *(f"Schedule {id!r}: {warning}" for id, warning in found if warning),
        *feature_warnings(runtime),
    ]


async def declare(runtime: Runtime, stamp: int | None, *, retire_all: bool = False) -> int | None:
    """Store the declarations: at a scheduler's start, and with its stamp if Redis comes back empty.

    Returns the stamp, or None if a later start has taken over.
    """
    store, restoring = runtime.store, stamp is not None
    for warning in () if restoring else _warnings(runtime):
        log_event(logging.WARNING, "declaration_warning", warning=warning)
    await sessions.publish_tasks(store, runtime.tasks.values())
    stamp = await schedules.declare(
        store, prepared_schedules(runtime), retire_all=retire_all or restoring, stamp=stamp
    )
    for feature in runtime.features.values() if stamp is not None else ():
        await feature.declare(restoring=restoring)
    return stamp


def _check_on_failure(runtime: Runtime, task: TaskDefinition) -> None:
    if task.on_failure is None:
        return
    about = f"Task {task.name!r}: on_failure:"
    if (handler := runtime.find_task(task.on_failure)) is None:
        hint = nearest(task.on_failure, runtime.tasks)
        raise ValueError(f"{about} there is no task {task.on_failure!r}.{hint}")
    try:
        handler.dump({"run_id": new_id() + "@"})
    except InvalidArguments:
        raise ValueError(
            f"{about} {handler.name!r} is enqueued with run_id alone, so it must take that as "
            f"text, and need nothing else: `def {handler.name}(ctx, run_id: str)`."
        ) from None
