"""Named values of known types, to and from JSON."""

from typing import Any, NotRequired

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError, with_config
from pydantic_core import CoreConfig, SchemaSerializer
from typing_extensions import TypedDict

from dispatcher.model import roundtrip
from dispatcher.model.payloads import check_json, explain_serialization, load_value

_CONFIG = ConfigDict(ser_json_inf_nan="constants", ser_json_bytes="base64", val_json_bytes="base64")
# Values are mostly ids, which would only churn the parser's cache.
_CONFIG["cache_strings"] = "keys"
_SERIALIZER_CONFIG = CoreConfig(ser_json_inf_nan="constants", ser_json_bytes="base64")
_SCALARS = bool, int, str, NotRequired[bool], NotRequired[int], NotRequired[str]
_LONGEST_INTEGER = 4300  # in digits, that the parser reads
CHANGED = (
    "would not arrive unchanged through JSON. Annotate it with a concrete type, such as "
    "list[datetime] or a pydantic model, or use plain JSON values"
)


class Codec:
    def __init__(self, owner: str, fields: dict[str, Any], extra: Any, **others: Any) -> None:
        """`owner` names the types, as the subject of an error's sentence."""
        shape: Any = TypedDict("Arguments", fields, **others)  # type: ignore[misc]
        try:
            self.adapter = TypeAdapter(with_config(_CONFIG | ConfigDict(extra=extra))(shape))
        except PydanticUserError as error:
            raise ValueError(
                f"{owner} cannot be stored as JSON. "
                f"Use plain types or pydantic models. ({error.message.split('. ')[0]})"
            ) from None
        self.validator = self.adapter.validator
        # The adapter's own serializer would not heed the TypedDict's configuration.
        self.serializer = SchemaSerializer(self.adapter.core_schema, _SERIALIZER_CONFIG)
        # A field that is written under one alias and read under another survives only by name.
        self.by_name = _has_one_way_alias(self.adapter.core_schema) or None
        self._has_only_scalars = extra != "allow" and all(x in _SCALARS for x in fields.values())

    def write(self, values: dict[str, Any]) -> bytes:
        by_alias = not self.by_name
        return self.serializer.to_json(values, by_alias=by_alias, round_trip=True, warnings=False)

    def read(self, payload: bytes) -> dict[str, Any]:
        values: dict[str, Any] = self.validator.validate_json(payload, by_name=self.by_name)
        return values

    def write_faithfully(
        self, values: dict[str, Any], excuse: roundtrip.Excuse
    ) -> tuple[bytes, dict[str, Any]] | None:
        """JSON that reads back as `values`, if there is any, and what it reads back as."""
        try:
            payload = self.write(values)
            # Validation has made them exactly those types, which JSON keeps as they are.
            if self._has_only_scalars and len(payload) < _LONGEST_INTEGER:
                return payload, values
            arrived = self.read(check_json(payload))
            return (payload, arrived) if roundtrip.is_unchanged(values, arrived, excuse) else None
        except ValueError:
            return None

    def explain(self, values: dict[str, Any], excuse: roundtrip.Excuse) -> dict[str, str]:
        """What keeps `write_faithfully` from writing them, by name."""
        problems = {}
        for name, value in values.items():
            try:
                load_value(check_json(self.write({name: value})))
            except ValueError as error:
                problems[name] = f"cannot be stored: {explain_serialization(error)}"
        if problems:
            return problems
        try:
            arrived = self.read(self.write(values))
            names = [n for n in values if not roundtrip.is_unchanged(values[n], arrived[n], excuse)]
        except ValidationError as error:
            names = [str(problem["loc"][0]) for problem in error.errors()]
        return {name: roundtrip.why_unstorable(values.get(name)) or CHANGED for name in names}


def _has_one_way_alias(schema: object) -> bool:
    if isinstance(schema, list | tuple):
        return any(map(_has_one_way_alias, schema))
    if not isinstance(schema, dict):
        return False
    differ = schema.get("serialization_alias") != schema.get("validation_alias")
    return differ or _has_one_way_alias(list(schema.values()))
