"""Middleware: generators that wrap every attempt, driven more strictly than contextlib would."""

import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Sequence
from typing import Any

from dispatcher.hooks import Hooks, Middleware
from dispatcher.model.names import shown

_DONE = object()


class MiddlewareError(RuntimeError):
    """A middleware has broken its rules, which fails the attempt."""


def add_middleware(hooks: Hooks, function: Middleware) -> None:
    plain = inspect.unwrap(function, stop=_is_generator)
    if plain is not function or not _is_generator(function):
        mend = "Write `yield` once, where the handler is to run, and use no other decorator."
        raise ValueError(f"A middleware is a generator function, not {shown(function)}. {mend}")
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise ValueError(f"The middleware {_name(function)} must take only ctx.") from None
    is_async = inspect.isasyncgenfunction(function)
    (hooks.async_middleware if is_async else hooks.middleware).append(function)


def call_within(layers: Sequence[Middleware], ctx: object, call: Callable[[], Any]) -> Any:
    if not layers:
        return call()
    with _Layer(layers[0], ctx):
        return call_within(layers[1:], ctx, call)


async def await_within(
    outer: Sequence[Middleware],
    inner: Sequence[Middleware],
    ctx: object,
    call: Callable[[], Awaitable[Any]],
) -> Any:
    """`outer` are async generators, and `inner` plain ones."""
    if outer:
        async with _AsyncLayer(outer[0], ctx):
            return await await_within(outer[1:], inner, ctx, call)
    if not inner:
        return await call()
    with _Layer(inner[0], ctx):
        return await (await_within((), inner[1:], ctx, call) if len(inner) > 1 else call())


class _Layer:
    __slots__ = ("_function", "_generator")

    def __init__(self, function: Middleware, ctx: object) -> None:
        self._function = function
        self._generator: Generator[Any, None, Any] = function(ctx)

    def __enter__(self) -> None:
        if next(self._generator, _DONE) is _DONE:
            raise _broken(self._function, "returned without yielding")

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if error is not None:
                self._generator.throw(error)
            elif next(self._generator, _DONE) is _DONE:
                return
        except StopIteration:
            raise _swallowed(self._function, error) from error
        self._generator.close()
        raise _broken(self._function, "yielded a second time")


class _AsyncLayer:
    __slots__ = ("_function", "_generator")

    def __init__(self, function: Middleware, ctx: object) -> None:
        self._function = function
        self._generator: AsyncGenerator[Any, None] = function(ctx)

    async def __aenter__(self) -> None:
        if await anext(self._generator, _DONE) is _DONE:
            raise _broken(self._function, "returned without yielding")

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if error is not None:
                await self._generator.athrow(error)
            elif await anext(self._generator, _DONE) is _DONE:
                return
        except StopAsyncIteration:
            raise _swallowed(self._function, error) from error
        await self._generator.aclose()
        raise _broken(self._function, "yielded a second time")


def _is_generator(function: object) -> bool:
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)


def _name(function: object) -> str:
    return repr(getattr(function, "__name__", function))


def _broken(function: Middleware, what: str) -> MiddlewareError:
    return MiddlewareError(f"The middleware {_name(function)} {what}. It must yield exactly once.")


def _swallowed(function: Middleware, error: BaseException | None) -> MiddlewareError:
    return MiddlewareError(
        f"The middleware {_name(function)} swallowed a {type(error).__name__}. It must raise that "
        "again, or another error in its place."
    )
