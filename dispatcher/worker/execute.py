"""Runs one handler, and turns whatever it does into an outcome."""

import contextlib
import functools
import inspect
import logging
import traceback
from typing import Any

import orjson

from dispatcher.context import Context
from dispatcher.context.attempt import Attempt, Outcome
from dispatcher.errors import Fail, InvalidArguments, Retry, TooLarge
from dispatcher.logs import log_event
from dispatcher.model.durations import format_millis, to_millis
from dispatcher.model.payloads import check_size, storable_text
from dispatcher.store.board.routing import ROUTED
from dispatcher.worker.threads import Threads

_MAX_ERROR = 2000
_MAX_TRACEBACK = 16_000


async def call_handler(attempt: Attempt, threads: Threads) -> Any:
    task = attempt.task
    try:
        if attempt.header.get("meta") == ROUTED:
            arguments = _load_routed(attempt)
        else:
            arguments = task.signature.load(attempt.arguments)
    except InvalidArguments as error:
        raise Fail(str(error)) from None
    if task.is_async:
        return await task.handler(Context(attempt), **arguments)
    attempt.in_thread = True
    value = await threads.run(functools.partial(task.handler, Context(attempt), **arguments))
    attempt.in_thread = False
    # An async function behind a decorator that is not.
    if attempt.stop and inspect.iscoroutine(value):
        return value.close()
    return await value if inspect.isawaitable(value) else value


async def call_handler_in_hooks(attempt: Attempt, threads: Threads) -> Any:
    with contextlib.ExitStack() as stack:
        for hook in attempt.claim.host.writer.hooks.around_attempt:
            stack.enter_context(hook(attempt))
        return await call_handler(attempt, threads)


def record_return(attempt: Attempt, value: object) -> None:
    if attempt.stop is not None:
        return record_error(attempt, None)
    try:
        result = attempt.task.signature.dump_result(value)
        limit = attempt.claim.host.writer.store.settings.max_payload_bytes
        if len(result) > limit:
            check_size(result, limit, "It")
    except Exception as error:  # a user's own serializer can raise anything
        return record_error(attempt, Fail(f"The result cannot be stored: {_describe(error)}"))
    attempt.outcome = "succeeded"
    attempt.report = b'{"started_at":%d,%b' % (attempt.claim.now, result[1:])
    return None


def record_error(attempt: Attempt, error: BaseException | None) -> None:
    """`error` is None if the handler returned, but only after it was told to stop."""
    if attempt.stop == "drain":
        return record(attempt, "interrupted", "its worker shut down before it had finished")
    if attempt.stop in ("cancel", "lost"):
        return record(attempt, "failed", "cancelled")
    if attempt.stop == "timeout" or error is None:
        text = f"TimeoutError: still running after {format_millis(attempt.task.timeout_ms)}"
    else:
        text = f"{type(error).__name__}: {_describe(error)}".removesuffix(": ")
    try:
        delay = _retry_delay(attempt, None if attempt.stop else error)
    except Exception as problem:  # a bad Retry(after=…), or the task's own backoff function
        delay, text = None, f"{text}; and it cannot be retried: {_describe(problem)}"
    trace = "".join(traceback.format_exception(error)) if error and error.__traceback__ else None
    attempt.retry_delay = delay or 0
    record(attempt, "failed" if delay is None else "retry", text, trace)
    log_event(
        logging.ERROR if delay is None else logging.WARNING,
        "run_failed" if delay is None else "attempt_failed",
        task=attempt.task.name,
        run_id=attempt.id,
        attempt=attempt.number,
        error=storable_text(text, _MAX_ERROR),
        retry_in=None if delay is None else format_millis(delay),
        traceback=None if isinstance(error, Retry) else trace,
    )
    return None


def record(attempt: Attempt, outcome: Outcome, error: str, trace: str | None = None) -> None:
    report = {
        "started_at": attempt.claim.now,
        "worker": attempt.claim.host.name,
        "error": storable_text(error, _MAX_ERROR),
    }
    if trace:
        report["traceback"] = storable_text(trace, _MAX_TRACEBACK)
    attempt.outcome, attempt.report = outcome, orjson.dumps(report)


def _load_routed(attempt: Attempt) -> Any:
    """A router's own arguments need no validation, while they are whole and still an agent's."""
    stored, agents = attempt.arguments, attempt.claim.host.writer.catalog.agents
    if attempt.task.name in agents and stored.startswith(b'{"artifacts":[{"id":'):
        try:
            return orjson.loads(stored)
        except orjson.JSONDecodeError:
            pass  # The signature says what is wrong.
    return attempt.task.signature.load(stored)


def _retry_delay(attempt: Attempt, error: BaseException | None) -> int | None:
    task, failures = attempt.task, attempt.header.get("failures", 0) + 1
    asked = isinstance(error, Retry)
    may_retry = asked if task.at_most_once else failures <= task.retries
    # Another attempt would only run into the same limit.
    if not may_retry or isinstance(error, Fail | TooLarge):
        return None
    if isinstance(error, Retry) and error.after is not None:
        return to_millis(error.after, name="Retry(after=…)")
    return task.retry_delay_ms(failures)


def _describe(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "(its text cannot be printed)"
