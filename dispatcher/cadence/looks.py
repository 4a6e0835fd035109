"""One run of a watch: it is given its arguments, and its result is compared with the last."""

from collections.abc import Iterator
from math import isnan
from typing import Any

from pydantic_core import to_json

from dispatcher.cadence.header import CadenceHeader
from dispatcher.context.attempt import Attempt, Effect
from dispatcher.model.payloads import load_value, storable_text
from dispatcher.model.redaction import hide_in_text
from dispatcher.store.endings import Ending

MAX_RESULT_BYTES = 128 * 1024
"""The result travels in the header of every look and every run of its schedule."""

_CHANGES_NAMED = 5
_LONGEST_VALUE = 80
_LONGEST_TEXT = 1000


class Look(Effect):
    def contribute(self, attempt: Attempt, ending: Ending) -> None:
        if ending.outcome != "succeeded":
            return
        try:
            if change := _change(attempt, ending.report):
                ending.note("change", change)
        except Exception as error:  # a user's own validator can raise anything
            problem = storable_text(hide_in_text(str(error), attempt.secrets), _LONGEST_TEXT)
            ending.note("unusable", f"its result cannot be used: {problem}")


def begin_look(attempt: Attempt) -> None:
    if CadenceHeader.of(attempt.header).watching is not None:
        attempt.arguments = attempt.task.signature.only_taken(attempt.arguments)
        attempt.effect(Look)


def _change(attempt: Attempt, report: bytes) -> dict[str, str] | None:
    name, last = attempt.task.name, CadenceHeader.of(attempt.header).watched
    result = attempt.task.signature.results.as_json(report)
    if len(text := to_json(result)) > MAX_RESULT_BYTES:
        raise ValueError(
            f"it has {len(text):,} bytes, and a watch's may have {MAX_RESULT_BYTES:,}. "
            "Return ids, versions or a digest."
        )
    if last is None:
        return {"result": text.decode(), "reason": f"{name} has looked for the first time"}
    changes = list(_differences(load_value(last.encode()), result, attempt.secrets))
    unnamed = len(changes) - _CHANGES_NAMED
    more = f"; and {unnamed:,} more" if unnamed > 0 else ""
    reason = storable_text(
        f"{name} changed: {'; '.join(changes[:_CHANGES_NAMED])}{more}", _LONGEST_TEXT
    )
    return {"result": text.decode(), "reason": reason} if changes else None


def _differences(old: Any, new: Any, secrets: list[str], path: str = "") -> Iterator[str]:
    def show(value: Any) -> str:
        return _cut(hide_in_text(to_json(value).decode(), secrets))

    if _form(old) == _form(new):
        return
    where = f"{path}: " if path else ""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in new | old:
            inner = ".".join(filter(None, (path, _cut(hide_in_text(key, secrets)))))
            if key not in old:
                yield f"{inner} is new: {show(new[key])}"
            elif key not in new:
                yield f"{inner} is gone"
            else:
                yield from _differences(old[key], new[key], secrets, inner)
    elif isinstance(old, list) and isinstance(new, list):
        before, after = set(map(_form, old)), set(map(_form, new))
        yield from (f"{where}{show(item)} is new" for item in new if _form(item) not in before)
        yield from (f"{where}{show(item)} is gone" for item in old if _form(item) not in after)
        if before == after:
            yield f"{where}the order or number of the items"
    else:
        yield f"{where}{show(old)} -> {show(new)}"


def _form(value: Any) -> object:
    """Equal for values that are the same as JSON, where true is not 1 and keys have no order."""
    if isinstance(value, dict):
        return frozenset((key, _form(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_form, value))
    is_unlike_its_json = isinstance(value, bool) or (isinstance(value, float) and isnan(value))
    return to_json(value) if is_unlike_its_json else value


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 1] + "…"
