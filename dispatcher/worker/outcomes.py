"""Turns whatever a handler has done into an ending."""

import functools
import logging
import traceback
from collections.abc import Iterator

import orjson

from dispatcher.context.attempt import Attempt
from dispatcher.errors import Fail, InvalidArguments, Retry, TooLarge
from dispatcher.logs import Failure, log_event
from dispatcher.model.durations import format_millis, to_millis
from dispatcher.model.payloads import check_size, storable_text
from dispatcher.model.redaction import hide_in_text
from dispatcher.store.endings import Ending

_MAX_ERROR = 2000
_MAX_TRACEBACK = 16_000
_CAUSES_NAMED = 10


class Crash(Exception):
    """The process that ran the handler has ended. That uses a retry, whatever `retry_on` says."""


def of_return(attempt: Attempt, value: object) -> Ending:
    if attempt.stop is not None:
        return of_error(attempt, None)
    try:
        result = attempt.task.signature.results.dump(value)
        limit = attempt.runtime.settings.max_payload_bytes
        if len(result) > limit:
            check_size(result, limit, "It")
    except BaseException as error:  # a user's own serializer can raise anything
        return of_error(attempt, Fail(f"The result cannot be stored: {_text_of(error)}"))
    return Ending("succeeded", _opening(attempt.claim.now) + result[1:])


def of_misfit(attempt: Attempt, error: InvalidArguments) -> Ending:
    """The arguments were checked against another version of the task, whose worker may yet come."""
    text = hide_in_text(str(error), attempt.secrets)
    name, digest = attempt.task.name, attempt.task.signature.digest
    log_event(logging.WARNING, "run_left_for_other_version", task=name, run_id=attempt.id, why=text)
    ending = Ending("unstarted")
    ending.note("unfit", digest)
    return ending


def of_error(
    attempt: Attempt,
    error: BaseException | None,
    stack: str | None = None,
    *,
    is_final: bool = False,
) -> Ending:
    """`error` is None for a handler that was told to stop, and returned or is stuck at `stack`."""
    if attempt.stop == "drain":
        report = _report(attempt, "its worker shut down before it had finished")
        return Ending("interrupted", report)
    if attempt.stop in ("cancel", "lost"):
        return Ending("failed", _report(attempt, "cancelled"))
    delay, text = judge(attempt, error, attempt.header.failures + 1)
    return of_failure(attempt, error, text, None if is_final else delay, stack)


def judge(attempt: Attempt, error: BaseException | None, failures: int) -> tuple[int | None, str]:
    """The delay before a retry, or None for no retry, and the error as it may be shown."""
    if attempt.stop == "timeout" or error is None:
        text = f"TimeoutError: still running after {format_millis(attempt.task.timeout_ms)}"
    else:
        text = _describe(error)
    try:
        delay = _retry_delay(attempt, None if attempt.stop else error, failures)
    except BaseException as problem:  # a bad Retry(after=…), or the task's backoff or retry_on
        delay, text = None, f"{text}; and it cannot be retried: {_text_of(problem)}"
    return delay, storable_text(hide_in_text(text, attempt.secrets), _MAX_ERROR)


def of_failure(
    attempt: Attempt,
    error: BaseException | None,
    text: str,
    delay: int | None,
    stack: str | None = None,
) -> Ending:
    if error is not None and error.__traceback__:
        stack = "".join(traceback.format_exception(error))
    stack = stack and storable_text(hide_in_text(stack, attempt.secrets), _MAX_TRACEBACK)

    was_asked_for = error is not None and all(isinstance(x, Retry) for x in _leaves(error))
    cause = cause_of(attempt, error, text)
    for hook in attempt.runtime.hooks.on_error if delay is None or not was_asked_for else ():
        hook(attempt, cause)
    log_event(
        logging.ERROR if delay is None else logging.WARNING,
        "run_failed" if delay is None else "attempt_failed",
        None if was_asked_for else Failure(_for_the_log(attempt, cause), stack),
        task=attempt.task.name,
        run_id=attempt.id,
        attempt=attempt.number,
        error=text,
        retry_in=None if delay is None else format_millis(delay),
    )
    report = _report(attempt, text, stack, class_path(cause))
    return Ending("failed" if delay is None else "retry", report, delay)


def cause_of(attempt: Attempt, error: BaseException | None, text: str) -> BaseException:
    """The error itself, unless it is only our own cancellation."""
    if error is not None and attempt.stop != "timeout":
        return error
    frames = None if error is None else error.__traceback__
    return TimeoutError(text.removeprefix("TimeoutError: ")).with_traceback(frames)


def class_path(error: BaseException) -> str:
    return storable_text(f"{type(error).__module__}.{type(error).__qualname__}", _MAX_ERROR)


@functools.lru_cache(maxsize=4)
def _opening(started_at: int) -> bytes:
    return b'{"started_at":%d,' % started_at


def _report(
    attempt: Attempt, error: str, stack: str | None = None, error_class: str | None = None
) -> bytes:
    report = {"started_at": attempt.claim.now, "worker": attempt.claim.worker, "error": error}
    details = {"error_class": error_class, "traceback": stack}
    return orjson.dumps(report | {name: text for name, text in details.items() if text})


def _for_the_log(attempt: Attempt, error: BaseException) -> BaseException:
    """The error itself, unless it would show a secret."""
    if secrets := attempt.secrets:
        whole = "".join(traceback.format_exception(error))
        if hide_in_text(whole, secrets) != whole:
            stand_in = type(
                type(error).__name__, (Exception,), {"__module__": error.__class__.__module__}
            )
            hidden: Exception = stand_in(hide_in_text(_text_of(error), secrets))
            return hidden.with_traceback(error.__traceback__)
    return error


def _retry_delay(attempt: Attempt, error: BaseException | None, failures: int) -> int | None:
    """None for no retry. `error` is None for a timeout."""
    task = attempt.task
    leaves = [] if error is None else list(_leaves(error))
    asked = [leaf for leaf in leaves if isinstance(leaf, Retry)]
    may_retry = bool(asked) if task.at_most_once else failures <= task.retries
    # Past a limit, another attempt would only run into it again.
    if not may_retry or any(isinstance(leaf, Fail | TooLarge) for leaf in leaves):
        return None
    if not all(task.retry_on(leaf) for leaf in leaves if not isinstance(leaf, Retry | Crash)):
        return None
    delays = [to_millis(x.after, name="Retry(after=…)") for x in asked if x.after is not None]
    return max(delays) if delays else task.retry_delay_ms(failures)


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from _leaves(inner)
    else:
        yield error


def _describe(error: BaseException) -> str:
    """A group is named by its causes, the one that decides first."""
    leaves = sorted(
        _leaves(error), key=lambda x: (not isinstance(x, Fail), not isinstance(x, Retry))
    )
    texts = [f"{type(leaf).__name__}: {_text_of(leaf)}".removesuffix(": ") for leaf in leaves]
    causes = list(dict.fromkeys(texts))
    more = f"; and {len(causes) - _CAUSES_NAMED} more" if len(causes) > _CAUSES_NAMED else ""
    return "; ".join(causes[:_CAUSES_NAMED]) + more


def _text_of(error: BaseException) -> str:
    try:
        return str(error)
    except BaseException:
        return "(its text cannot be printed)"
