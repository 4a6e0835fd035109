"""A task's contract: the JSON Schema of its arguments, for callers that lack its handler.

A caller must never refuse what the worker would take, and pydantic takes more than its schemas say.
Two things close the gap. The writer marks each part where code or configuration that the schema
cannot show reads the input, and the reader leaves those parts to the worker. And the reader is
pydantic's own core, so "800" is an integer and 0 is a datetime there just as in the worker.
"""

import contextlib
import enum
import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import (
    CoreSchema,
    PydanticOmit,
    SchemaError,
    SchemaValidator,
    ValidationError,
    core_schema,
)

from dispatcher.errors import InvalidArguments
from dispatcher.model.names import nearest
from dispatcher.model.options import EnqueueOptions

LEFT_TO_WORKER = "x-checked-by-worker"

_DESCRIBED_TYPES = {
    *("any", "none", "bool", "int", "float", "decimal", "str", "bytes", "uuid", "literal", "enum"),
    *("date", "time", "datetime", "timedelta", "list", "tuple", "set", "frozenset", "dict"),
    *("default", "nullable", "union", "tagged-union", "lax-or-strict", "json-or-python"),
    *("model", "model-fields", "model-field", "typed-dict", "typed-dict-field", "dataclass"),
    *("dataclass-args", "dataclass-field", "definitions", "definition-ref", "function-after"),
}
# Set on a core schema or in its config, each lets in more than the JSON Schema shows.
_WIDENING_OPTIONS = {
    *("strip_whitespace", "str_strip_whitespace", "coerce_numbers_to_str", "regex_engine"),
    *("validate_by_name", "custom_init", "on_error", "val_temporal_unit"),
    *("ser_json_timedelta", "ser_json_temporal"),
}
_PROSE = {"title", "description", "examples", "deprecated"}
_BOUNDS = {"minimum": "ge", "maximum": "le", "exclusiveMinimum": "gt", "exclusiveMaximum": "lt"}
_FORMATS: dict[str, Callable[[], CoreSchema]] = {
    "date-time": core_schema.datetime_schema,
    "date": core_schema.date_schema,
    "time": core_schema.time_schema,
    "duration": core_schema.timedelta_schema,
    "uuid": core_schema.uuid_schema,
    "decimal": lambda: core_schema.decimal_schema(allow_inf_nan=True),
}
_ENQUEUE_OPTIONS = EnqueueOptions.__annotations__
_OWN_DEFINITIONS = "#/$defs/"


class ContractWriter(GenerateJsonSchema):
    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        try:
            written = super().generate_inner(schema)
        except PydanticOmit:  # hidden from the schema, or without one
            return {LEFT_TO_WORKER: True}
        if _is_described(schema):
            return written
        if "ref" in schema and "$ref" in written:
            self.resolve_ref_schema(written)[LEFT_TO_WORKER] = True
            return written
        return {**written, LEFT_TO_WORKER: True}

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchemaValue:
        return {LEFT_TO_WORKER: True}

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonSchemaValue:
        return {**super().decimal_schema(schema), "format": "decimal"}


def _is_described(schema: Mapping[str, Any]) -> bool:
    options, metadata = {**schema.get("config", {}), **schema}, schema.get("metadata", {})
    return (
        schema["type"] in _DESCRIBED_TYPES
        and not any(options.get(name) for name in _WIDENING_OPTIONS)
        and not _has_several_spellings(schema)
        and isinstance(schema.get("pattern", ""), str)  # a compiled one has flags
        # A schema that was edited by hand may promise anything.
        and not metadata.get("pydantic_js_annotation_functions")
        and not metadata.get("pydantic_js_extra")
        and not getattr(schema.get("cls"), "model_config", {}).get("json_schema_extra")
        # Constraints that follow a validator apply to its output.
        and not (
            schema["type"] == "function-after"
            and metadata.get("pydantic_js_updates", {}).keys() - _PROSE
        )
    )


def _has_several_spellings(schema: Mapping[str, Any]) -> bool:
    match schema["type"]:
        case "enum":
            own = (base for base in schema["cls"].__mro__ if base is not enum.Enum)
            return any("_missing_" in vars(base) for base in own)
        case "model-fields" | "typed-dict":
            fields = schema["fields"].values()
        case "dataclass-args":
            fields = schema["fields"]
        case _:
            return False
    return not all(isinstance(field.get("validation_alias", ""), str) for field in fields)


class Contract:
    """Whatever it does not understand, it accepts. It follows no reference out of the schema."""

    def __init__(self, schema: Mapping[str, Any]) -> None:
        self._definitions = schema.get("$defs", {})
        self._parameters = list(schema.get("properties", ()))
        parts: list[Any] = [
            {**self._read(part), "ref": name} for name, part in self._definitions.items()
        ]
        self._validator = SchemaValidator(core_schema.definitions_schema(self._read(schema), parts))

    def check(self, task: str, payload: bytes) -> None:
        try:
            self._validator.validate_json(payload)
        except ValidationError as error:
            raise refuse_arguments(task, error, self._parameters) from None

    def _read(self, part: Any) -> CoreSchema:
        if not isinstance(part, dict) or LEFT_TO_WORKER in part:
            return core_schema.any_schema()
        if part.get("format") in _FORMATS:
            return _FORMATS[part["format"]]()
        name = part.get("$ref", "").removeprefix(_OWN_DEFINITIONS)
        if name in self._definitions:
            return core_schema.definition_reference_schema(name)
        if choices := part.get("anyOf") or part.get("oneOf"):
            return self._read_union(choices)
        if values := [part["const"]] if "const" in part else part.get("enum"):
            return _read_choice(values)
        bounds: dict[str, Any] = {_BOUNDS[name]: part[name] for name in part.keys() & _BOUNDS}
        match part.get("type"):
            case "null":
                return core_schema.none_schema()
            case "boolean":
                return core_schema.bool_schema()
            case "integer":
                whole = {name: bound for name, bound in bounds.items() if isinstance(bound, int)}
                return core_schema.int_schema(**whole)  # type: ignore[arg-type]
            case "number":
                return core_schema.float_schema(**bounds)
            case "string":
                return _read_text(part)
            case "array":
                return self._read_array(part)
            case "object":
                return self._read_object(part)
        return core_schema.any_schema()

    def _read_union(self, choices: Collection[Any]) -> CoreSchema:
        others = [choice for choice in choices if choice != {"type": "null"}]
        if 0 < len(others) < len(choices):
            return core_schema.nullable_schema(self._read_union(others))
        if len(choices) == 1:
            return self._read(*choices)
        # As in the worker's own errors, a field's name goes on with the choice that refused it.
        labelled = [(self._read(choice), _label(choice)) for choice in choices]
        return core_schema.union_schema([*labelled], mode="left_to_right")

    def _read_array(self, part: dict[str, Any]) -> CoreSchema:
        least, most = part.get("minItems"), part.get("maxItems")
        if positions := part.get("prefixItems"):
            if least == most == len(positions):
                return core_schema.tuple_schema([*map(self._read, positions)])
            return core_schema.list_schema()
        return core_schema.list_schema(
            self._read(part.get("items")),
            min_length=least,
            # A set is counted after its repeats are dropped.
            max_length=None if part.get("uniqueItems") else most,
            fail_fast=True,
        )

    def _read_object(self, part: dict[str, Any]) -> CoreSchema:
        others, required = part.get("additionalProperties"), part.get("required", ())
        if "properties" not in part:
            return core_schema.dict_schema(values_schema=self._read(others))
        fields = {
            name: core_schema.typed_dict_field(self._read(field), required=name in required)
            for name, field in part["properties"].items()
        }
        return core_schema.typed_dict_schema(
            fields, extra_behavior="forbid" if others is False else "ignore"
        )


def digest_of(schema: bytes) -> str:
    return hashlib.blake2b(schema, digest_size=4).hexdigest()


def refuse_arguments(
    task: str, error: ValidationError, parameters: Iterable[str]
) -> InvalidArguments:
    problems = {}
    for problem in error.errors(include_input=False, include_url=False):
        field = ".".join(map(str, problem["loc"])) or "args"
        problems[field] = problem["msg"]
        if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
            option = f" For the option, write task.options({field}=…)."
            hint = option if field in _ENQUEUE_OPTIONS else nearest(field, parameters)
            problems[field] = f"no such parameter.{hint}"
    return InvalidArguments(task, problems)


def _label(choice: Mapping[str, Any]) -> str:
    return str(choice.get("$ref", choice.get("type", "value"))).removeprefix(_OWN_DEFINITIONS)


def _read_choice(values: list[Any]) -> CoreSchema:
    kinds, literal = set(map(type, values)), core_schema.literal_schema
    if kinds == {int}:
        return core_schema.chain_schema([core_schema.int_schema(), literal(values)])
    return literal(values) if kinds == {str} else core_schema.any_schema()


def _read_text(part: dict[str, Any]) -> CoreSchema:
    if "format" in part:  # such as bytes, whose lengths are not those of their text
        return core_schema.str_schema()
    text = core_schema.str_schema(
        min_length=part.get("minLength"), max_length=part.get("maxLength")
    )
    if "pattern" in part:
        with contextlib.suppress(SchemaError):  # only Python's engine reads it
            SchemaValidator(core_schema.str_schema(pattern=part["pattern"]))
            text["pattern"] = part["pattern"]
    return text
