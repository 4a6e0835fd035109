"""Turns whatever a handler has done into an ending."""

import logging
import traceback

import orjson

from dispatcher.context.attempt import Attempt
from dispatcher.errors import Fail, Retry, TooLarge
from dispatcher.logs import log_event
from dispatcher.model.durations import format_millis, to_millis
from dispatcher.model.payloads import check_size, storable_text
from dispatcher.store.endings import Ending

_MAX_ERROR = 2000
_MAX_TRACEBACK = 16_000


def of_return(attempt: Attempt, value: object) -> Ending:
    if attempt.stop is not None:
        return of_error(attempt, None)
    try:
        result = attempt.task.signature.dump_result(value)
        limit = attempt.runtime.settings.max_payload_bytes
        if len(result) > limit:
            check_size(result, limit, "It")
    except Exception as error:  # a user's own serializer can raise anything
        return of_error(attempt, Fail(f"The result cannot be stored: {_describe(error)}"))
    return Ending("succeeded", b'{"started_at":%d,%b' % (attempt.claim.now, result[1:]))


def of_error(attempt: Attempt, error: BaseException | None) -> Ending:
    """`error` is None if the handler returned, but only after it was told to stop."""
    if attempt.stop == "drain":
        report = _report(attempt, "its worker shut down before it had finished")
        return Ending("interrupted", report)
    if attempt.stop in ("cancel", "lost"):
        return Ending("failed", _report(attempt, "cancelled"))
    if attempt.stop == "timeout" or error is None:
        text = f"TimeoutError: still running after {format_millis(attempt.task.timeout_ms)}"
    else:
        text = f"{type(error).__name__}: {_describe(error)}".removesuffix(": ")
    try:
        delay = _retry_delay(attempt, None if attempt.stop else error)
    except Exception as problem:  # a bad Retry(after=…), or the task's own backoff function
        delay, text = None, f"{text}; and it cannot be retried: {_describe(problem)}"
    trace = "".join(traceback.format_exception(error)) if error and error.__traceback__ else None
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
    return Ending("failed" if delay is None else "retry", _report(attempt, text, trace), delay)


def _report(attempt: Attempt, error: str, trace: str | None = None) -> bytes:
    report = {
        "started_at": attempt.claim.now,
        "worker": attempt.claim.worker,
        "error": storable_text(error, _MAX_ERROR),
    }
    if trace:
        report["traceback"] = storable_text(trace, _MAX_TRACEBACK)
    return orjson.dumps(report)


def _retry_delay(attempt: Attempt, error: BaseException | None) -> int | None:
    task, failures = attempt.task, attempt.header.failures + 1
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
