"""Judges whether a value came back from JSON as it went in."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, Secret, SecretBytes, SecretStr
from pydantic_core import to_json, to_jsonable_python

_SECRETS = (Secret, SecretBytes, SecretStr)
SECRET = "it holds a secret, which would be stored as asterisks. Pass a reference to it"

Excuse = Callable[[object, object], bool]
"""Whether a change from the first value to the second is one that the caller accepts."""


def is_unchanged(sent: Any, arrived: Any, excuse: Excuse) -> bool:
    if sent == arrived:
        return True
    if isinstance(sent, datetime) and isinstance(arrived, datetime):
        # In the hour that a clock change repeats, times in different zones never compare equal.
        return sent.astimezone(UTC) == arrived.astimezone(UTC)
    if type(sent) is type(arrived) or (_is_record(arrived) and excuse(sent, arrived)):
        if _is_record(arrived):
            return is_unchanged(
                {name: _fields(sent).get(name) for name in _fields(arrived)},
                _fields(arrived),
                excuse,
            )
        if isinstance(sent, dict) and sent.keys() == arrived.keys():
            return all(is_unchanged(sent[key], arrived[key], excuse) for key in sent)
        if isinstance(sent, list | tuple) and len(sent) == len(arrived):
            return all(is_unchanged(*pair, excuse) for pair in zip(sent, arrived, strict=True))
    return excuse(sent, arrived)


def no_excuse(sent: object, arrived: object) -> bool:
    return False


def any_sequence(sent: object, arrived: object) -> bool:
    """For a parameter that is declared to take any sequence."""
    return (
        isinstance(sent, tuple)
        and isinstance(arrived, list)
        and is_unchanged(list(sent), arrived, any_sequence)
    )


def as_declared(sent: object, arrived: object) -> bool:
    """For a result: it takes its declared type, which for `Any` is plain JSON."""
    if _is_record(arrived):
        return isinstance(sent, type(arrived))
    return why_unstorable(sent) is None and to_jsonable_python(sent, fallback=repr) == arrived


def why_unstorable(value: object) -> str | None:
    """Names a part of the value that JSON would garble, or that pydantic would mask."""
    for leaf in leaves(value):
        if isinstance(leaf, _SECRETS):
            return SECRET
        if isinstance(leaf, bytes):
            return "it holds bytes where the annotation does not say bytes"
    return "JSON has no NaN or infinity" if holds_nan(value) else None


def holds_nan(value: object) -> bool:
    return any(isinstance(leaf, float) and not math.isfinite(leaf) for leaf in leaves(value))


def holds_masked_secret(value: object, payload: bytes) -> bool:
    """`payload` is its JSON. A model's own serializer may have put the secret in it."""
    return b"**********" in payload and any(isinstance(x, _SECRETS) for x in leaves(value))


def missing_keys(given: Any, kept: Any, path: str = "") -> list[str]:
    """The keys of objects in one JSON value that the other lacks."""
    if isinstance(given, list) and isinstance(kept, list) and len(given) == len(kept):
        return [key for pair in zip(given, kept, strict=True) for key in missing_keys(*pair, path)]
    if not (isinstance(given, dict) and isinstance(kept, dict)):
        return []
    missing = [f"{path}{name}" for name in given.keys() - kept.keys()]
    for name in given.keys() & kept.keys():
        missing += missing_keys(given[name], kept[name], f"{path}{name}.")
    return missing


def with_sets_sorted(plain: Any, shape: object) -> Any:
    """`plain` is the JSON of `shape`, in which sets have become lists in no fixed order."""
    if isinstance(plain, list) and isinstance(shape, set | frozenset):
        return sorted(plain, key=to_json)
    if isinstance(plain, list) and isinstance(shape, list | tuple) and len(plain) == len(shape):
        return list(map(with_sets_sorted, plain, shape))
    if isinstance(plain, dict) and isinstance(shape, dict) and len(plain) == len(shape):
        return dict(zip(plain, map(with_sets_sorted, plain.values(), shape.values()), strict=True))
    return plain


def leaves(value: object) -> Iterator[object]:
    if _is_record(value):
        value = _fields(value)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def _is_record(value: object) -> bool:
    return isinstance(value, BaseModel) or dataclasses.is_dataclass(type(value))


def _fields(record: Any) -> dict[str, Any]:
    if isinstance(record, BaseModel):
        return dict(iter(record))
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
