"""Which of pydantic-ai's errors are worth another try, and how a provider's is stored."""

import contextlib
from typing import Any

from pydantic_ai import exceptions
from pydantic_ai.durable_exec import is_non_retryable
from pydantic_core import to_json

from dispatcher.errors import Fail, Retry
from dispatcher.model.payloads import load_value
from dispatcher.steps import failures

WILL_NOT_MEND = (
    exceptions.ModelRequestRejectedError,
    exceptions.ModelQuotaExceededError,
    exceptions.UsageLimitExceeded,
    exceptions.UserError,
)
_FOR_THE_AGENT = (
    exceptions.ModelRetry,
    exceptions.ToolFailed,
    exceptions.SkipModelRequest,
    exceptions.RetryModelRequest,
)


class ErrorPolicy(failures.ErrorPolicy):
    """A stored provider's error keeps its class, on which fallbacks and handlers decide."""

    def judged_as(self, error: Exception) -> Exception:
        if isinstance(error, WILL_NOT_MEND + _FOR_THE_AGENT):
            return Fail()
        if isinstance(error, exceptions.ModelAPIError):
            return error if error.retry_after is None else Retry(after=error.retry_after)
        return Fail() if is_non_retryable(error) else error

    def dump(self, error: Exception, limit: int) -> bytes:
        if isinstance(error, exceptions.ModelAPIError | exceptions.FallbackExceptionGroup):
            stored = to_json({"provider": _to_form(error)}, bytes_mode="base64", fallback=str)
            if len(stored) <= limit:
                return stored
        return super().dump(error, limit)

    def load(self, stored: bytes, step: str, text: str) -> Exception:
        if stored.startswith(b'{"provider":'):
            return _from_form(load_value(stored)["provider"])
        return super().load(stored, step, text)


def _to_form(error: Exception) -> dict[str, Any]:
    if isinstance(error, exceptions.FallbackExceptionGroup):
        return {"message": error.message, "errors": [_to_form(each) for each in error.exceptions]}
    if not isinstance(error, exceptions.ModelAPIError):
        error = exceptions.ModelAPIError("unknown", f"{type(error).__name__}: {error}")
    names = (kind.__name__ for kind in type(error).__mro__)
    state = {name: x for name, x in vars(error).items() if not name.startswith("_")}
    return {"class": next(name for name in names if _class_named(name)), "state": state | _NOT_KEPT}


_NOT_KEPT = {"headers": None}  # They can hold cookies.


def _from_form(form: dict[str, Any]) -> Exception:
    if "errors" in form:
        members = [_from_form(each) for each in form["errors"]]
        return exceptions.FallbackExceptionGroup(form["message"], members)
    state = form["state"]
    kind: Any = _class_named(form["class"]) or exceptions.ModelAPIError
    if "status_code" in state and not issubclass(kind, exceptions.ModelHTTPError):
        with contextlib.suppress(TypeError):  # Not every category can come with a status.
            kind = type(exceptions.ModelHTTPError.for_category(kind, status_code=0, model_name=""))
    error: Exception = kind.__new__(kind, state["message"])
    vars(error).update(state)
    return error


def _class_named(name: str) -> Any:
    kind = getattr(exceptions, name, None) if name in exceptions.__all__ else None
    return kind if isinstance(kind, type) and issubclass(kind, exceptions.ModelAPIError) else None
