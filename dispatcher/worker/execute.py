"""One attempt, from its stored arguments to its ending: load, middleware, runner, ending."""

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from dispatcher.context.attempt import Attempt
from dispatcher.context.children import Children, check_fleet
from dispatcher.context.middleware import await_within, call_within
from dispatcher.errors import Fail, InvalidArguments
from dispatcher.store.endings import Ending
from dispatcher.worker import outcomes
from dispatcher.worker.threads import Threads


async def execute(attempt: Attempt, threads: Threads) -> Ending:
    task, header, hooks = attempt.task, attempt.header, attempt.runtime.hooks
    try:
        if header.inputs:
            for resume in hooks.on_resume:
                await resume(attempt)
        for hook in hooks.on_load if header.hooked else ():
            hook(attempt)
        try:
            handler, arguments = task.handler, task.signature.load_run(attempt.arguments, header)
        except InvalidArguments as error:
            if header.signature not in (None, task.signature.digest):
                return outcomes.of_misfit(attempt, error)
            handler, arguments = _refuse, {"error": error}

        ctx = attempt.runtime.new_context(attempt)
        if not task.is_async:
            call = functools.partial(_call, attempt, handler, ctx, arguments)
            in_thread = functools.partial(_run_in_thread, attempt, ctx, call, threads)
            value = await await_within(hooks.async_middleware, (), ctx, in_thread)
        elif hooks.middleware or hooks.async_middleware:
            value = await await_within(
                hooks.async_middleware,
                hooks.middleware,
                ctx,
                lambda: _until_suspended(attempt, handler(ctx, **arguments)),
            )
        else:
            value = await _until_suspended(attempt, handler(ctx, **arguments))
        if Children in attempt.effects:
            await check_fleet(attempt)
    except BaseException as error:  # even sys.exit() ends only its own run
        if attempt.journal is not None:
            return await attempt.journal.end(None, error)
        return outcomes.of_error(attempt, error)
    if attempt.journal is not None:
        return await attempt.journal.end(value, None)
    return outcomes.of_return(attempt, value)


async def _until_suspended(attempt: Attempt, handling: Awaitable[Any]) -> Any:
    """However a suspension unwinds the handler, middleware sees a return."""
    try:
        return await handling
    except BaseException:
        if attempt.journal is None or not attempt.journal.is_suspended:
            raise


def _call(
    attempt: Attempt, handler: Callable[..., Any], ctx: object, arguments: dict[str, Any]
) -> Any:
    """The same for a plain handler."""
    try:
        return handler(ctx, **arguments)
    except BaseException:
        if attempt.journal is None or not attempt.journal.is_suspended:
            raise


def _refuse(ctx: object, error: InvalidArguments) -> Any:
    """Stands in for the handler, so that middleware sees this failure as it does any other."""
    raise Fail(str(error))


async def _run_in_thread(
    attempt: Attempt, ctx: object, call: Callable[[], Any], threads: Threads
) -> Any:
    loop, layers = asyncio.get_running_loop(), attempt.runtime.hooks.middleware

    def call_and_wait() -> Any:
        if inspect.isawaitable(value := call()):
            return asyncio.run_coroutine_threadsafe(_await(attempt, value), loop).result()
        return value

    # Nothing can interrupt a thread, and the attempt must last for as long as it does.
    stoppable, attempt.stoppable = attempt.stoppable, None
    inside = functools.partial(call_within, layers, ctx, call_and_wait) if layers else call
    try:
        value = await threads.run(inside)
    finally:
        attempt.stoppable = stoppable
    return await _await(attempt, value) if inspect.isawaitable(value) else value


async def _await(attempt: Attempt, value: Awaitable[Any]) -> Any:
    """For an async function behind a decorator that is not."""
    if attempt.stop and inspect.iscoroutine(value):
        return value.close()
    attempt.stoppable = asyncio.current_task()
    return await _until_suspended(attempt, value)
