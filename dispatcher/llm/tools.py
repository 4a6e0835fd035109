"""What `.tools()` was given, as pydantic-ai takes it."""

import functools
import inspect
import typing
from collections.abc import Callable, Sequence
from typing import Any

from pydantic_ai import AbstractToolset, RunContext, Tool

from dispatcher.client.task import Task
from dispatcher.context.base import BaseContext
from dispatcher.model.names import shown


def sort_tools(given: Sequence[object]) -> tuple[list[Tool[Any]], list[AbstractToolset[Any]]]:
    toolsets = [each for each in given if isinstance(each, AbstractToolset)]
    return [_to_tool(each) for each in given if not isinstance(each, AbstractToolset)], toolsets


def _to_tool(given: object) -> Tool[Any]:
    if isinstance(given, Tool):
        return given
    if isinstance(given, Task):
        raise ValueError(
            f"the task {given.name!r} is not a tool. Give a function that enqueues it."
        )
    if not callable(given):
        raise ValueError(
            f".tools() takes functions, and pydantic-ai's tools and toolsets; got {shown(given)}."
        )
    return Tool(_taking_run(given))


def needs_approval(function: Callable[..., Any]) -> Tool[Any]:
    """A tool that runs only once someone has approved the call."""
    return Tool(_taking_run(function), requires_approval=True)


def _taking_run(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function may begin with `ctx: Context`, as a handler does. That is the run's `deps`."""
    if not inspect.isroutine(function):
        return function
    signature, hints = (
        inspect.signature(function),
        typing.get_type_hints(function, include_extras=True),
    )
    first = next(iter(signature.parameters), "")
    if not (isinstance(kind := hints.get(first), type) and issubclass(kind, BaseContext)):
        return function

    def plain(run: RunContext[Any], /, *args: Any, **kwargs: Any) -> Any:
        return function(run.deps, *args, **kwargs)

    async def awaited(run: RunContext[Any], /, *args: Any, **kwargs: Any) -> Any:
        return await function(run.deps, *args, **kwargs)

    tool = functools.wraps(function)(awaited if inspect.iscoroutinefunction(function) else plain)
    tool.__annotations__ = hints | {first: RunContext[Any]}
    return tool
