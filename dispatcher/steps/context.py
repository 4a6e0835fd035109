"""`ctx` and durable runs."""

import hashlib
from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import datetime
from typing import Any, Literal, ParamSpec, TypeVar, Unpack, overload

from dispatcher.board.rules.artifacts import Payload
from dispatcher.client.task import Task
from dispatcher.context.base import BaseContext
from dispatcher.errors import RunFailed
from dispatcher.model.durations import Duration
from dispatcher.model.options import EnqueueOptions
from dispatcher.steps.blocking import BlockingSteps
from dispatcher.steps.calls import AnyTask, Calls
from dispatcher.steps.journal import current_step

P = ParamSpec("P")
Value = TypeVar("Value")
Arguments = Iterable[Mapping[str, Any]]


class StepsContext(BaseContext):
    """After a wait, a retry or a dead worker, the handler starts again from its first line, and
    each of these calls that had finished answers from the run's record."""

    __slots__ = ()

    @property
    def blocking(self) -> BlockingSteps:
        """`step`, `sleep`, `wait_for`, `call` and `map` for a plain `def` handler."""
        return BlockingSteps(self._attempt)

    @property
    def step_key(self) -> str:
        """Inside a step: an idempotency key, the same on every try of that step."""
        if (step := current_step.get()) is None:
            raise RuntimeError("ctx.step_key is for use inside a step. Outside, use dispatch_key.")
        return hashlib.sha256(f"{self.run_id}\t{step.identity.field}".encode()).hexdigest()[:32]

    @overload
    async def step(
        self,
        name: str,
        function: Callable[P, Awaitable[Value]],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Value: ...
    @overload
    async def step(
        self, name: str, function: Callable[P, Value], /, *args: P.args, **kwargs: P.kwargs
    ) -> Value: ...
    async def step(self, name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Call a function once, and store its value. A plain function runs in a thread.

        The step has the task's retries to itself, and raises only an error that is final.
        """
        return await Calls(self._attempt).step(name, function, lambda: function(*args, **kwargs))

    async def sleep(
        self, duration: Duration | None = None, *, until: datetime | str | None = None
    ) -> None:
        """Wait without a worker, for a duration or until an instant."""
        calls = Calls(self._attempt)
        await calls.at_home(calls.sleep(duration, until))

    @overload
    async def wait_for(
        self, model: type[Payload], *, correlation_id: str, timeout: None
    ) -> Payload: ...
    @overload
    async def wait_for(
        self, model: type[Payload], *, correlation_id: str, timeout: Duration
    ) -> Payload | None: ...
    async def wait_for(
        self, model: type[Payload], *, correlation_id: str, timeout: Duration | None
    ) -> Any:
        """Wait without a worker for an artifact that someone else publishes; None at the timeout.

        One that was published earlier counts too, back to this run's trigger or its enqueue.
        """
        calls = Calls(self._attempt)
        return await calls.at_home(calls.wait_for(model, correlation_id, timeout))

    @overload
    async def call(self, task: Task[P, Value], /, *args: P.args, **kwargs: P.kwargs) -> Value: ...
    @overload
    async def call(
        self, task: str, args: Mapping[str, Any] | None = None, /, **options: Unpack[EnqueueOptions]
    ) -> Any: ...
    async def call(self, task: AnyTask, /, *args: Any, **kwargs: Any) -> Any:
        """Start a child, and wait for its result without a worker. Raises `RunFailed`."""
        calls = Calls(self._attempt)
        return await calls.at_home(calls.call(task, args, kwargs))

    @overload
    async def map(
        self,
        task: Task[..., Value],
        arguments: Arguments,
        *,
        return_exceptions: Literal[False] = False,
    ) -> list[Value]: ...
    @overload
    async def map(
        self, task: Task[..., Value], arguments: Arguments, *, return_exceptions: bool
    ) -> list[Value | RunFailed]: ...
    @overload
    async def map(
        self, task: str, arguments: Arguments, *, return_exceptions: bool = False
    ) -> list[Any]: ...
    async def map(
        self, task: AnyTask, arguments: Arguments, *, return_exceptions: bool = False
    ) -> list[Any]:
        """Start a child for each mapping of arguments, and return their results in order.

        Once all have ended it raises the first `RunFailed`, unless it is to return those too.
        """
        calls = Calls(self._attempt)
        return await calls.at_home(calls.map(task, arguments, return_exceptions))
