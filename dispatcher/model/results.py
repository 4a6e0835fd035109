"""What a function returns, to and from JSON, by its return type."""

import typing
from types import SimpleNamespace
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from dispatcher.model import roundtrip
from dispatcher.model.codec import CHANGED, Codec
from dispatcher.model.payloads import load_value

NO_VALUE = b'{"value":null}'


class Results:
    def __init__(self, owner: str, hint: Any) -> None:
        """`owner` is as `Codec` takes it."""
        never = hint in (typing.NoReturn, typing.Never)
        self._codec = Codec(owner, {"value": None if never else hint}, "ignore")
        self._may_be_none = bool(self._codec.validator.isinstance_python({"value": None}))
        # Every value of these types is stored as it is, and so needs no check.
        self._plain_type = hint if hint in (bool, int, str) else None

    def dump(self, value: Any) -> bytes:
        """Raises `ValueError` if the value does not fit the return type or cannot be stored."""
        if value is None and self._may_be_none:
            return NO_VALUE
        if type(value) is self._plain_type and _is_plain(value):
            return b'{"value":%b}' % to_json(value)
        codec = self._codec
        try:
            checked = codec.validator.validate_python({"value": value})
        except ValidationError as error:
            problem = error.errors()[0]["msg"]
            raise ValueError(f"it does not fit the return type: {problem}") from None
        if _is_plain(checked["value"]):
            return codec.serializer.to_json(checked)
        if (written := codec.write_faithfully(checked, roundtrip.as_declared)) is None:
            problem = codec.explain(checked, roundtrip.as_declared).get("value", CHANGED)
            raise ValueError(problem.removeprefix("cannot be stored: "))  # the callers say that
        return written[0]

    def load(self, payload: bytes) -> Any:
        return self._codec.read(payload)["value"]

    def as_json(self, payload: bytes) -> Any:
        """A stored result as JSON values, with each set that the return type declares sorted."""
        checked = self._codec.read(payload)
        shape = self._codec.serializer.to_python(checked, round_trip=True, warnings=False)
        return roundtrip.with_sets_sorted(load_value(payload)["value"], shape["value"])


def resolve_hint(annotation: object, names: dict[str, Any]) -> Any:
    """Raises `NameError` for a quoted name that is not among `names`."""
    holder = SimpleNamespace(__annotations__={"hint": annotation})
    return typing.get_type_hints(holder, names, include_extras=True)["hint"]


def _is_plain(value: Any) -> bool:
    return value.bit_length() < 64 if type(value) is int else type(value) in (bool, str)
