"""Reads request bodies: no more than the limit, and as strict JSON with integers kept whole."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic_core import from_json
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dispatcher.web.problems import Refusal, invalid


class BodyLimit:
    """Takes in the whole body before any route runs. A chunked one does not declare its length."""

    def __init__(self, app: ASGIApp, limit: int) -> None:
        self._app = app
        self._limit = limit

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        declared = Headers(scope=scope).get("content-length", "")
        self._check(int(declared) if declared.isdecimal() else 0)
        body, more = bytearray(), True
        while more:
            message = await receive()
            if message["type"] == "http.disconnect":
                return None
            body += message.get("body", b"")
            self._check(len(body))
            more = message.get("more_body", False)
        unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]
        body.clear()

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, replay, send)

    def _check(self, size: int) -> None:
        if size > self._limit:
            message = (
                f"The body is past the limit of {self._limit:,} bytes. Keep large data elsewhere "
                "and pass a reference to it, or raise DISPATCHER_MAX_PAYLOAD_BYTES."
            )
            raise Refusal(413, "too_large", message)


class JsonRoute(APIRoute):
    """Python's own parser would let in NaN and lone surrogates, which cannot be stored."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def parse_first(request: Request) -> Response:
            parsed = _ParsedRequest(request.scope, request.receive)
            if self.body_field is not None:
                await parsed.parse()
            return await handle(parsed)

        return parse_first


class _ParsedRequest(Request):
    _value: Any = None

    async def parse(self) -> None:
        if not (body := await self.body()):
            return
        media_type = self.headers.get("content-type", "").partition(";")[0]
        if media_type.strip().lower() != "application/json":
            message = "Send the body with the header `Content-Type: application/json`."
            raise Refusal(415, "unsupported_media_type", message)
        try:
            self._value = from_json(body, allow_inf_nan=False)
        except ValueError as error:
            raise invalid({"body": f"is not valid JSON: {error}"}) from None
        if not isinstance(self._value, dict):
            raise invalid({"body": "must be a JSON object"})

    async def json(self) -> Any:
        return self._value
