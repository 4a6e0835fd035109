"""What JSON drops from arguments although they would still compare equal: which fields of a model
were left unset, and a datetime's zone. It travels beside them, in the header's `shapes`.

A shape is a path, and either a list of unset fields or the name of a zone. A step of a path is the
name of a field or key, or else a position.
"""

import contextlib
import dataclasses
import logging
from collections.abc import Iterable, Mapping
from datetime import datetime, time, timezone
from functools import cache
from typing import Any, TypeAlias
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import orjson
from pydantic import BaseModel
from pydantic_core import TzInfo

from dispatcher.logs import log_event

Path: TypeAlias = tuple[str | int, ...]

MAX_BYTES = 64 * 1024
_PLAIN = frozenset({str, int, float, bool, bytes, type(None)})
_UNKNOWN: Any = object()
_MOST_WARNINGS = 1000
_warned: set[tuple[str, str]] = set()


def fields_for(task: str, sent: Mapping[str, Any], arrived: Any = _UNKNOWN) -> dict[str, Any]:
    """The header's fields. `arrived` is what the JSON reads back as, where that is known."""
    if _PLAIN.issuperset(map(type, sent.values())):
        return {}
    finder = _Finder(task)
    finder.visit_parts((), dict(sent), arrived)
    if not finder.found:
        return {}
    if len(text := orjson.dumps(finder.found)) > MAX_BYTES:
        finder.warn(finder.found[-1][0][:1], "it has too many zones and unset fields to keep them")
        return {}
    return {"shapes": text.decode()}


def restore(arguments: dict[str, Any], shapes: str) -> dict[str, Any]:
    for path, shape in orjson.loads(shapes):
        arguments = _restored(arguments, path, shape)
    return arguments


def without_unset(plain: Any, shapes: str | None) -> Any:
    """Arguments as plain JSON, less the fields that had only their defaults."""
    for path, shape in orjson.loads(shapes or "[]"):
        with contextlib.suppress(LookupError, TypeError, AttributeError):
            part = plain
            for step in path:
                part = (
                    list(part.values())[step]
                    if isinstance(part, dict) and isinstance(step, int)
                    else part[step]
                )
            for name in shape if isinstance(shape, list) else ():
                part.pop(name, None)
    return plain


class _Finder:
    def __init__(self, task: str) -> None:
        self.found: list[tuple[Path, str | list[str]]] = []
        self._task = task

    def visit_parts(self, path: Path, sent: Any, arrived: Any) -> None:
        arrivals = {} if arrived is _UNKNOWN else dict(_parts(arrived))
        for step, part in _parts(sent):
            if type(part) not in _PLAIN:
                self._visit((*path, step), part, arrivals.get(step, _UNKNOWN))

    def _visit(self, path: Path, sent: Any, arrived: Any) -> None:
        if arrived is not _UNKNOWN and type(arrived) is not type(sent):
            self.warn(path, f"a {type(sent).__name__} arrives as a {type(arrived).__name__}")
        if isinstance(sent, datetime | time):
            if isinstance(sent.tzinfo, ZoneInfo) and sent.tzinfo.key and isinstance(sent, datetime):
                self.found.append((path, sent.tzinfo.key))
            elif not isinstance(sent.tzinfo, timezone | TzInfo | None):
                self.warn(path, "its zone arrives as a fixed offset; use a zoneinfo.ZoneInfo")
        elif isinstance(sent, set | frozenset) or (isinstance(sent, dict) and _has_odd_keys(sent)):
            unplaced = _Finder(self._task)
            unplaced.visit_parts(path, list(sent), _UNKNOWN)
            if unplaced.found:
                self.warn(path, "the members of a set and keys lose their zones and unset fields")
        elif isinstance(sent, BaseModel) and (
            unset := _field_names(type(sent)) - sent.model_fields_set
        ):
            self.found.append((path, sorted(unset)))
        if not (isinstance(sent, list | tuple) and _PLAIN.issuperset(map(type, sent))):
            self.visit_parts(path, sent, arrived)

    def warn(self, path: Path, change: str) -> None:
        field = ".".join(step if isinstance(step, str) else "*" for step in path)
        if (self._task, field) not in _warned and len(_warned) < _MOST_WARNINGS:
            _warned.add((self._task, field))
            log_event(
                logging.WARNING, "argument_changes", task=self._task, field=field, change=change
            )


def _has_odd_keys(value: dict[Any, Any]) -> bool:
    return not _PLAIN.issuperset(map(type, value))


@cache
def _field_names(model: type[BaseModel]) -> frozenset[str]:
    return frozenset(model.model_fields)


def _parts(value: Any) -> Iterable[tuple[str | int, Any]]:
    if isinstance(value, dict):
        return ((k if type(k) is str else n, v) for n, (k, v) in enumerate(value.items()))
    if isinstance(value, list | tuple):
        return enumerate(value)
    if isinstance(value, BaseModel):
        return vars(value).items()
    if dataclasses.is_dataclass(type(value)):
        return ((each.name, getattr(value, each.name)) for each in dataclasses.fields(value))
    return ()


def _restored(value: Any, path: list[Any], shape: str | list[str]) -> Any:
    """A worker's version of the task may differ, so a shape that does not fit changes nothing."""
    if not path:
        if isinstance(value, BaseModel) and isinstance(shape, list):
            value.model_fields_set.difference_update(shape)
        elif isinstance(value, datetime) and isinstance(shape, str) and value.tzinfo:
            # One that a validator has moved to another offset stays there.
            with contextlib.suppress(ZoneInfoNotFoundError):
                zoned = value.astimezone(ZoneInfo(shape))
                is_as_read = (
                    isinstance(value.tzinfo, TzInfo) and value.utcoffset() == zoned.utcoffset()
                )
                return zoned if is_as_read else value
        return value
    step, *rest = path
    if isinstance(value, dict):
        key = list(value)[step] if isinstance(step, int) and step < len(value) else step
        if key in value:
            value[key] = _restored(value[key], rest, shape)
    elif isinstance(value, list | tuple) and isinstance(step, int) and step < len(value):
        part = _restored(value[step], rest, shape)
        if isinstance(value, list):
            value[step] = part
        elif part is not value[step]:
            return tuple.__new__(type(value), (*value[:step], part, *value[step + 1 :]))
    elif (part := dict(_parts(value)).get(step)) is not None:
        object.__setattr__(value, step, _restored(part, rest, shape))  # It may be frozen.
    return value
