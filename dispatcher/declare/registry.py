"""An app's tasks and schedules, as they are declared."""

import os
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, Unpack, overload

from dispatcher.client import Client
from dispatcher.client.task import Task
from dispatcher.context import Context
from dispatcher.declare.taskfile import read_task_file
from dispatcher.duty import Duty
from dispatcher.model.names import nearest, shown
from dispatcher.model.payloads import check_size, load_value
from dispatcher.model.schedule import ScheduleDefinition, ScheduleOptions, define_schedule
from dispatcher.model.tasks import TaskOptions, define_task
from dispatcher.store import schedules, sessions
from dispatcher.store.schedules import PreparedSchedule

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class TaskDecorator(Protocol):
    @overload
    def __call__(
        self, handler: Callable[Concatenate[Context, Parameters], Awaitable[Result]], /
    ) -> Task[Parameters, Result]: ...
    @overload
    def __call__(
        self, handler: Callable[Concatenate[Context, Parameters], Result], /
    ) -> Task[Parameters, Result]: ...


class Registry(Client):
    """Features extend the four methods `_compile`, `_declare`, `_worker_duties` and `_chores`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._schedules: dict[str, ScheduleDefinition] = {}

    @overload
    def task(
        self, handler: Callable[Concatenate[Context, Parameters], Awaitable[Result]], /
    ) -> Task[Parameters, Result]: ...
    @overload
    def task(
        self, handler: Callable[Concatenate[Context, Parameters], Result], /
    ) -> Task[Parameters, Result]: ...
    @overload
    def task(
        self, /, *, name: str | None = None, **options: Unpack[TaskOptions]
    ) -> TaskDecorator: ...
    def task(
        self,
        handler: Callable[..., Any] | None = None,
        /,
        *,
        name: str | None = None,
        **options: Unpack[TaskOptions],
    ) -> Any:
        """Declare a task: `@app.task`, or `@app.task(retries=5, …)`."""

        def declare(handler: Callable[..., Any]) -> Task[..., Any]:
            if not callable(handler):
                raise ValueError(
                    f"@app.task decorates a function, but got {shown(handler)}. "
                    "Give options by keyword, as in @app.task(name=...)."
                )
            own_name = getattr(handler, "__name__", None) if name is None else name
            return self._add_task(own_name or "", handler, options)

        return declare if handler is None else declare(handler)

    def schedule(
        self,
        id: str,
        task: str | Task[..., Any],
        args: Mapping[str, Any] | None = None,
        **options: Unpack[ScheduleOptions],
    ) -> ScheduleDefinition:
        """Declare a schedule. A scheduler stores it when it starts."""
        name = task.name if isinstance(task, Task) else task
        if isinstance(task, Task) and args:
            args = load_value(task._prepare(args)[0])
        definition = define_schedule(id, name, args, options, default_timezone=self._timezone)
        self._add_schedules([definition])
        return definition

    def load(self, path: str | os.PathLike[str]) -> list[ScheduleDefinition]:
        """Declare the schedules in a task file: all of them, or none if it has any error.

        Call it after the handlers that it names are declared.
        """
        definitions = read_task_file(
            path,
            default_timezone=self._timezone,
            known_tasks=self._task_names(),
            check_args=self._checked_arguments,
        )
        self._add_schedules(definitions)
        return definitions

    def _task_names(self) -> list[str]:
        return list(self._tasks)

    def _add_task(
        self, name: str, handler: Callable[..., Any], options: TaskOptions
    ) -> Task[..., Any]:
        definition = define_task(name, handler, options)
        if name in self._tasks:
            raise ValueError(
                f"Duplicate name: the task {name!r} is already declared. Give one of them name=..."
            )
        self._tasks[name] = Task(self._writer, definition)
        return self._tasks[name]

    def _add_schedules(self, definitions: list[ScheduleDefinition]) -> None:
        for definition in definitions:
            if definition.id in self._schedules:
                raise ValueError(
                    f"Duplicate name: the schedule {definition.id!r} is already declared."
                )
        self._schedules |= {definition.id: definition for definition in definitions}

    def _checked_arguments(self, task: str, args: Mapping[str, Any]) -> dict[str, Any]:
        known = self._tasks.get(task)
        return dict(load_value(known._prepare(args)[0]) if known else args)

    def _compile(self) -> None:
        """Finish and check the declarations. Called at every start, so it must bear repeating."""
        for task in self._tasks.values():
            task._definition.signature.check()
        self._prepared_schedules()

    def _prepared_schedules(self) -> list[PreparedSchedule]:
        prepared = []
        for id, definition in self._schedules.items():
            try:
                if (task := self._tasks.get(definition.task)) is None:
                    hint = nearest(definition.task, self._tasks)
                    raise ValueError(f"there is no task {definition.task!r}.{hint}")
                payload, limit = task._prepare(definition.args)
                check_size(payload, self._settings.max_payload_bytes, "Its arguments")
            except ValueError as error:
                raise ValueError(f"Schedule {id!r}: {error}") from None
            checked = definition.model_copy(update={"args": load_value(payload)})
            prepared.append(PreparedSchedule(checked, payload, limit))
        return prepared

    async def _declare(self, stamp: int | None, *, retire_all: bool = False) -> int | None:
        """Store the declarations: at a scheduler's start, and again if Redis comes back empty."""
        definitions = [task._definition for task in self._tasks.values()]
        await sessions.publish_tasks(self._store, definitions)
        retire_all = retire_all or stamp is not None
        prepared = self._prepared_schedules()
        return await schedules.declare(self._store, prepared, retire_all=retire_all, stamp=stamp)

    def _worker_duties(self) -> list[Duty]:
        """Loops that every worker runs beside its handlers."""
        return []

    def _chores(self) -> list[Duty]:
        """Steps that one process takes for the namespace, each second. They need no user code."""
        return []
