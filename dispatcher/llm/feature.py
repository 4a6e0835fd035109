"""Gives an agent that has a model instead of code its handler."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from dispatcher.board.agents import Agents
from dispatcher.board.feature import Blackboard
from dispatcher.board.rules.agents import AgentDefinition
from dispatcher.board.rules.artifacts import artifact_name
from dispatcher.errors import MissingExtra
from dispatcher.llm.artifacts import ApprovalAnswered, ApprovalRequested, EventResolved
from dispatcher.runtime import Feature, Runtime

if TYPE_CHECKING:
    from dispatcher.features import Context


class Models(Feature):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self.default: object = None
        runtime.feature(Agents).handler_makers.append(self._make_handler)
        for model in (ApprovalRequested, ApprovalAnswered, EventResolved):
            runtime.feature(Blackboard).addressed[artifact_name(model)] = model

    def _make_handler(
        self, agent: AgentDefinition, own: object
    ) -> Callable[["Context"], Awaitable[Any]] | None:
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
        return Runner(agent, model).run
