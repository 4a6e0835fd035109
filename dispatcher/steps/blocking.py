"""`ctx.blocking`: the durable calls, for a handler that is a plain function."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import datetime
from typing import Any, Literal, ParamSpec, TypeVar, Unpack, overload

from dispatcher.board.rules.artifacts import Payload
from dispatcher.client.task import Task
from dispatcher.context.attempt import Attempt
from dispatcher.errors import Fail, RunFailed
from dispatcher.model.durations import Duration
from dispatcher.model.options import EnqueueOptions
from dispatcher.steps.calls import AnyTask, Calls

P = ParamSpec("P")
Value = TypeVar("Value")
Arguments = Iterable[Mapping[str, Any]]


class BlockingSteps:
    """Each method is that of `ctx` with the same name."""

    __slots__ = ("_attempt",)

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    @overload
    def step(
        self,
        name: str,
        function: Callable[P, Awaitable[Value]],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Value: ...
    @overload
    def step(
        self, name: str, function: Callable[P, Value], /, *args: P.args, **kwargs: P.kwargs
    ) -> Value: ...
    def step(self, name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A plain function runs in the calling thread, with its connections and other locals."""
        calls = self._calls()
        step = _run(calls, calls.begin_step(name, function))
        if step.is_stored:
            return step.replay()
        try:
            try:
                with step:
                    value = function(*args, **kwargs)
                    if inspect.isawaitable(value):
                        value = _run(calls, value)
            except Exception as error:
                return _run(calls, step.fail(error))
            return _run(calls, step.succeed(value))
        finally:
            calls.finish_step(step)

    def sleep(
        self, duration: Duration | None = None, *, until: datetime | str | None = None
    ) -> None:
        calls = self._calls()
        _run(calls, calls.sleep(duration, until))

    @overload
    def wait_for(self, model: type[Payload], *, correlation_id: str, timeout: None) -> Payload: ...
    @overload
    def wait_for(
        self, model: type[Payload], *, correlation_id: str, timeout: Duration
    ) -> Payload | None: ...
    def wait_for(
        self, model: type[Payload], *, correlation_id: str, timeout: Duration | None
    ) -> Any:
        calls = self._calls()
        return _run(calls, calls.wait_for(model, correlation_id, timeout))

    @overload
    def call(self, task: Task[P, Value], /, *args: P.args, **kwargs: P.kwargs) -> Value: ...
    @overload
    def call(
        self, task: str, args: Mapping[str, Any] | None = None, /, **options: Unpack[EnqueueOptions]
    ) -> Any: ...
    def call(self, task: AnyTask, /, *args: Any, **kwargs: Any) -> Any:
        calls = self._calls()
        return _run(calls, calls.call(task, args, kwargs))

    @overload
    def map(
        self,
        task: Task[..., Value],
        arguments: Arguments,
        *,
        return_exceptions: Literal[False] = False,
    ) -> list[Value]: ...
    @overload
    def map(
        self, task: Task[..., Value], arguments: Arguments, *, return_exceptions: bool
    ) -> list[Value | RunFailed]: ...
    @overload
    def map(
        self, task: str, arguments: Arguments, *, return_exceptions: bool = False
    ) -> list[Any]: ...
    def map(
        self, task: AnyTask, arguments: Arguments, *, return_exceptions: bool = False
    ) -> list[Any]:
        calls = self._calls()
        # A query's rows are read here, since Django refuses that on an event loop.
        listed = arguments if isinstance(arguments, Mapping | str) else list(arguments)
        return _run(calls, calls.map(task, listed, return_exceptions))

    def _calls(self) -> Calls:
        calls = Calls(self._attempt)
        if calls.is_at_home:
            raise Fail(
                "ctx.blocking would stop the worker's event loop. In an async handler, leave out "
                "`.blocking` and await the call."
            )
        return calls


def _run(calls: Calls, call: Awaitable[Value]) -> Value:
    async def at_home() -> Value:
        return await calls.journal.for_thread(call)

    return asyncio.run_coroutine_threadsafe(at_home(), calls.home).result()
