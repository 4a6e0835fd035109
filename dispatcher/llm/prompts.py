"""The input of a model-run agent: artifacts as data, apart from its instructions."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from pydantic import BaseModel

from dispatcher.board.access import models_to_read, open_reader
from dispatcher.board.rules.agents import AgentDefinition
from dispatcher.board.rules.artifacts import artifact_name
from dispatcher.context.base import attempt_of
from dispatcher.model.payloads import dump_value

if TYPE_CHECKING:
    from dispatcher.features import Context

MOST_IN_CONTEXT = 100


async def read_input(ctx: "Context", agent: AgentDefinition) -> str:
    """Empty if there is none."""
    if agent.scheduled:
        artifacts = _lines(await ctx.aget_artifacts())
        is_idle = agent.subscriptions and not (artifacts or ctx.wakes)
        if ctx.watched is None or is_idle:
            return artifacts
        news = [("Woken because", wake.reason) for wake in ctx.wakes] + [("Watched", ctx.watched)]
        lines = [f"{label}: {dump_value(value).decode()}" for label, value in news]
        return "\n".join([artifacts, *lines] if artifacts else lines)
    triggers = _lines(ctx.artifacts)
    context = _lines(await _context(ctx)) if agent.providers else ""
    if context and triggers:
        return f"For context:\n{context}\n\nTo act on:\n{triggers}"
    return context or triggers


async def _context(ctx: "Context") -> list[BaseModel]:
    attempt, triggers = attempt_of(ctx), {each.id for each in ctx.envelopes}
    reader, models = await open_reader(attempt), await models_to_read(attempt, None)
    found = await reader.collect(models, limit=MOST_IN_CONTEXT + len(triggers))
    return [each.payload for each in found if each.entry.id not in triggers][-MOST_IN_CONTEXT:]


def _lines(artifacts: Iterable[BaseModel]) -> str:
    """JSON has no line breaks, so no artifact's text can pass for another line."""
    return "\n".join(f"{artifact_name(type(x))}: {x.model_dump_json()}" for x in artifacts)
