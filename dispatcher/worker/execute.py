"""One attempt, from its stored arguments to its ending: load, middleware, runner, ending."""

import contextlib
import functools
import inspect
from typing import Any

from dispatcher.context.attempt import Attempt
from dispatcher.errors import Fail, InvalidArguments
from dispatcher.store.endings import Ending
from dispatcher.worker import outcomes
from dispatcher.worker.threads import Threads


async def execute(attempt: Attempt, threads: Threads) -> Ending:
    try:
        if middleware := attempt.runtime.hooks.middleware:
            with contextlib.ExitStack() as stack:
                for wrap in middleware:
                    stack.enter_context(wrap(attempt))
                value = await _run(attempt, _load(attempt), threads)
        else:
            value = await _run(attempt, _load(attempt), threads)
    except BaseException as error:  # even sys.exit() ends only its own run
        if isinstance(error, KeyboardInterrupt) and not attempt.in_thread:
            attempt.stop = "drain"  # the user's Ctrl-C, which merely landed here
        return outcomes.of_error(attempt, error)
    return outcomes.of_return(attempt, value)


def _load(attempt: Attempt) -> dict[str, Any]:
    if attempt.header.hooked:
        for hook in attempt.runtime.hooks.on_load:
            hook(attempt)
    try:
        return attempt.task.signature.load(attempt.arguments)
    except InvalidArguments as error:
        raise Fail(str(error)) from None


def _run(attempt: Attempt, arguments: dict[str, Any], threads: Threads) -> Any:
    task, ctx = attempt.task, attempt.runtime.new_context(attempt)
    if task.is_async:
        return task.handler(ctx, **arguments)
    return _run_in_thread(attempt, functools.partial(task.handler, ctx, **arguments), threads)


async def _run_in_thread(attempt: Attempt, call: functools.partial[Any], threads: Threads) -> Any:
    attempt.in_thread = True
    value = await threads.run(call)
    attempt.in_thread = False
    # An async function behind a decorator that is not.
    if attempt.stop and inspect.iscoroutine(value):
        return value.close()
    return await value if inspect.isawaitable(value) else value
