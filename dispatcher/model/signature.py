"""A handler's parameters and return type, as validators."""

import functools
import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, NotRequired

from pydantic import PydanticUserError, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import to_json

from dispatcher.errors import InvalidArguments
from dispatcher.model import roundtrip, shapes
from dispatcher.model.codec import CHANGED, Codec
from dispatcher.model.contract import ContractWriter, digest_of, refuse_arguments
from dispatcher.model.header import Header
from dispatcher.model.payloads import check_argument_names, load_value
from dispatcher.model.results import Results, resolve_hint
from dispatcher.model.rows import advice_on_hint, naming_rows

_Parameter = inspect.Parameter


class Signature:
    """Annotations are read on first use, when the names that they refer to exist."""

    def __init__(self, task: str, handler: Callable[..., Any]) -> None:
        self._task = task
        self._handler = handler
        self._signature = _signature_of(handler)
        parameters = list(self._signature.parameters.values())
        if not parameters or parameters[0].kind > _Parameter.POSITIONAL_OR_KEYWORD:
            raise ValueError(f"Task {task!r}: its handler must take `ctx` as its first parameter.")
        for parameter in parameters[1:]:
            if parameter.kind in (_Parameter.VAR_POSITIONAL, _Parameter.POSITIONAL_ONLY):
                raise ValueError(
                    f"Task {task!r}: arguments are stored by name, so {parameter.name!r} cannot be "
                    "positional-only or *args. Give it a name, or take a list."
                )
        self._others = parameters.pop() if parameters[-1].kind is _Parameter.VAR_KEYWORD else None
        given = handler.keywords if isinstance(handler, functools.partial) else {}
        self.parameters = {p.name: p for p in parameters[1:] if p.name not in given}
        self._positional = [
            name for name, p in self.parameters.items() if p.kind is p.POSITIONAL_OR_KEYWORD
        ]

    def check(self) -> None:
        """Raise now for annotations that cannot be used."""
        _ = self._arguments, self.results

    def takes(self, name: str) -> bool:
        return name in self.parameters or self._others is not None

    def only_taken(self, payload: bytes) -> bytes:
        """Arguments that were meant for another task, less those that this one does not take."""
        given = load_value(payload)
        taken = {name: value for name, value in given.items() if self.takes(name)}
        return payload if len(taken) == len(given) else to_json(taken)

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

    def dump(self, arguments: Mapping[str, Any]) -> tuple[bytes, dict[str, Any], dict[str, Any]]:
        """Validate arguments. Returns their JSON, the values that the handler will get, and the
        header's fields for what the JSON leaves out."""
        if type(arguments) is not dict:
            check_argument_names(self._task, arguments)
            arguments = dict(arguments)
        try:
            values = self._arguments.validator.validate_python(
                arguments, by_name=self._arguments.by_name
            )
        except ValidationError as error:
            refusal = refuse_arguments(self._task, error, self.parameters)
            raise naming_rows(refusal, arguments) from None
        if (written := self._arguments.write_faithfully(values, self._excuse)) is None:
            problems = self._arguments.explain(values, self._excuse)
            raise naming_rows(InvalidArguments(self._task, problems or {"args": CHANGED}), values)
        return written[0], values, shapes.fields_for(self._task, values, written[1])

    def stabilise(self, payload: bytes) -> bytes:
        """The same text in every process, so that a deploy sees no edit of a schedule."""
        values = self.load(payload)
        shape = self._arguments.serializer.to_python(values, round_trip=True, warnings=False)
        return to_json(roundtrip.with_sets_sorted(load_value(payload), shape))

    def load(self, payload: bytes) -> dict[str, Any]:
        try:
            return self._arguments.read(payload)
        except ValidationError as error:
            raise refuse_arguments(self._task, error, self.parameters) from None

    def load_run(self, payload: bytes, header: Header) -> dict[str, Any]:
        """A run's arguments, as its handler is to get them."""
        codec = self._arguments
        try:
            values: dict[str, Any] = codec.validator.validate_json(payload, by_name=codec.by_name)
        except ValidationError as error:
            raise refuse_arguments(self._task, error, self.parameters) from None
        if header.signature not in self._own_digests:
            self._refuse_dropped_fields(payload, values, header)
        return shapes.restore(values, header.shapes) if header.shapes else values

    def json_schema(self) -> dict[str, Any]:
        try:
            return self._arguments.adapter.json_schema(schema_generator=ContractWriter)
        except PydanticUserError:  # a type with no JSON Schema: only workers can check it
            return {"type": "object"}

    def _refuse_dropped_fields(
        self, payload: bytes, values: dict[str, Any], header: Header
    ) -> None:
        """A model ignores fields that it does not know, which another version may have set."""
        given = shapes.without_unset(load_value(payload), header.shapes)
        if dropped := roundtrip.missing_keys(given, load_value(self._arguments.write(values))):
            problem = "this version of the task has no such field"
            raise InvalidArguments(self._task, dict.fromkeys(dropped, problem))

    @cached_property
    def _own_digests(self) -> tuple[None, str]:
        return None, self.digest

    @cached_property
    def contract(self) -> bytes:
        return to_json(self.json_schema(), fallback=str, inf_nan_mode="null")

    @cached_property
    def digest(self) -> str:
        """Tells this version of the task's parameters from others."""
        return digest_of(self.contract)

    @cached_property
    def _hints(self) -> dict[str, Any]:
        return {name: self._resolve(name, p.annotation) for name, p in self.parameters.items()}

    @cached_property
    def _arguments(self) -> Codec:
        fields: dict[str, Any] = {}
        for name, hint in self._hints.items():
            default = self.parameters[name].default
            if isinstance(default, FieldInfo):
                fields[name] = Annotated[hint, default]
            else:
                fields[name] = hint if default is _Parameter.empty else NotRequired[hint]
        try:
            return self._codec_for(fields)
        except ValueError:
            for name, hint in self._hints.items():
                if advice := advice_on_hint(hint):
                    raise ValueError(f"Task {self._task!r}: {name!r} takes {advice}.") from None
            raise

    def _codec_for(self, fields: dict[str, Any]) -> Codec:
        if self._others is None:
            return Codec(self._owner, fields, "forbid")
        hint = self._resolve(self._others.name, self._others.annotation)
        if typing.get_origin(hint) is typing.Unpack:
            hint = Any
        return Codec(self._owner, fields, "allow", **({} if hint is Any else {"extra_items": hint}))

    @cached_property
    def _excuse(self) -> roundtrip.Excuse:
        takes_any = any(map(_mentions_sequence, self._hints.values()))
        return roundtrip.any_sequence if takes_any else roundtrip.no_excuse

    @cached_property
    def results(self) -> Results:
        return Results(self._owner, self._resolve("return", self._signature.return_annotation))

    @property
    def _owner(self) -> str:
        return f"Task {self._task!r}: a type in its signature"

    def _resolve(self, name: str, annotation: object) -> Any:
        if annotation is _Parameter.empty:
            return Any
        function = inspect.unwrap(getattr(self._handler, "func", self._handler))
        if not hasattr(function, "__globals__"):
            function = type(function).__call__
        try:
            return resolve_hint(annotation, getattr(function, "__globals__", {}))
        except NameError as error:
            raise ValueError(
                f"Task {self._task!r}: cannot read the type of {name!r} ({error}). "
                "Import or define it at the top level of the handler's module."
            ) from None


def _mentions_sequence(hint: object) -> bool:
    if (typing.get_origin(hint) or hint) is Sequence:
        return True
    return any(map(_mentions_sequence, typing.get_args(hint)))


def _signature_of(handler: Callable[..., Any]) -> inspect.Signature:
    """A wrapper passes its parameters on, unless it names them all: then it may supply others."""
    wrapper = inspect.unwrap(handler, stop=_has_own_parameters)
    if _has_own_parameters(wrapper):
        return inspect.signature(wrapper, follow_wrapped=False)
    return inspect.signature(handler)


def _has_own_parameters(function: Callable[..., Any]) -> bool:
    variadic = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
    return inspect.isfunction(function) and not function.__code__.co_flags & variadic
