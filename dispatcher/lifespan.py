"""The forms that `Dispatcher(lifespan=…)` takes."""

import asyncio
import contextlib
import functools
import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeAlias

from dispatcher.model.names import shown

Lifespan: TypeAlias = (
    Callable[[], AbstractAsyncContextManager[Any]]
    | Callable[[Any], AbstractAsyncContextManager[Any]]
    | AbstractAsyncContextManager[Any]
)
"""An async context manager, or a function that makes one from nothing or from the app."""


@contextlib.asynccontextmanager
async def ending_normally(lifespan: AbstractAsyncContextManager[Any]) -> AsyncIterator[Any]:
    """Cancellation is how a worker is stopped, so it must not skip the code after a `yield`."""
    if not isinstance(lifespan, AbstractAsyncContextManager):
        raise _refusal(lifespan)
    cancelled = None
    async with lifespan as resources:
        try:
            yield resources
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled is not None:
        raise cancelled


def to_lifespan(
    given: Lifespan | None, app: object
) -> Callable[[], AbstractAsyncContextManager[Any]]:
    if given is None:
        return contextlib.nullcontext
    if isinstance(given, AbstractAsyncContextManager):
        return _entered_once(given) if hasattr(given, "gen") else lambda: given
    if (
        not callable(given)
        or inspect.isasyncgenfunction(given)
        or inspect.iscoroutinefunction(given)
    ):
        raise _refusal(given)
    make: Callable[..., AbstractAsyncContextManager[Any]] = given
    try:
        inspect.signature(make).bind()
    except TypeError:
        return functools.partial(make, app)
    return make


def _entered_once(
    lifespan: AbstractAsyncContextManager[Any],
) -> Callable[[], AbstractAsyncContextManager[Any]]:
    unused = [lifespan]

    def take() -> AbstractAsyncContextManager[Any]:
        if not unused:
            raise ValueError(
                "lifespan: a generator's context manager can be entered only once. "
                "Pass the function itself, as in lifespan=lifespan, not the result of calling it."
            )
        return unused.pop()

    return take


def _refusal(given: object) -> ValueError:
    return ValueError(
        f"lifespan: must be an async context manager, but got {shown(given)}. "
        "Decorate an async function that yields with @contextlib.asynccontextmanager."
    )
