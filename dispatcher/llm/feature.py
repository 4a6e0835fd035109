"""Gives an agent that has a model instead of code its handler."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from pydantic import BaseModel

from dispatcher.board.agents import Agents
from dispatcher.board.rules.agents import AgentDefinition
from dispatcher.errors import MissingExtra
from dispatcher.runtime import Feature, Runtime

if TYPE_CHECKING:
    from dispatcher.features import Context


class Models(Feature):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self.default: object = None
        runtime.feature(Agents).handler_makers.append(self._make_handler)

    def _make_handler(
        self, agent: AgentDefinition, own: object
    ) -> Callable[["Context"], Awaitable[list[BaseModel]]] | None:
        """Checks the declaration. No API key is needed until the handler runs."""
        name, model = agent.name, self.default if own is None else own
        if model is None:
            return None
        try:
            from dispatcher.llm.runner import Runner
        except ImportError as error:
            raise MissingExtra(f"The model-run agent {name!r}", "llm") from error
        if not agent.outputs:
            raise ValueError(
                f"Agent {name!r} is run by a model, so it needs .publishes(): the type of its "
                "answer."
            )
        instructions = agent.description or f"You are the agent {name!r}."
        runner = Runner(name, model, instructions, tuple(agent.outputs))

        async def run_model(ctx: "Context") -> list[BaseModel]:
            def record(usage: object, seconds: float) -> None:
                ctx.record_usage(usage, model=runner.model_name, took=seconds)

            inputs = await ctx.aget_artifacts() if agent.scheduled else ctx.artifacts
            if agent.scheduled and agent.subscriptions and not inputs:
                return []
            return [await runner.run(inputs, record)]

        return run_model
