"""The arguments and options that many commands share."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from dispatcher.model.payloads import load_value


class Level(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


APP_HELP = "The app, as module:attribute. The working folder is searched first."

App = Annotated[str, typer.Argument(metavar="APP", help=APP_HELP)]
OptionalApp = Annotated[str | None, typer.Argument(metavar="[APP]", help=APP_HELP)]
Url = Annotated[str | None, typer.Option("--url", help="Redis's URL, in place of DISPATCHER_URL.")]
Namespace = Annotated[
    str | None, typer.Option("--namespace", help="In place of DISPATCHER_NAMESPACE.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
LogLevel = Annotated[
    Level, typer.Option("--log-level", envvar="DISPATCHER_LOG_LEVEL", case_sensitive=False)
]


def read_json_object(text: str, what: str) -> dict[str, Any]:
    example = """as in '{"path": "a.png"}'"""
    try:
        value = load_value(text.encode(errors="surrogateescape"))
    except ValueError as error:
        raise ValueError(f"{what} must be a JSON object, {example}: {error}.") from None
    if not isinstance(value, dict):
        raise ValueError(f"{what} must be a JSON object, {example}.")
    return value
