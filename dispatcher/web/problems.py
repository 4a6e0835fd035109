"""Every failure gets one kind of answer: a status, a code, a sentence and the fields at fault."""

import contextlib
import http
import logging
import re
from collections.abc import Iterator, Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dispatcher import errors
from dispatcher.llm import ApprovalNotFound
from dispatcher.logs import logger
from dispatcher.model.payloads import storable_text
from dispatcher.model.schedule import ScheduleError

_LONGEST_TEXT = 2000
_MOST_FIELDS = 50
# How the library's messages about one option begin.
_NAMED_OPTION = re.compile(r"([a-z_]+): (.*)", re.DOTALL)
# The first that fits wins, so a class stands before its bases.
_KINDS: tuple[tuple[type[Exception], int, str], ...] = (
    (errors.RunNotFound, 404, "not_found"),
    (errors.ScheduleNotFound, 404, "not_found"),
    (ApprovalNotFound, 404, "not_found"),
    (errors.Conflict, 409, "conflict"),
    (errors.TooLarge, 413, "too_large"),
    (errors.RedisFull, 503, "redis_full"),
    (errors.RedisUnusable, 503, "redis_unusable"),
    (errors.RedisUnavailable, 503, "redis_unavailable"),
)


class Problem(BaseModel):
    error: str = Field(description="A code for programs, such as `not_found` or `invalid`.")
    message: str = Field(description="The cause and the mend, for people.")
    fields: dict[str, str] = Field({}, description="With 422: what is wrong, by field.")
    id: str | None = Field(None, description="With `outcome_unknown`: what to look up, if known.")


RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": description}
    for status, description in {
        401: "The token is missing or wrong.",
        403: "An act with the read token; or, with no token, a request from elsewhere.",
        404: "There is no such run, schedule or approval.",
        409: "The present state of the run or schedule rules this out.",
        413: "The body is past the size limit.",
        415: "The body is not sent as application/json.",
        422: "A field is wrong.",
        503: "Redis cannot be used for now.",
    }.items()
}


class Refusal(Exception):
    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        *,
        fields: Mapping[str, str] | None = None,
        id: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self._status = status
        self._headers = {"retry-after": "1"} if status == 503 else headers
        named = {_brief(name): _brief(text) for name, text in (fields or {}).items()}
        self._problem = Problem(error=code, message=_brief(message), fields=named, id=id)

    def response(self) -> Response:
        body = self._problem.model_dump_json(exclude_defaults=True)
        return Response(body, self._status, self._headers, "application/json")


def invalid(fields: Mapping[str, str]) -> Refusal:
    named = {
        name: text.removeprefix(f"{name}: ") for name, text in list(fields.items())[:_MOST_FIELDS]
    }
    message = "; ".join(f"{name}: {text}" for name, text in named.items())
    return Refusal(422, "invalid", message, fields=named)


@contextlib.contextmanager
def blaming(field: str) -> Iterator[None]:
    """For a call whose other arguments are known to be good."""
    try:
        yield
    except ValueError as error:
        if type(error) is not ValueError:  # a subclass says more by itself
            raise
        raise invalid({field: str(error)}) from None


def explain(error: Exception) -> Refusal | None:
    """None if the fault is ours."""
    match error:
        case Refusal():
            return error
        case errors.InvalidArguments(problems=problems):
            return invalid({_under_args(name): text for name, text in problems.items()})
        case ScheduleError(problems=problems):
            return invalid(problems)
        case errors.OutcomeUnknown():
            return Refusal(503, "outcome_unknown", str(error), id=error.id)
    for kind, status, code in _KINDS:
        if isinstance(error, kind):
            return Refusal(status, code, str(error))
    # Requests are validated elsewhere, so a ValidationError here is about a stored record.
    if isinstance(error, ValueError) and not isinstance(error, ValidationError):
        if named := _NAMED_OPTION.fullmatch(str(error)):
            return invalid({named[1]: named[2]})
        return Refusal(422, "invalid", str(error))
    return None


class Explainer:
    """Answers for whatever a route or an inner guard raises. Tracebacks go only to the log."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answering = False

        async def note_answer(message: Message) -> None:
            nonlocal answering
            answering = True
            await send(message)

        try:
            await self._app(scope, receive, note_answer)
        except Exception as error:
            if answering or scope["type"] != "http":
                raise
            if (refusal := explain(error)) is None:
                fields = {"event": "web_error", "method": scope["method"], "path": scope["path"]}
                logger.log(logging.ERROR, "web_error", exc_info=error, extra={"fields": fields})
                refusal = Refusal(500, "internal", "The server failed. Its log has the cause.")
            await refusal.response()(scope, receive, send)


def install_handlers(api: FastAPI) -> None:
    """FastAPI answers these two itself, in a shape of its own that repeats the whole input."""

    @api.exception_handler(RequestValidationError)
    async def name_fields(request: Request, error: RequestValidationError) -> Response:
        fields: dict[str, str] = {}
        for problem in error.errors():
            name = ".".join(map(str, problem["loc"][1:])) or "body"
            fields.setdefault(name, problem["msg"].removeprefix("Value error, "))
        return invalid(fields).response()

    @api.exception_handler(HTTPException)
    async def restate(request: Request, error: HTTPException) -> Response:
        code = http.HTTPStatus(error.status_code).name.lower()
        return Refusal(error.status_code, code, str(error.detail), headers=error.headers).response()


def _under_args(name: str) -> str:
    return name if name == "args" else f"args.{name}"


def _brief(text: str) -> str:
    return storable_text(text, _LONGEST_TEXT)
