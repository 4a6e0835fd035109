"""Logs an error for a call that was to store something, and was never awaited.

Python's own warning comes once for each line, and is easily missed where such calls are written: in
a view, or in `transaction.on_commit`. The function through which it warns is the only notice of a
dropped coroutine that there is. Returning an object of our own would slow every enqueue, and
frameworks would no longer know the method for an async one.
"""

import logging
import warnings
from collections.abc import Callable
from types import CodeType, CoroutineType
from typing import Any, TypeVar

from dispatcher.logs import log_event

Method = TypeVar("Method", bound=Callable[..., Any])

_HOOK = "_warn_unawaited_coroutine"

_mends: dict[CodeType, str] = {}


def must_be_awaited(instead: str) -> Callable[[Method], Method]:
    """`instead` is what blocking code should call. The method stays as it is."""

    def note(method: Method) -> Method:
        _mends[method.__code__] = instead
        return method

    return note


def _reporting(warn: Callable[[Any], None]) -> Callable[[Any], None]:
    def report(coroutine: "CoroutineType[Any, Any, Any]") -> None:
        if instead := _mends.get(coroutine.cr_code):
            given = coroutine.cr_frame.f_locals if coroutine.cr_frame else {}
            log_event(
                logging.ERROR,
                "never_awaited",
                task=given.get("task") or getattr(given.get("self"), "name", None),
                error=f"{coroutine.__name__}() was never awaited, so it stored nothing. "
                f"Await it, or in code without an event loop call {instead}.",
            )
        warn(coroutine)

    return report


if hasattr(warnings, _HOOK):
    setattr(warnings, _HOOK, _reporting(getattr(warnings, _HOOK)))
