"""The task behind an agent: it prepares the context, calls the handler and publishes."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from pydantic import BaseModel

from dispatcher.context import Context
from dispatcher.errors import Fail
from dispatcher.model.board.agents import AgentDefinition
from dispatcher.model.board.artifacts import Artifact, Entry, EntryRecord
from dispatcher.model.board.checks import accepts
from dispatcher.model.board.subscriptions import Problem, open_payload
from dispatcher.model.names import shown
from dispatcher.store import portal


def wrap_handler(agent: AgentDefinition, handler: Callable[[Context], Any]) -> Callable[..., Any]:
    """The wrapper is async if the handler is, so that a plain function still gets its thread."""
    inputs, reads_ahead = agent.inputs, agent.scheduled and bool(agent.subscriptions)

    def open_triggers(records: Sequence[EntryRecord]) -> list[Artifact[Any]]:
        triggers = []
        for entry in map(Entry.from_record, records):
            problems: list[Problem] = []
            model = inputs.get(entry.type_name)
            if model is None or (payload := open_payload(model, entry, problems)) is None:
                why = problems[0].reason if problems else f"{entry.type_name} is not consumed now"
                raise Fail(f"Agent {agent.name!r} cannot take the artifact {entry.position}: {why}")
            triggers.append(entry.enclose(payload))
        return triggers

    def finish(ctx: Context, returned: object, behind: str | None) -> None:
        if returned is not None:
            for output in returned if isinstance(returned, list | tuple) else [returned]:
                _publish(agent, ctx, output)
        if behind:
            ctx.schedule_followup(0, behind)

    async def finish_later(ctx: Context, returned: Awaitable[object], behind: str | None) -> None:
        finish(ctx, await returned, behind)

    async def on_the_loop(ctx: Context, artifacts: Sequence[EntryRecord] = ()) -> None:
        ctx._triggers = open_triggers(artifacts)
        behind = await ctx._read_ahead(agent) if reads_ahead else None
        finish(ctx, await handler(ctx), behind)

    def in_a_thread(ctx: Context, artifacts: Sequence[EntryRecord] = ()) -> Any:
        ctx._triggers = open_triggers(artifacts)
        behind = portal.blocking.run(ctx._read_ahead(agent)) if reads_ahead else None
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


def _publish(agent: AgentDefinition, ctx: Context, output: object) -> None:
    if not isinstance(output, BaseModel):
        raise Fail(
            f"Agent {agent.name!r} returned {shown(output)}. A handler returns an artifact "
            "(an instance of a pydantic model), a list of them, or None."
        )
    ctx.publish(output)
