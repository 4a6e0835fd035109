"""What `@app.task` returns."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, Unpack

from dispatcher.client.blocking import BlockingRun
from dispatcher.client.runs import Run
from dispatcher.client.unawaited import must_be_awaited
from dispatcher.errors import InvalidArguments
from dispatcher.model.names import nearest
from dispatcher.model.options import EnqueueOptions, read_enqueue_options
from dispatcher.model.tasks import TaskDefinition
from dispatcher.runtime import Runtime
from dispatcher.store import runs
from dispatcher.store.direct import run_here
from dispatcher.store.runs import NewRun

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result", covariant=True)

_ENQUEUE = "Write `await task.enqueue(...)`, or without an event loop task.blocking.enqueue(...)."
_COMPOSE = "To run tasks in turn or side by side, use ctx.call and ctx.map in a handler."
_CELERY_METHODS = {
    "delay": _ENQUEUE,
    "apply_async": f"{_ENQUEUE} Options go before it, as in task.options(delay=10).enqueue(...).",
    "delay_on_commit": "Write dispatcher.django.enqueue_on_commit(task, ...).",
    "retry": "In the handler, raise dispatcher.Retry(after=...).",
    **dict.fromkeys(("s", "si", "signature", "subtask"), _COMPOSE),
}


class Template:
    """Makes runs of one task, with one set of enqueue options."""

    def __init__(
        self, runtime: Runtime, task: TaskDefinition, options: EnqueueOptions | None = None
    ) -> None:
        self.runtime = runtime
        self.task = task
        self.options = options or {}
        self.spec: dict[str, Any] = {
            "task": task.name,
            "queue": task.queue,
            "priority": task.priority,
        }
        self.spec |= read_enqueue_options(self.options, runtime.timezone)
        if task.aliases and "key" in self.spec:
            self.spec["aliases"] = task.aliases

    def new_run(
        self, arguments: Mapping[str, Any], inherited: Mapping[str, Any] | None = None
    ) -> NewRun:
        payload, fields = self.task.dump(arguments)
        return self.runtime.new_run({**self.task.fields, **self.spec, **fields}, payload, inherited)

    async def enqueue(self, arguments: Mapping[str, Any]) -> Run[Any]:
        return await self.start(self.new_run(arguments))

    async def start(self, run: NewRun) -> Run[Any]:
        id, duplicate = await runs.enqueue_one(self.runtime.store, run)
        return Run(self.runtime, id, self.task.signature, duplicate=duplicate)

    async def enqueue_many(self, arguments: Iterable[Mapping[str, Any]]) -> list[Run[Any]]:
        check_many(self.spec, arguments)
        new: list[NewRun] = []
        try:
            new.extend(map(self.new_run, arguments))
        except InvalidArguments as error:
            raise at_index(error, len(new)) from None
        await runs.enqueue(self.runtime.store, new)
        return [Run(self.runtime, run.id, self.task.signature) for run in new]


class Task(Generic[Parameters, Result]):
    """A named handler. Its parameters are the handler's, without `ctx`."""

    def __init__(self, template: Template) -> None:
        self._template = template
        self.__doc__ = template.task.handler.__doc__

    @property
    def name(self) -> str:
        return self._template.task.name

    @property
    def handler(self) -> Callable[..., Any]:
        """The function as it was written, for calling directly."""
        return self._template.task.handler

    def options(self, **options: Unpack[EnqueueOptions]) -> "Task[Parameters, Result]":
        """The same task, with these options on whatever is enqueued through it."""
        template = self._template
        return Task(Template(template.runtime, template.task, template.options | options))

    @must_be_awaited("task.blocking.enqueue")
    async def enqueue(self, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Run[Result]:
        """Start a run at once, also from inside a handler. Compare `ctx.enqueue`."""
        template = self._template
        return await template.start(template.new_run(template.task.signature.bind(args, kwargs)))

    @must_be_awaited("task.blocking.enqueue_many")
    async def enqueue_many(self, arguments: Iterable[Mapping[str, Any]]) -> list[Run[Result]]:
        """Start one run for each mapping of arguments. If any is refused, none is started."""
        return await self._template.enqueue_many(arguments)

    @property
    def blocking(self) -> "BlockingTask[Parameters, Result]":
        """`enqueue` and `enqueue_many` without `await`. Safe across threads and forks."""
        return BlockingTask(self._template)

    if not TYPE_CHECKING:  # A type checker would take it to mean that every name exists.

        def __getattr__(self, name: str) -> Any:
            if mend := _CELERY_METHODS.get(name):
                raise AttributeError(f"A task has no {name!r}, which is Celery's. {mend}")
            hint = nearest(name, (each for each in dir(Task) if not each.startswith("_")))
            raise AttributeError(f"A task has no {name!r}.{hint}")

    def __repr__(self) -> str:
        return f"<Task {self.name}>"


class BlockingTask(Generic[Parameters, Result]):
    """What `task.blocking` gives."""

    __slots__ = ("_template",)

    def __init__(self, template: Template) -> None:
        self._template = template

    def enqueue(
        self, /, *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> BlockingRun[Result]:
        """Start a run at once."""
        template = self._template
        run = template.new_run(template.task.signature.bind(args, kwargs))
        return BlockingRun(run_here(template.start(run)))

    def enqueue_many(self, arguments: Iterable[Mapping[str, Any]]) -> list[BlockingRun[Result]]:
        """Start one run for each mapping of arguments. If any is refused, none is started."""
        return [BlockingRun(run) for run in run_here(self._template.enqueue_many(arguments))]


def check_many(spec: Mapping[str, Any], arguments: object) -> None:
    if "key" in spec:
        raise ValueError("A key belongs to one run. Use enqueue() for each run that has one.")
    if isinstance(arguments, Mapping | str) or not isinstance(arguments, Iterable):
        problem = f"must list one mapping for each run, but got a {type(arguments).__name__}"
        raise InvalidArguments(spec["task"], {"arguments": problem})


def at_index(error: InvalidArguments, index: int) -> InvalidArguments:
    problems = {f"[{index}].{field}": text for field, text in error.problems.items()}
    return InvalidArguments(error.task, problems)


def template_of(task: Task[..., Any]) -> Template:
    return task._template  # noqa: SLF001
