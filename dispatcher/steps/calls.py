"""The durable calls of `ctx`, with their input checked, made on the attempt's own event loop."""

import asyncio
import contextvars
import functools
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from datetime import datetime
from typing import Any, TypeVar

from pydantic import BaseModel

from dispatcher.board.feature import Blackboard
from dispatcher.board.rules.checks import check_label
from dispatcher.client.task import Task, template_of
from dispatcher.context.attempt import Attempt
from dispatcher.context.base import new_child
from dispatcher.errors import InvalidArguments, RunFailed
from dispatcher.model.durations import Duration, to_millis
from dispatcher.model.names import check_name, shown
from dispatcher.model.options import read_instant
from dispatcher.model.signature import Signature
from dispatcher.steps import waits
from dispatcher.steps.failures import USUAL_POLICY, ErrorPolicy
from dispatcher.steps.feature import Steps
from dispatcher.steps.journal import Journal, caller
from dispatcher.steps.steps import Step
from dispatcher.store.runs import NewRun

Value = TypeVar("Value")
AnyTask = Task[..., Any] | str


class Calls:
    """Made where the handler calls `ctx`, which may be any thread or loop."""

    __slots__ = ("_attempt", "_caller", "_feature", "home", "is_at_home")

    def __init__(self, attempt: Attempt, on_behalf_of: object = None) -> None:
        """`on_behalf_of` stands for several asyncio tasks whose calls come in a fixed order."""
        if attempt.runner is None:
            raise attempt.too_late()
        self._attempt, task, self.home = attempt, caller(), attempt.runner.get_loop()
        self._feature, self._caller = attempt.runtime.feature(Steps), on_behalf_of or task
        self.is_at_home = isinstance(task, asyncio.Task) and task.get_loop() is self.home

    @property
    def journal(self) -> Journal:
        return self._feature.journal_of(self._attempt)

    def at_home(self, call: Coroutine[Any, Any, Value]) -> Awaitable[Value]:
        if self.is_at_home:
            return call
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, self.home))

    async def step(
        self,
        name: str,
        function: Callable[..., Any],
        call: Callable[[], Any],
        policy: ErrorPolicy = USUAL_POLICY,
    ) -> Any:
        """Runs the function on the caller's loop, which need not be the attempt's."""
        step = await self.at_home(self.begin_step(name, function))
        if step.is_stored:
            return step.replay(policy)
        step.task = asyncio.current_task()
        try:
            try:
                with step:
                    value = await self._run(function, call)
            except Exception as error:
                return await self.at_home(step.fail(error, policy))
            return await self.at_home(step.succeed(value))
        finally:
            self.finish_step(step)

    async def begin_step(self, name: str, function: Callable[..., Any]) -> Step:
        if not callable(function):
            if inspect.iscoroutine(function):
                function.close()
            self.journal.refuse(
                f"Step {shown(name)} was given {shown(function)}. Give the function itself and "
                "then its arguments, as in ctx.step('price', price_of, order)."
            )
        try:
            check_label(name, "A step's name")
        except ValueError as error:
            self.journal.refuse(f"{error}.")
        return await Step.begin(self.journal, name, function, self._caller)

    def finish_step(self, step: Step) -> None:
        if self.is_at_home:
            step.journal.finish(step)
        else:
            self.home.call_soon_threadsafe(step.journal.finish, step)

    async def sleep(
        self, duration: Duration | None, until: datetime | str | None, name: str = ""
    ) -> None:
        if (duration is None) == (until is None):
            raise ValueError("ctx.sleep takes a duration, such as '1h', or else until=.")
        if duration is None:
            end = {"ends": read_instant(until, "until", self._attempt.runtime.timezone)}
        else:
            end = {"delay": to_millis(duration, name="duration")}
        await waits.sleep(self.journal, self._caller, name, end)

    async def wait_for(
        self, model: type[BaseModel], correlation_id: str, timeout: Duration | None
    ) -> Any:
        type_name = self._attempt.runtime.feature(Blackboard).catalog.name_of(model)
        check_label(correlation_id, "correlation_id=")
        millis = None if timeout is None else to_millis(timeout, name="timeout")
        return await waits.wait_for(
            self.journal, self._caller, model, type_name, correlation_id, millis
        )

    async def call(self, task: AnyTask, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        def new_run(_: int) -> NewRun:
            return new_child(self._attempt, task, args, kwargs)

        return _without_failures(await self._children("call", task, 1, new_run))[0]

    async def map(
        self, task: AnyTask, arguments: Iterable[Mapping[str, Any]], return_exceptions: bool
    ) -> list[Any]:
        listed = [arguments] if isinstance(arguments, Mapping | str) else list(arguments)
        if listed == [arguments] or not all(isinstance(each, Mapping) for each in listed):
            raise ValueError("ctx.map takes a mapping for each child, as in [{'to': 'ann'}, …].")

        def new_run(place: int) -> NewRun:
            try:
                if isinstance(task, Task):
                    return new_child(self._attempt, task, (), {**listed[place]})
                return new_child(self._attempt, task, (listed[place],), {})
            except InvalidArguments as error:
                problems = {f"[{place}].{name}": text for name, text in error.problems.items()}
                raise InvalidArguments(error.task, problems) from None

        results = await self._children("map", task, len(listed), new_run)
        return results if return_exceptions else _without_failures(results)

    async def _children(
        self, kind: str, task: AnyTask, count: int, new_run: Callable[[int], NewRun]
    ) -> list[Any]:
        signature: Signature | None
        if isinstance(task, Task):
            name, signature = task.name, template_of(task).task.signature
        else:
            known = self._attempt.runtime.find_task(check_name(task, kind="task name"))
            name, signature = (known.name, known.signature) if known else (task, None)
        journal = self.journal
        identity = journal.identify(kind, name, self._caller)
        return await waits.children(journal, identity, count, new_run, signature)

    async def _run(self, function: Callable[..., Any], call: Callable[[], Any]) -> Any:
        if inspect.iscoroutinefunction(function):
            return await call()
        in_context = functools.partial(contextvars.copy_context().run, call)
        value = await asyncio.get_running_loop().run_in_executor(self._feature.threads, in_context)
        return await value if inspect.isawaitable(value) else value


def _without_failures(results: list[Any]) -> list[Any]:
    for result in results:
        if isinstance(result, RunFailed):
            raise result
    return results
