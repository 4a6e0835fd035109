"""The task behind an agent: it prepares the context, calls the handler and publishes."""

import inspect
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

import orjson
from pydantic import BaseModel

from dispatcher.board.access import BoardAccess, read_ahead
from dispatcher.board.rules.agents import AgentDefinition
from dispatcher.board.rules.artifacts import EntryRecord, load_payload, misfit
from dispatcher.context.base import attempt_of
from dispatcher.errors import Fail
from dispatcher.model.header import Header
from dispatcher.model.names import accepts, shown
from dispatcher.model.signature import Signature
from dispatcher.store import background

if TYPE_CHECKING:
    from dispatcher.features import Context

_ROUTED = '{"trigger":"artifact"}'


class AgentSignature(Signature):
    def load_run(self, payload: bytes, header: Header) -> dict[str, Any]:
        """What a router has written needs no validation, as long as it is whole."""
        if header.meta == _ROUTED and payload.startswith(b'{"artifacts":[{"id":'):
            try:
                return orjson.loads(payload)  # type: ignore[no-any-return]
            except orjson.JSONDecodeError:
                pass  # Validation says what is wrong.
        return super().load_run(payload, header)


def wrap_handler(agent: AgentDefinition, handler: Callable[["Context"], Any]) -> Callable[..., Any]:
    """The wrapper is async if the handler is, so that a plain function still gets its thread."""
    inputs, outputs = agent.inputs, agent.outputs
    reads_ahead = agent.scheduled and bool(agent.subscriptions)

    def open_triggers(ctx: "Context", records: list[EntryRecord]) -> None:
        payloads, deepest = [], 0
        for record in records:
            try:
                payloads.append(load_payload(inputs[record["type"]], record["payload"]))
            except Exception as error:
                name = record["type"]
                why = misfit(error) if name in inputs else "it no longer consumes that type"
                raise Fail(
                    f"Agent {agent.name!r} cannot take the {name} {record['id']}: {why}"
                ) from None
            if record["depth"] > deepest:
                deepest = record["depth"]
        lineage = records[0]["correlation_id"], deepest + 1
        attempt_of(ctx).effects[BoardAccess] = BoardAccess(records, payloads, lineage)

    def finish(ctx: "Context", returned: Any, behind: str | None) -> None:
        if type(returned) in outputs:
            ctx.publish(returned)
        elif returned is not None:
            for output in returned if isinstance(returned, list | tuple) else [returned]:
                _publish(agent, ctx, output)
        if behind:
            ctx.schedule_followup(0, behind)

    async def finish_later(ctx: "Context", returned: Awaitable[object], behind: str | None) -> None:
        finish(ctx, await returned, behind)

    async def on_the_loop(ctx: "Context", artifacts: list[EntryRecord] | None = None) -> None:
        if artifacts:
            open_triggers(ctx, artifacts)
        behind = await read_ahead(attempt_of(ctx), agent) if reads_ahead else None
        finish(ctx, await handler(ctx), behind)

    def in_a_thread(ctx: "Context", artifacts: list[EntryRecord] | None = None) -> Any:
        if artifacts:
            open_triggers(ctx, artifacts)
        behind = (
            background.blocking.run(read_ahead(attempt_of(ctx), agent)) if reads_ahead else None
        )
        returned = handler(ctx)
        if inspect.isawaitable(returned):
            return finish_later(ctx, returned, behind)
        return finish(ctx, returned, behind)

    wrapper = on_the_loop if inspect.iscoroutinefunction(handler) else in_a_thread
    wrapper.__doc__ = agent.description or handler.__doc__
    return wrapper


def check_handler(handler: Callable[..., Any]) -> None:
    if not callable(handler):
        raise ValueError(f".handler decorates a function, got {shown(handler)}")
    if inspect.isgeneratorfunction(handler) or inspect.isasyncgenfunction(handler):
        raise ValueError("Its handler cannot be a generator. Return a list, or call ctx.publish.")
    if not accepts(handler, 1):
        raise ValueError("Its handler must take only ctx. What started a run is in ctx.artifacts.")


def _publish(agent: AgentDefinition, ctx: "Context", output: object) -> None:
    if not isinstance(output, BaseModel):
        raise Fail(
            f"Agent {agent.name!r} returned {shown(output)}. A handler returns an artifact "
            "(an instance of a pydantic model), a list of them, or None."
        )
    ctx.publish(output)
