"""Users' values as JSON: stored whole, or refused."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, from_json, to_json

from dispatcher.errors import InvalidArguments, TooLarge
from dispatcher.model.names import shown

MAX_DEPTH = 200  # the parser's own limit
_NOT_A_JSON_NUMBER = "JSON has no NaN, infinity or numbers of that size"


def dump_value(value: object, *, bytes_mode: Literal["utf8", "base64"] = "utf8") -> bytes:
    """Raises `ValueError` for what JSON cannot hold."""
    try:
        payload = to_json(value, inf_nan_mode="constants", by_alias=True, bytes_mode=bytes_mode)
        return check_json(payload, value)
    except PydanticSerializationError as error:
        raise ValueError(str(error)) from None


def check_json(payload: bytes, source: object = None) -> bytes:
    """Refuse a payload that could not be read back, or that hides a NaN of its `source`."""
    # A pydantic model writes NaN as null, whatever its container's settings.
    if source is not None and b"null" in payload and _holds_nan(source):
        raise ValueError(_NOT_A_JSON_NUMBER)
    if b"NaN" in payload or b"Infinity" in payload or len(payload) > 2 * MAX_DEPTH:
        try:
            from_json(payload, allow_inf_nan=False)
        except ValueError as error:
            if "recursion" in str(error):
                raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep") from None
            raise ValueError(_NOT_A_JSON_NUMBER) from None
    return payload


def _holds_nan(value: object) -> bool:
    if isinstance(value, float):
        return not math.isfinite(value)
    if isinstance(value, BaseModel):
        value = vars(value)
    if isinstance(value, dict):
        return any(map(_holds_nan, value.values()))
    return isinstance(value, list | tuple | set | frozenset) and any(map(_holds_nan, value))


def load_value(payload: bytes) -> Any:
    # orjson would round integers beyond 64 bits.
    return from_json(payload)


def dump_arguments(task: str, arguments: Mapping[str, Any]) -> bytes:
    """Arguments for a task whose handler is not at hand."""
    check_argument_names(task, arguments)
    try:
        return dump_value(dict(arguments), bytes_mode="base64")
    except ValueError as whole:
        problems = {}
        for name, value in arguments.items():
            try:
                dump_value({name: value}, bytes_mode="base64")
            except ValueError as error:
                problems[name] = f"cannot be stored: {error}"
        raise InvalidArguments(task, problems or {"args": str(whole)}) from None


def check_argument_names(task: str, arguments: object) -> None:
    if not isinstance(arguments, Mapping) or not all(isinstance(name, str) for name in arguments):
        problem = f"must map parameter names to values, but got {shown(arguments)}"
        raise InvalidArguments(task, {"args": problem})


def check_size(payload: bytes, limit: int, what: str, setting: str = "max_payload_bytes") -> bytes:
    if len(payload) > limit:
        raise TooLarge(
            f"{what} would take {len(payload):,} bytes, and the limit is {limit:,}. Keep large "
            f"data elsewhere and pass a reference to it, or raise DISPATCHER_{setting.upper()}."
        )
    return payload


def storable_text(text: str, limit: int) -> str:
    """Text that UTF-8 can hold, with its middle left out if it is longer than `limit`."""
    if len(text) > limit:
        text = f"{text[: limit // 2]}\n… {len(text) - limit:,} characters …\n{text[-limit // 2 :]}"
    return text.encode(errors="backslashreplace").decode()
