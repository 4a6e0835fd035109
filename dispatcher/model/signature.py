"""A handler's parameters and return type, as validators."""

import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Annotated, Any, NamedTuple, NotRequired

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError, with_config
from pydantic.fields import FieldInfo
from pydantic_core import CoreConfig, SchemaSerializer, to_json
from typing_extensions import TypedDict

from dispatcher.errors import InvalidArguments
from dispatcher.model.contract import ContractWriter, refuse_arguments
from dispatcher.model.payloads import check_argument_names, check_json, load_value

_Parameter = inspect.Parameter
_NO_VALUE = b'{"value":null}'
_CONFIG = ConfigDict(ser_json_inf_nan="constants", ser_json_bytes="base64", val_json_bytes="base64")
_SERIALIZER_CONFIG = CoreConfig(ser_json_inf_nan="constants", ser_json_bytes="base64")


class _Codec(NamedTuple):
    adapter: TypeAdapter[dict[str, Any]]
    validator: Any
    serializer: SchemaSerializer


class Signature:
    """Annotations are read on first use, when the names that they refer to exist."""

    def __init__(self, task: str, handler: Callable[..., Any]) -> None:
        self._task = task
        self._handler = handler
        self._signature = inspect.signature(handler)
        parameters = list(self._signature.parameters.values())
        if not parameters or parameters[0].kind > _Parameter.POSITIONAL_OR_KEYWORD:
            raise ValueError(f"Task {task!r}: its handler must take `ctx` as its first parameter.")
        for parameter in parameters[1:]:
            if parameter.kind in (_Parameter.VAR_POSITIONAL, _Parameter.POSITIONAL_ONLY):
                raise ValueError(
                    f"Task {task!r}: arguments are stored by name, so {parameter.name!r} cannot be "
                    "positional-only or *args. Give it a name, or take a list."
                )
        self._takes_any = parameters[-1].kind is _Parameter.VAR_KEYWORD
        self.parameters = {p.name: p for p in parameters[1:] if p.kind is not p.VAR_KEYWORD}
        self._positional = [
            name for name, p in self.parameters.items() if p.kind is p.POSITIONAL_OR_KEYWORD
        ]

    def check(self) -> None:
        """Raise now for annotations that cannot be used."""
        _ = self._arguments, self._result

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        if not args:
            return kwargs
        if len(args) > len(self._positional):
            problem = f"takes {len(self._positional)} by position, but got {len(args)}"
            raise InvalidArguments(self._task, {"args": problem})
        bound = dict(zip(self._positional, args, strict=False))
        if twice := bound.keys() & kwargs.keys():
            raise InvalidArguments(self._task, dict.fromkeys(twice, "was given twice"))
        return bound | kwargs

    def dump(self, arguments: Mapping[str, Any]) -> tuple[bytes, dict[str, Any]]:
        """Validate arguments. Returns their JSON, and the values that the handler will get."""
        if type(arguments) is not dict:
            check_argument_names(self._task, arguments)
            arguments = dict(arguments)
        try:
            values = self._arguments.validator.validate_python(arguments)
        except ValidationError as error:
            raise refuse_arguments(self._task, error, self.parameters) from None
        try:
            payload = self._serialize(values)
            if self._arguments.validator.validate_json(payload) == values:
                return check_json(payload), values
        except ValueError:
            pass
        raise InvalidArguments(self._task, self._unstorable(values))

    def dump_stable(self, arguments: Mapping[str, Any]) -> tuple[bytes, dict[str, Any]]:
        """As `dump`, but the same text in every process, so that a deploy sees no edit."""
        payload, values = self.dump(arguments)
        shape = self._arguments.serializer.to_python(values, by_alias=True, warnings=False)
        return to_json(_with_sets_sorted(load_value(payload), shape)), values

    def load(self, payload: bytes) -> dict[str, Any]:
        try:
            values: dict[str, Any] = self._arguments.validator.validate_json(payload)
        except ValidationError as error:
            raise refuse_arguments(self._task, error, self.parameters) from None
        return values

    def dump_result(self, value: object) -> bytes:
        """Raises `ValueError` if the value does not fit the return type or cannot be stored."""
        if value is None and self._may_return_none:
            return _NO_VALUE
        try:
            checked = self._result.validator.validate_python({"value": value})
        except ValidationError as error:
            raise ValueError(
                f"it does not fit the return type: {error.errors()[0]['msg']}"
            ) from None
        return check_json(self._result.serializer.to_json(checked, by_alias=True), value)

    def load_result(self, payload: bytes) -> Any:
        return self._result.validator.validate_json(payload)["value"]

    def json_schema(self) -> dict[str, Any]:
        try:
            return self._arguments.adapter.json_schema(schema_generator=ContractWriter)
        except PydanticUserError:  # a type with no JSON Schema: only workers can check it
            return {"type": "object"}

    def _serialize(self, values: dict[str, Any]) -> bytes:
        serializer = self._arguments.serializer
        return serializer.to_json(values, by_alias=True, round_trip=True, warnings=False)

    def _unstorable(self, values: dict[str, Any]) -> dict[str, str]:
        changed = (
            "would not arrive unchanged through JSON. Annotate the parameter with its exact type, "
            "or pass plain JSON values"
        )
        problems = {}
        for name, value in values.items():
            try:
                load_value(check_json(self._serialize({name: value})))
            except ValueError as error:
                problems[name] = f"cannot be stored: {error}"
        if problems:
            return problems
        try:
            arrived = self.load(self._serialize(values))
        except InvalidArguments as refusal:
            return dict.fromkeys(refusal.problems, changed)
        return {name: changed for name, value in values.items() if arrived.get(name) != value}

    @cached_property
    def _arguments(self) -> _Codec:
        fields: dict[str, Any] = {}
        for name, parameter in self.parameters.items():
            hint = self._resolve(name, parameter.annotation)
            if isinstance(parameter.default, FieldInfo):
                fields[name] = Annotated[hint, parameter.default]
            else:
                fields[name] = hint if parameter.default is parameter.empty else NotRequired[hint]
        return self._codec(fields, extra="allow" if self._takes_any else "forbid")

    @cached_property
    def _result(self) -> _Codec:
        hint = self._resolve("return", self._signature.return_annotation)
        never = hint in (typing.NoReturn, typing.Never)
        return self._codec({"value": None if never else hint}, extra="ignore")

    @cached_property
    def _may_return_none(self) -> bool:
        return bool(self._result.validator.isinstance_python({"value": None}))

    def _codec(self, fields: dict[str, Any], extra: Any) -> _Codec:
        shape: Any = TypedDict("Arguments", fields)  # type: ignore[misc]
        try:
            adapter = TypeAdapter(with_config(_CONFIG | ConfigDict(extra=extra))(shape))
        except PydanticUserError as error:
            raise ValueError(
                f"Task {self._task!r}: a type in its signature cannot be stored as JSON. "
                f"Use plain types or pydantic models. ({error.message.split('. ')[0]})"
            ) from None
        # The adapter's own serializer would not heed the TypedDict's configuration.
        serializer = SchemaSerializer(adapter.core_schema, _SERIALIZER_CONFIG)
        return _Codec(adapter, adapter.validator, serializer)

    def _resolve(self, name: str, annotation: object) -> Any:
        if annotation is _Parameter.empty:
            return Any
        function = inspect.unwrap(getattr(self._handler, "func", self._handler))
        holder = SimpleNamespace(__annotations__={name: annotation})
        try:
            scope = getattr(function, "__globals__", {})
            return typing.get_type_hints(holder, scope, include_extras=True)[name]
        except NameError as error:
            raise ValueError(
                f"Task {self._task!r}: cannot read the type of {name!r} ({error}). "
                "Import or define it at the top level of the handler's module."
            ) from None


def _with_sets_sorted(plain: Any, shape: object) -> Any:
    """`plain` is the JSON of `shape`, in which sets have become lists in no fixed order."""
    if isinstance(plain, list) and isinstance(shape, set | frozenset):
        return sorted(plain, key=to_json)
    if isinstance(plain, list) and isinstance(shape, list | tuple) and len(plain) == len(shape):
        return list(map(_with_sets_sorted, plain, shape))
    if isinstance(plain, dict) and isinstance(shape, dict) and len(plain) == len(shape):
        return dict(zip(plain, map(_with_sets_sorted, plain.values(), shape.values()), strict=True))
    return plain
