"""Runs each of pydantic-ai's durable operations as a step."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai import durable_exec as durable

from dispatcher.llm import metering
from dispatcher.llm.conversations import (
    Conversation,
    Conversations,
    attempt_outside_steps,
    running_attempt,
)
from dispatcher.llm.failures import ErrorPolicy

Operation = durable.DurableOperation[Any, Any, Any]


class StepBackend(durable.DurableOperationBackend[dict[str, Any]]):
    def __init__(self, agent: str) -> None:
        self._agent = agent

    def bind(self, operation: Operation) -> "_AsStep":
        return _AsStep(self._agent, operation)

    def config_for_tool(self, operation: Operation, **tool: Any) -> dict[str, Any]:
        return {}  # A step has its task's retries.

    def registrations(self) -> Sequence[Callable[..., object]]:
        return ()

    def execution_attempt(self) -> int:
        """A claim's time is all that rises with both a step's retries and a worker's death."""
        attempt = running_attempt()
        return attempt.claim.now if attempt else 1


@dataclass(frozen=True)
class _AsStep:
    agent: str
    operation: Operation

    async def __call__(self, params: Any, *, config: object = None) -> Any:
        operation, has_run = self.operation, False

        async def unit() -> Any:
            nonlocal has_run
            has_run = True
            with durable.durable_unit_scope():
                return operation.result_codec.dump(await self._handle(params))

        if (attempt := attempt_outside_steps()) is None:
            return operation.result_codec.load(await unit())
        run: RunContext[Any] = getattr(params, "run_context", None) or params.ctx
        conversation = attempt.state(Conversations).find(attempt, self.agent, run)
        is_request = isinstance(operation.operation_id, durable.ModelRequestId)
        as_step = conversation.request if is_request else conversation.step
        what = _describe(operation.operation_id, params) + _place(conversation, run, params)
        stored = await as_step(what, unit, ErrorPolicy())
        durable.record_durable_unit(executed=has_run)
        return operation.result_codec.load(stored)

    async def _handle(self, params: Any) -> Any:
        started = time.monotonic()
        result = await self.operation.handler(params)
        # This one request is sent past the wrappers of the model.
        is_compaction = isinstance(self.operation.operation_id, durable.ModelCompactMessagesId)
        if is_compaction and (attempt := running_attempt()):
            metering.record(attempt, result, started)
        return result


def _describe(operation: durable.DurableOperationId, params: Any) -> str:
    """These are stored. None names a model, so that a run goes on when a deploy changes that."""
    match operation:
        case durable.ModelRequestId(streaming=streaming):
            return "streamed request" if streaming else "request"
        case durable.ToolsetCallToolId():
            return f"tool {params.name}"
        case durable.ToolsetValidateToolArgumentsId():
            return f"check {params.name}"
        case durable.ToolsetGetToolsId(toolset_id=id):
            return f"tools of {id}"
        case durable.ToolsetGetInstructionsId(toolset_id=id):
            return f"instructions of {id}"
        case durable.CapabilityOperationId(capability_id=id, operation=name):
            return f"{id}.{name}"
        case durable.EventStreamHandlerId():
            return f"event {params.event.event_kind}"
        case durable.ModelCompactMessagesId():
            return "compaction"
        case durable.ModelCountTokensId():
            return "token count"
        case durable.ModelCancelSuspendedResponseId():
            return "cancellation"


def _place(conversation: Conversation, run: RunContext[Any], params: Any) -> str:
    """The calls of one response run side by side, so each one's steps are counted apart."""
    call_id = run.tool_call_id or getattr(getattr(params, "event", None), "tool_call_id", None)
    return f" {conversation.about(call_id)}" if call_id else ""
