"""What `@app.task` returns."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, ParamSpec, TypeVar, Unpack

from dispatcher.client.runs import Run
from dispatcher.client.writer import Writer
from dispatcher.errors import InvalidArguments
from dispatcher.model.tasks import EnqueueOptions, TaskDefinition, read_enqueue_options
from dispatcher.store import runs
from dispatcher.store.runs import NewRun

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result", covariant=True)


class Task(Generic[Parameters, Result]):
    """A named handler. Its parameters are the handler's, without `ctx`."""

    def __init__(
        self, writer: Writer, definition: TaskDefinition, options: EnqueueOptions | None = None
    ) -> None:
        self._writer = writer
        self._definition = definition
        self._options = options or {}
        defaults = {"task": definition.name, "queue": definition.queue}
        self._spec = defaults | {"priority": definition.priority}
        self._spec |= read_enqueue_options(self._options, writer.timezone)
        self.__doc__ = definition.handler.__doc__

    @property
    def name(self) -> str:
        return self._definition.name

    @property
    def handler(self) -> Callable[..., Any]:
        """The function as it was written, for calling directly."""
        return self._definition.handler

    def options(self, **options: Unpack[EnqueueOptions]) -> "Task[Parameters, Result]":
        """The same task, with these options on whatever is enqueued through it."""
        return Task(self._writer, self._definition, self._options | options)

    async def enqueue(self, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Run[Result]:
        """Start a run at once, also from inside a handler. Compare `ctx.enqueue`."""
        return await self._enqueue(self._definition.signature.bind(args, kwargs))

    async def enqueue_many(self, arguments: Iterable[Mapping[str, Any]]) -> list[Run[Result]]:
        """Start one run for each mapping of arguments. If any is refused, none is started."""
        if "key" in self._spec:
            raise ValueError("A key belongs to one run. Use enqueue() for each run that has one.")
        new: list[NewRun] = []
        try:
            new.extend(map(self._new_run, arguments))
        except InvalidArguments as error:
            problems = {f"[{len(new)}].{field}": text for field, text in error.problems.items()}
            raise InvalidArguments(self.name, problems) from None
        writer, signature = self._writer, self._definition.signature
        await runs.enqueue(writer.store, new)
        return [Run(writer, run.id, signature) for run in new]

    def __repr__(self) -> str:
        return f"<Task {self.name}>"

    async def _enqueue(self, arguments: Mapping[str, Any]) -> Run[Result]:
        id, duplicate = await self._writer.enqueue(self._new_run(arguments))
        return Run(self._writer, id, self._definition.signature, duplicate=duplicate)

    def _new_run(
        self, arguments: Mapping[str, Any], inherited: Mapping[str, Any] | None = None
    ) -> NewRun:
        payload, values = self._definition.signature.dump(arguments)
        limit = self._definition.limit_for(values)
        spec = self._spec if limit is None else self._spec | {"limit": limit}
        return self._writer.new_run(spec, payload, inherited)

    def _prepare(self, arguments: Mapping[str, Any]) -> tuple[bytes, str | None]:
        """A schedule's arguments, and their value of the concurrency key."""
        payload, values = self._definition.signature.dump_stable(arguments)
        return payload, self._definition.limit_for(values)
