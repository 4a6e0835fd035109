"""Lists the public names, parameters, flags and routes, one fact a line.

`python -m tests.release.public_api` adds new facts to `public_api.txt`, and never removes one.
"""

import dataclasses
import enum
import inspect
import typing
from pathlib import Path

import pydantic
import typer

import dispatcher
from dispatcher import telemetry, testing
from dispatcher.cli import build
from dispatcher.context.values import TaskStore
from dispatcher.settings import Settings
from dispatcher.web import create_app

PINNED = Path(__file__).with_name("public_api.txt")
_PLAIN = (type(None), bool, int, float, str, tuple)


def current():
    client, blocking = dispatcher.Client("memory://"), dispatcher.BlockingClient("memory://")
    members = {name: getattr(dispatcher, name) for name in dispatcher.__all__}
    members |= {"testing.Harness": testing.Harness, "telemetry.instrument": telemetry.instrument}
    members |= {
        f"app.{part}": type(getattr(client, part)) for part in ("runs", "schedules", "board")
    }
    members |= {f"blocking.{part}": type(getattr(blocking, part)) for part in ("runs", "schedules")}
    members["ctx.store"] = TaskStore
    facts = {fact for name, member in members.items() for fact in _member(name, member)}
    facts |= set(_command("dispatcher", typer.main.get_command(build())))
    facts |= set(_routes(create_app(client).openapi()))
    return facts | {f"DISPATCHER_{name.upper()}" for name in Settings.model_fields}


def _member(name, member):
    yield name
    if inspect.isclass(member):
        if member.__name__ == name.rpartition(".")[2] or "." in name:
            yield from _class(name, member)
    elif inspect.isfunction(member):
        if inspect.iscoroutinefunction(member):
            yield f"{name} is async"
        yield from _parameters(name, member)


def _class(name, cls):
    if issubclass(cls, BaseException):
        yield from (f"{name} is a {base.__name__}" for base in cls.__mro__[1:-3])
    if issubclass(cls, enum.Enum):
        yield from (f"{name}.{each.name} = {each.value}" for each in cls)
    elif issubclass(cls, pydantic.BaseModel):
        yield from (f"{name}.{field}" for field in cls.model_fields)
    elif dataclasses.is_dataclass(cls):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(cls))
    for attribute in dir(cls):
        owner = next((base for base in cls.__mro__ if attribute in vars(base)), object)
        # Users never construct the objects that the library hands them.
        is_public = not attribute.startswith("_") or (attribute == "__init__" and name in _BUILT)
        if is_public and owner.__module__.startswith("dispatcher") and attribute != "model_config":
            yield from _member(f"{name}.{attribute}", vars(owner)[attribute])


_BUILT = {
    *(
        "Dispatcher",
        "Client",
        "BlockingClient",
        "Retry",
        "testing.Harness",
        "BatchSpec",
        "JoinSpec",
    ),
    *("FilterConfig", "FilteredContextProvider", "RecentContextProvider", "Price", "ContextScope"),
}


def _parameters(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(parameters):
        if typing.get_origin(parameter.annotation) is typing.Unpack:
            options = typing.get_args(parameter.annotation)[0].__annotations__
            yield from (f"{name}({option}=)" for option in options)
            continue
        if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
            yield f"{name}({parameter.name}) is at {position}"
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            yield f"{name}({parameter.name}=)"
        if isinstance(parameter.default, _PLAIN):
            yield f"{name}({parameter.name}) defaults to {parameter.default!r}"


def _command(name, command):
    yield name
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    yield from (f"{name} takes argument {position}" for position in range(len(arguments)))
    for option in command.params:
        yield from (f"{name} {flag}" for flag in option.opts if flag.startswith("-"))
    for child, each in getattr(command, "commands", {}).items():
        yield from _command(f"{name} {child}", each)


def _routes(document):
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            yield f"{method.upper()} {path}"
            for parameter in operation.get("parameters", ()):
                yield f"{method.upper()} {path} takes {parameter['name']}"
    for name, schema in document["components"]["schemas"].items():
        yield from (f"HTTP {name}.{field}" for field in schema.get("properties", ()))


def pinned():
    return set(PINNED.read_text().splitlines())


if __name__ == "__main__":
    PINNED.touch()
    PINNED.write_text("".join(f"{fact}\n" for fact in sorted(pinned() | current())))
