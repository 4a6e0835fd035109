"""What `@app.task` returns."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, ParamSpec, TypeVar, Unpack

from dispatcher.client.runs import Run
from dispatcher.errors import InvalidArguments
from dispatcher.model.options import EnqueueOptions, read_enqueue_options
from dispatcher.model.tasks import TaskDefinition
from dispatcher.runtime import Runtime
from dispatcher.store import runs
from dispatcher.store.runs import NewRun

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result", covariant=True)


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
        return self.runtime.new_run({**self.spec, **self.task.fields, **fields}, payload, inherited)

    async def enqueue(self, arguments: Mapping[str, Any]) -> Run[Any]:
        id, duplicate = await runs.enqueue_one(self.runtime.store, self.new_run(arguments))
        return Run(self.runtime, id, self.task.signature, duplicate=duplicate)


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

    async def enqueue(self, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Run[Result]:
        """Start a run at once, also from inside a handler. Compare `ctx.enqueue`."""
        return await self._template.enqueue(self._template.task.signature.bind(args, kwargs))

    async def enqueue_many(self, arguments: Iterable[Mapping[str, Any]]) -> list[Run[Result]]:
        """Start one run for each mapping of arguments. If any is refused, none is started."""
        template = self._template
        if "key" in template.spec:
            raise ValueError("A key belongs to one run. Use enqueue() for each run that has one.")
        new: list[NewRun] = []
        try:
            new.extend(map(template.new_run, arguments))
        except InvalidArguments as error:
            problems = {f"[{len(new)}].{field}": text for field, text in error.problems.items()}
            raise InvalidArguments(self.name, problems) from None
        runtime, signature = template.runtime, template.task.signature
        await runs.enqueue(runtime.store, new)
        return [Run(runtime, run.id, signature) for run in new]

    def __repr__(self) -> str:
        return f"<Task {self.name}>"


def template_of(task: Task[..., Any]) -> Template:
    return task._template  # noqa: SLF001
