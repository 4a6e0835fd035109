"""Listing and answering the tool calls that wait for approval."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import orjson

from dispatcher.board.client import MAX_PAGE, BoardCalls
from dispatcher.board.rules.checks import check_label
from dispatcher.errors import Conflict, DispatcherError
from dispatcher.llm.artifacts import ApprovalAnswered
from dispatcher.model.names import shown
from dispatcher.model.options import check_integer
from dispatcher.model.payloads import load_value
from dispatcher.model.records import Page
from dispatcher.model.times import to_datetime
from dispatcher.runtime import runtime_of


@dataclass(frozen=True, slots=True)
class ApprovalInfo:
    token: str
    run_id: str
    task: str
    tool: str
    args: dict[str, Any]
    """As the model wrote them."""
    requested_at: datetime


class ApprovalNotFound(DispatcherError, LookupError):
    """No run has asked for an approval with that token, as far as is still known."""


class Approvals:
    """`app.approvals`. They are read from the runs' records, and so outlive their artifacts."""

    def __init__(self, client: BoardCalls) -> None:
        self._client = client

    async def list(
        self, run_id: str | None = None, *, limit: int = 100, cursor: str | None = None
    ) -> Page[ApprovalInfo]:
        """Those that have no answer yet: of one run, or of up to `limit` runs, oldest first."""
        check_integer(limit, "limit", 1, MAX_PAGE)
        for name, given in {"run_id": run_id, "cursor": cursor}.items():
            if given is not None:
                check_label(given, name)
        return (await self._read({"run_id": run_id, "count": limit, "cursor": cursor}))[0]

    async def answer(self, token: str, approved: bool, message: str | None = None) -> ApprovalInfo:
        """Let the call go ahead, or refuse it. Raises `Conflict` unless this answer is the first.

        With a refusal, the model is told the `message`.
        """
        if not isinstance(approved, bool):
            raise ValueError(f"approved: must be True or False, but got {shown(approved)}.")
        if not isinstance(message, str | None):
            raise ValueError(f"message: must be text, but got {shown(message)}.")
        unanswered, run_id = await self._read({"token": check_label(token, "token")})
        if run_id is None:
            raise ApprovalNotFound(
                f"No run has asked for the approval {token!r}. Check the token and the namespace."
            )
        asked = next((each for each in unanswered if each.token == token), None)
        answer = ApprovalAnswered(token=token, approved=approved, message=message)
        if asked is None or (await self._client.publish(answer, key=token)).duplicate:
            raise Conflict(
                f"Run {run_id} no longer waits for this approval: it was answered before or timed "
                "out, or the run has ended."
            )
        return asked

    async def _read(self, request: dict[str, Any]) -> tuple[Page[ApprovalInfo], str | None]:
        answer, values = await runtime_of(self._client).store.call("llm/approvals", request)
        page = Page[ApprovalInfo]()
        for about, value in zip(answer["asked"], values, strict=True):
            asked_at = to_datetime(orjson.loads(about["entry"])[1])
            info = ApprovalInfo(
                **load_value(value)["value"], task=about["task"], requested_at=asked_at
            )
            # A run reads the answer to a later request only once it has those to the earlier ones.
            if not (about["has_answers"] and await self._is_answered(info.token)):
                page.append(info)
        page.sort(key=lambda each: each.requested_at)
        page.cursor = answer.get("cursor")
        return page, answer.get("run_id")

    async def _is_answered(self, token: str) -> bool:
        return bool(
            await self._client.get_artifacts(ApprovalAnswered, correlation_id=token, limit=1)
        )


class ApprovalCalls(BoardCalls):
    @property
    def approvals(self) -> Approvals:
        return Approvals(self)
