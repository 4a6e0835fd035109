"""What becomes of a step's error: whether it is final, and its way to and from JSON."""

import contextlib
import pkgutil
from collections.abc import Iterator
from typing import Any

from dispatcher.model.payloads import dump_value, load_value
from dispatcher.steps.errors import StepFailed


class ErrorPolicy:
    """A feature that makes steps of its own can know more about their errors."""

    def judged_as(self, error: Exception) -> Exception:
        """The error that decides whether, and when, the step is tried again."""
        return error

    def dump(self, error: Exception, limit: int) -> bytes:
        """`null` unless `load` would give an error of the same class, text and attributes."""
        kind = type(error)
        for form in _forms(error):
            with contextlib.suppress(Exception):
                stored = dump_value({"class": f"{kind.__module__}:{kind.__qualname__}", **form})
                if len(stored) <= limit and _is_alike(_rebuild(load_value(stored)), error):
                    return stored
        return b"null"

    def load(self, stored: bytes, step: str, text: str) -> Exception:
        try:
            return _rebuild(load_value(stored))
        except Exception:  # It had no such form, or a deploy has changed its class.
            return StepFailed(step, text)


USUAL_POLICY = ErrorPolicy()


def _forms(error: Exception) -> Iterator[dict[str, Any]]:
    with contextlib.suppress(Exception):
        yield {"args": error.__reduce__()[1], "state": vars(error), "init": True}
    # Many classes take other arguments than the ones that they pass on.
    yield {"args": error.args, "state": vars(error), "init": False}


def _rebuild(form: dict[str, Any]) -> Exception:
    kind = pkgutil.resolve_name(form["class"])
    if not issubclass(kind, Exception):
        raise TypeError(kind)
    error: Exception = kind(*form["args"]) if form["init"] else kind.__new__(kind, *form["args"])
    vars(error).update(form["state"])
    return error


def _is_alike(rebuilt: Exception, error: Exception) -> bool:
    def traits(each: Exception) -> object:
        return type(each), str(each), each.args, vars(each)

    return traits(rebuilt) == traits(error)
