"""The type of a step's value: the return annotation of its function."""

import functools
import inspect
import typing
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from dispatcher.model.results import Results, resolve_hint


def results_of(function: Callable[..., Any]) -> Results:
    """Raises `ValueError` for an annotation that cannot be used."""
    while isinstance(function := inspect.unwrap(function), functools.partial):
        function = function.func
    if isinstance(function, type):
        return _results(function)
    if not inspect.isroutine(function):
        function = type(function).__call__
    annotation = getattr(function, "__annotations__", {}).get("return", Any)
    return _results(annotation, _Scope(getattr(function, "__globals__", _NO_NAMES)))


class _Scope:
    """A module's names, as a key: steps are often closures, made anew in every run."""

    __slots__ = ("names",)

    def __init__(self, names: dict[str, Any]) -> None:
        self.names = names

    def __hash__(self) -> int:
        return id(self.names)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Scope) and other.names is self.names


_NO_NAMES: dict[str, Any] = {}


@functools.lru_cache(maxsize=1024)
def _results(annotation: object, scope: _Scope | None = None) -> Results:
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
