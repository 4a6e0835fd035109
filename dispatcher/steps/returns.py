"""The type of a step's value: the return annotation of its function."""

import functools
import typing
from collections.abc import Awaitable, Callable, Coroutine
from types import FunctionType, MethodType
from typing import Any

from dispatcher.model.results import Results, resolve_hint


def results_of(function: Callable[..., Any]) -> Results:
    """Raises `ValueError` for an annotation that cannot be used."""
    while type(function) is not FunctionType or hasattr(function, "__wrapped__"):
        if isinstance(function, type):
            return _results(function, None)
        if (inner := _inside(function)) is None:
            return _results(Any, None)
        function = inner
    annotation = function.__annotations__.get("return", Any)
    # Only a class is sure to have no quoted names in it.
    return _results(annotation, None if type(annotation) is type else _Scope(function.__globals__))


def _inside(function: Callable[..., Any]) -> Any:
    """What a wrapper, a partial, a method or a callable object calls, if that is Python."""
    if isinstance(function, functools.partial):
        return function.func
    if isinstance(function, MethodType):
        return function.__func__
    own = type(function).__call__
    return getattr(function, "__wrapped__", own if isinstance(own, FunctionType) else None)


class _Scope:
    """A module's names, as a key: steps are often closures, made anew in every run."""

    __slots__ = ("names",)

    def __init__(self, names: dict[str, Any]) -> None:
        self.names = names

    def __hash__(self) -> int:
        return id(self.names)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Scope) and other.names is self.names


@functools.lru_cache(maxsize=1024)
def _results(annotation: object, scope: _Scope | None) -> Results:
    try:
        hint = resolve_hint(annotation, scope.names if scope else {})
    except NameError as error:
        raise ValueError(
            f"its return type cannot be read ({error}). Import or define that at the top level "
            "of the function's module."
        ) from None
    if typing.get_origin(hint) in (Awaitable, Coroutine):
        hint = typing.get_args(hint)[-1]
    return Results("its return type", hint)
