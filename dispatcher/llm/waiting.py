"""An agent's waits for the outside world, during which its run holds no worker."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from pydantic import JsonValue
from pydantic_ai import DeferredToolRequests, DeferredToolResults, ToolApproved, ToolDenied
from pydantic_ai.durable_exec import ExternalEventError, ExternalEventWaiter
from pydantic_ai.messages import ToolCallPart

from dispatcher.board.context import BoardContext
from dispatcher.llm.artifacts import ApprovalAnswered, ApprovalRequested, EventResolved
from dispatcher.llm.conversations import Conversation
from dispatcher.llm.failures import ErrorPolicy
from dispatcher.model.durations import Duration

_TOKEN_LENGTH = 32


async def get_approvals(
    conversation: Conversation, requests: DeferredToolRequests, timeout: Duration | None
) -> DeferredToolResults:
    """All are asked for at once, and can be answered in any order."""
    calls = requests.approvals
    tokens = await asyncio.gather(*(_ask(conversation, call) for call in calls))
    decisions = [await _decision(conversation, token, timeout) for token in tokens]
    ids = [call.tool_call_id for call in calls]
    return DeferredToolResults(approvals=dict(zip(ids, decisions, strict=True)))


async def _ask(conversation: Conversation, call: ToolCallPart) -> str:
    attempt, token = conversation.attempt, conversation.about(call.tool_call_id, _TOKEN_LENGTH)

    async def publish() -> ApprovalRequested:
        tool, args = call.tool_name, call.args_as_dict()
        request = ApprovalRequested(token=token, run_id=attempt.id, tool=tool, args=args)
        BoardContext(attempt).publish(request)
        return request

    # lua/approvals.lua finds it by this name.
    await conversation.calls().step(f"approval {token}", publish, publish)
    return token


async def _decision(
    conversation: Conversation, token: str, timeout: Duration | None
) -> ToolApproved | ToolDenied:
    answer = await conversation.wait(lambda calls: calls.wait_for(ApprovalAnswered, token, timeout))
    if answer is None:
        return ToolDenied("Nobody approved the tool call in time.")
    if answer.approved:
        return ToolApproved()
    return ToolDenied(answer.message) if answer.message else ToolDenied()


@dataclass
class EventWaiter(ExternalEventWaiter):
    conversation: Conversation

    async def wait(
        self, name: str, *, ask: Callable[[str], Awaitable[JsonValue]], timeout: timedelta | None
    ) -> JsonValue:
        conversation = self.conversation
        token = conversation.about(conversation.next_name(name), _TOKEN_LENGTH)

        async def hand_out() -> Any:
            return await ask(token)

        answer: JsonValue = await conversation.step(f"ask {name} {token}", hand_out, ErrorPolicy())
        if answer is not None:
            return answer
        event = await conversation.wait(lambda calls: calls.wait_for(EventResolved, token, timeout))
        if event is None:
            raise ExternalEventError(f"No resolution arrived within {timeout}.")
        resolved: JsonValue = event.value
        return resolved
