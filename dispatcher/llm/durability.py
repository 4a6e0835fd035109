"""Dispatcher as one of pydantic-ai's engines for durable execution."""

import asyncio
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from pydantic_ai import AgentRunResult, DeferredToolRequests, DeferredToolResults, RunContext
from pydantic_ai import durable_exec as durable
from pydantic_ai.agent import AbstractAgent, EventStreamHandler
from pydantic_ai.capabilities import (
    AbstractCapability,
    CapabilityOrdering,
    CombinedCapability,
    HandleDeferredToolCalls,
    WrapRunHandler,
)
from pydantic_ai.exceptions import UnexpectedModelBehavior
from pydantic_ai.models import Model
from pydantic_ai.tools import AgentDepsT

from dispatcher.errors import Fail
from dispatcher.llm.conversations import (
    Conversation,
    Conversations,
    attempt_outside_steps,
    running_attempt,
)
from dispatcher.llm.metering import Metering
from dispatcher.llm.operations import StepBackend
from dispatcher.llm.waiting import EventWaiter, get_approvals
from dispatcher.model.durations import Duration, positive_millis
from dispatcher.steps.errors import Suspended

_current: ContextVar[Conversation | None] = ContextVar("dispatcher_conversation", default=None)


class DispatcherDurability(durable.BaseDurabilityCapability[AgentDepsT]):
    """In a handler, makes each model request and tool call of a pydantic-ai agent a step, puts its
    usage in the ledger, and waits for approvals without a worker. Elsewhere it does nothing."""

    engine_spec = durable.DurabilityEngineSpec(
        engine_name="Dispatcher",
        durable_unit_noun="step",
        durable_container_noun="handler",
        codec=durable.JSON_CODEC,
        serialization_failure=lambda error: Fail(f"Its value cannot be stored: {error}"),
        # A replay that needs no more of a server does not connect to it.
        toolset_lifecycles={
            "function": "enter-always",
            "mcp": "enter-in-durable-unit",
            "dynamic": "enter-never",
        },
        unsupported_runtime_toolset_kinds=frozenset({"function", "mcp", "dynamic"}),
        control_flow_error_types=(Suspended,),
    )

    def __init__(
        self,
        *,
        name: str | None = None,
        models: Mapping[str, Model] | None = None,
        event_stream_handler: EventStreamHandler[AgentDepsT] | None = None,
        approval_timeout: Duration | None = None,
    ) -> None:
        """A call that is not approved within `approval_timeout` is refused; by default it waits
        for ever. The other arguments are those of every pydantic-ai engine."""
        super().__init__(models=models, event_stream_handler=event_stream_handler, name=name)
        if approval_timeout is not None:
            positive_millis(approval_timeout, name="approval_timeout")
        self.approval_timeout = approval_timeout
        self.metering = Metering()

    @property
    def in_durable_context(self) -> bool:
        return running_attempt() is not None

    @property
    def in_durable_unit(self) -> bool:
        return self.in_durable_context and attempt_outside_steps() is None

    def get_durable_operation_backend(self) -> StepBackend:
        return StepBackend(self.name)

    def for_agent(self, agent: AbstractAgent[AgentDepsT, Any]) -> AbstractCapability[AgentDepsT]:
        return CombinedCapability([self.metering, super().for_agent(agent)])

    def get_ordering(self) -> CapabilityOrdering:
        # An agent's own handler of deferred calls has the first say.
        ordering = super().get_ordering()
        return replace(ordering, wrapped_by=(*ordering.wrapped_by, HandleDeferredToolCalls))

    def get_default_run_id(self) -> str | None:
        attempt = attempt_outside_steps()
        return attempt.state(Conversations).new_run_id(attempt) if attempt else None

    def get_default_conversation_id(self, run_id: str) -> str | None:
        return durable.conversation_id_from_run_id(run_id) if self.in_durable_context else None

    async def wrap_run(
        self, ctx: RunContext[AgentDepsT], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        if (conversation := self._conversation(ctx)) is None:
            return await super().wrap_run(ctx, handler=handler)
        token = _current.set(conversation)
        try:
            with durable.replay_scope():
                return await super().wrap_run(ctx, handler=handler)
        except UnexpectedModelBehavior as error:
            conversation.ask_again_after(error)
            raise
        finally:
            _current.reset(token)

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[AgentDepsT], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        if (conversation := self._conversation(ctx)) is None or not requests.approvals:
            return None
        return await get_approvals(conversation, requests, self.approval_timeout)

    def external_event_waiter(self) -> EventWaiter | None:
        conversation = _current.get()
        return EventWaiter(conversation) if conversation else None

    async def durable_sleep(self, seconds: float) -> None:
        if (conversation := _current.get()) is None or self.in_durable_unit:
            await asyncio.sleep(seconds)
        else:
            await conversation.wait(lambda x: x.sleep(max(seconds, 0), None, conversation.name))

    def _conversation(self, ctx: RunContext[AgentDepsT]) -> Conversation | None:
        attempt = attempt_outside_steps()
        return attempt.state(Conversations).find(attempt, self.name, ctx) if attempt else None
