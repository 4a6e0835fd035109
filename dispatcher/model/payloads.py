"""Users' values as JSON: stored whole, or refused."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic_core import PydanticSerializationError, from_json, to_json

from dispatcher.errors import InvalidArguments, TooLarge
from dispatcher.model.names import shown
from dispatcher.model.roundtrip import SECRET, holds_masked_secret, holds_nan
from dispatcher.model.rows import naming_rows

MAX_DEPTH = 200  # the parser's own limit
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"
_NOT_A_JSON_NUMBER = "JSON has no NaN, infinity or numbers of that size"


def dump_value(value: object, *, bytes_mode: Literal["utf8", "base64"] = "utf8") -> bytes:
    """Raises `ValueError` for what JSON cannot hold."""
    try:
        payload = to_json(value, inf_nan_mode="constants", by_alias=True, bytes_mode=bytes_mode)
    except PydanticSerializationError as error:
        raise ValueError(explain_serialization(error)) from None
    # A pydantic model writes NaN as null, whatever its container's settings.
    if b"null" in payload and holds_nan(value):
        raise ValueError(_NOT_A_JSON_NUMBER)
    if holds_masked_secret(value, payload):
        raise ValueError(SECRET)
    return check_json(payload)


def explain_serialization(error: ValueError) -> str:
    return _TOO_DEEP if "depth exceeded" in str(error) else str(error)


def check_json(payload: bytes) -> bytes:
    """Refuse a payload that could not be read back."""
    # On bytes, `find` is twice as fast as `in`.
    if len(payload) > 2 * MAX_DEPTH or payload.find(b"NaN") >= 0 or payload.find(b"Infinity") >= 0:
        try:
            from_json(payload, allow_inf_nan=False)
        except ValueError as error:
            if "recursion" in str(error):
                raise ValueError(_TOO_DEEP) from None
            raise ValueError(_NOT_A_JSON_NUMBER) from None
    return payload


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
        refusal = InvalidArguments(task, problems or {"args": str(whole)})
        raise naming_rows(refusal, arguments) from None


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
