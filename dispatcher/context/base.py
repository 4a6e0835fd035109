"""The part of `ctx` that every task uses: who it is, its log, its children and its store."""

import logging
import math
from collections.abc import Mapping
from datetime import datetime
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, Unpack, cast, overload

from dispatcher.client.task import Task, Template, template_of
from dispatcher.context.attempt import Attempt
from dispatcher.context.children import add_child
from dispatcher.context.values import TaskStore
from dispatcher.logs import RunLogger
from dispatcher.model import shapes
from dispatcher.model.names import check_name, nearest, shown
from dispatcher.model.options import EnqueueOptions, read_enqueue_options
from dispatcher.model.payloads import dump_arguments
from dispatcher.store.runs import NewRun, optional_time

Parameters = ParamSpec("Parameters")

_task_logger = logging.getLogger("dispatcher.task")


class BaseContext:
    __slots__ = ("_attempt",)

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    @property
    def run_id(self) -> str:
        return self._attempt.id

    @property
    def attempt(self) -> int:
        """Counts from 1."""
        return self._attempt.number

    @property
    def task_name(self) -> str:
        return self._attempt.task.name

    @property
    def is_last_attempt(self) -> bool:
        """Whether an error would now end the run, having no retry left."""
        task = self._attempt.task
        return task.at_most_once or self._attempt.header.failures >= task.retries

    @property
    def cancelled(self) -> bool:
        """Whether the attempt has been told to stop. Nothing interrupts a thread, so poll this."""
        return self._attempt.stop is not None

    @property
    def headers(self) -> Mapping[str, str]:
        """The texts that came with the run. What it enqueues and publishes inherits them."""
        return MappingProxyType(self._attempt.meta.get("headers", {}))

    @property
    def dispatch_key(self) -> str:
        """The same on every attempt of a run: an idempotency key for the outside world."""
        return self._attempt.id

    @property
    def trigger_type(self) -> Literal["timer", "artifact", "enqueue"]:
        if self._attempt.header.fire_time is not None:
            return "timer"
        return "artifact" if self._attempt.meta.get("trigger") == "artifact" else "enqueue"

    @property
    def schedule_id(self) -> str | None:
        return self._attempt.header.schedule

    @property
    def fire_time(self) -> datetime | None:
        """The slot that this run is for, however late it started."""
        return optional_time(self._attempt.header.fire_time)

    @property
    def timer_iteration(self) -> int | None:
        """How many timer runs of the schedule came before this one."""
        return self._attempt.header.iteration

    @property
    def timezone(self) -> str | None:
        return self._attempt.schedule_settings.get("timezone")

    @property
    def resources(self) -> Any:
        """What the app's `lifespan` yielded."""
        return self._attempt.claim.resources

    @property
    def log(self) -> RunLogger:
        identity = {"task": self._attempt.task.name, "run_id": self.run_id, "attempt": self.attempt}
        return RunLogger(_task_logger, identity)

    @property
    def store(self) -> TaskStore:
        return TaskStore(self._attempt)

    @property
    def schedule_store(self) -> TaskStore:
        """Like `store`, but the schedule's, and deleted with it. Its descendants share it."""
        attempt = self._attempt
        if (schedule := attempt.header.schedule or attempt.meta.get("origin")) is None:
            raise RuntimeError(
                f"Run {attempt.id} belongs to no schedule, so it has no schedule_store. Use "
                "ctx.store, or start it with schedules.trigger."
            )
        return TaskStore(attempt, schedule)

    def progress(self, done: float, total: float | None = None) -> None:
        """Say how far the run has got. Readers see it within about a second."""
        progress = {"done": done} if total is None else {"done": done, "total": total}
        for name, value in progress.items():
            if not isinstance(value, int | float) or not math.isfinite(value):
                raise ValueError(f"progress: {name} must be a number, but got {shown(value)}.")
        self._attempt.progress = {name: float(value) for name, value in progress.items()}

    @overload
    def enqueue(
        self, task: Task[Parameters, Any], /, *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> str: ...
    @overload
    def enqueue(
        self, task: str, args: Mapping[str, Any] | None = None, /, **options: Unpack[EnqueueOptions]
    ) -> str: ...
    def enqueue(self, task: Task[..., Any] | str, /, *args: Any, **kwargs: Any) -> str:
        """Start a child run if, and when, this run succeeds. Returns the child's id.

        In a run that has steps or waits, the child starts with the next of those instead.

        Give a task and its arguments, or a task's name, a mapping and any enqueue options.
        If the child has a key that is taken by then, it is not started and the id names no run;
        the audit then has a `children_dropped` event.
        """
        return add_child(self._attempt, new_child(self._attempt, task, args, kwargs))

    if not TYPE_CHECKING:  # A type checker would take it to mean that every name exists.

        def __getattr__(self, name: str) -> Any:
            if hasattr(type(self), name):  # The property itself has raised AttributeError.
                return object.__getattribute__(self, name)
            hint = nearest(name, (each for each in dir(self) if not each.startswith("_"))) or (
                f" To give a run {name!r}, make that a parameter of the handler, and pass it when "
                "enqueueing or in the schedule's args. What a lifespan yields is ctx.resources."
            )
            raise AttributeError(f"ctx has no {name!r}.{hint}")


def attempt_of(ctx: BaseContext) -> Attempt:
    return ctx._attempt  # noqa: SLF001


def new_child(
    attempt: Attempt, task: Task[..., Any] | str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> NewRun:
    run, budgets = _new_run(attempt, task, args, kwargs), attempt.header.budgets
    return (
        run._replace(spec={"needs": "budgets", **run.spec, "budgets": budgets}) if budgets else run
    )


def _new_run(
    attempt: Attempt, task: Task[..., Any] | str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> NewRun:
    runtime, inherited = attempt.runtime, attempt.inheritance()
    if isinstance(task, Task):
        template = template_of(task)
        return template.new_run(template.task.signature.bind(args, kwargs), inherited)
    if len(args) > 1:
        raise ValueError("With a task's name, give the arguments as one mapping.")
    arguments = args[0] if args and args[0] is not None else {}
    options = cast(EnqueueOptions, kwargs)
    if known := runtime.find_task(check_name(task, kind="task name")):
        return Template(runtime, known, options).new_run(arguments, inherited)
    spec = read_enqueue_options(options, runtime.timezone) | {"task": task}
    payload = dump_arguments(task, arguments)
    return runtime.new_run(spec | shapes.fields_for(task, arguments), payload, inherited)
