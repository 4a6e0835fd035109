"""The handler of an agent that a language model runs, through pydantic-ai."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pydantic import PydanticUserError, ValidationError
from pydantic_ai import Agent, RunContext, exceptions
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings

from dispatcher.board.rules.agents import AgentDefinition
from dispatcher.board.rules.artifacts import artifact_name
from dispatcher.cadence.pacing import cadence_of
from dispatcher.context.base import BaseContext, attempt_of
from dispatcher.errors import Fail, Retry
from dispatcher.llm import models
from dispatcher.llm.durability import DispatcherDurability
from dispatcher.llm.failures import WILL_NOT_MEND
from dispatcher.llm.metering import Metering
from dispatcher.llm.prompts import read_input
from dispatcher.llm.tools import sort_tools

if TYPE_CHECKING:
    from dispatcher.features import Context

_NO_INPUT = "There are no input artifacts. Follow your instructions."
_STAY_WARM = "Wait."


class ModelOutputError(Exception):
    """The model's answer did not fit the published type. The attempt fails and may be retried."""


class Runner:
    """Turns input artifacts into an output artifact, by an agent's instructions."""

    def __init__(self, definition: AgentDefinition, model: object) -> None:
        self._definition = definition
        self._output_type = [*definition.outputs, *[None] * definition.output_is_optional]
        self._options: dict[str, Any] = {}
        """For each run of the pydantic-ai agent."""
        self._durability = DispatcherDurability[Any](name=definition.name)
        self._is_connected = not isinstance(model, str)
        if isinstance(model, AbstractAgent):
            self._model_name = f"the model of {model.name or definition.name!r}"
        elif isinstance(model, Model):
            self._model_name = f"{model.system}/{model.model_name}"
        else:
            self._model_name = models.check_name(definition.name, model)
        try:
            self._agent = (
                self._adopt(model) if isinstance(model, AbstractAgent) else self._build(model)
            )
        except (exceptions.UserError, PydanticUserError, ValueError, NameError) as error:
            raise ValueError(f"Agent {definition.name!r}: {error}") from error

    async def run(self, ctx: "Context") -> Any:
        definition = self._definition
        if ctx.keep_warm:
            return await self._keep_warm(ctx)
        prompt = await read_input(ctx, definition)
        # Retention can take the input of a run that has begun, and has been waiting since.
        has_begun = attempt_of(ctx).header.inputs is not None
        if definition.scheduled and definition.subscriptions and not (prompt or has_begun):
            return None
        with self._explaining_errors():
            return (await self._agent.run(prompt or _NO_INPUT, **self._options_for(ctx))).output

    async def _keep_warm(self, ctx: "Context") -> None:
        """Sends the real instructions, tools and output type, and leaves the answer unread."""
        with self._explaining_errors(), contextlib.suppress(exceptions.UnexpectedModelBehavior):
            async with self._agent.iter(_STAY_WARM, **self._options_for(ctx)) as run:
                async for node in run:
                    if Agent.is_call_tools_node(node):
                        return

    def _build(self, model: object) -> AbstractAgent[Any, Any]:
        definition = self._definition
        tools, toolsets = sort_tools(definition.tools)
        is_durable = bool(definition.tools)
        metering = self._durability.metering = Metering(self._model_name)
        return Agent(
            model if isinstance(model, Model) else self._model_name,
            defer_model_check=True,
            name=definition.name,
            deps_type=BaseContext,
            instructions=definition.description or f"You are the agent {definition.name!r}.",
            output_type=self._output_type,
            tools=tools,
            toolsets=toolsets,
            capabilities=[self._durability if is_durable else metering],
            # For one call, the task's retries are the only ones, so that every try is seen.
            retries=None if is_durable else 0,
            # Input differs from run to run, so it is worth caching only for a later request.
            model_settings=ModelSettings(cache={"messages": is_durable}),
        )

    def _adopt(self, agent: AbstractAgent[Any, Any]) -> AbstractAgent[Any, Any]:
        if self._definition.tools:
            raise ValueError("its model is a pydantic-ai agent, so give the tools to that.")
        if DispatcherDurability.from_agent(agent) is None:
            self._options["capabilities"] = [self._durability]
        if agent.output_type is str:
            self._options["output_type"] = self._output_type
        self._options["instructions"] = self._definition.description or None
        return agent

    def _options_for(self, ctx: "Context") -> dict[str, Any]:
        # Not before the first run: a scheduler or `dispatcher check` has no need of the API key.
        if not self._is_connected:
            self._options["model"] = model = models.connect(self._model_name)
            self._durability.register_model(self._model_name, model)
            self._is_connected = True
        attempt, deps_type = attempt_of(ctx), self._agent.deps_type
        takes_ctx = isinstance(deps_type, type) and issubclass(deps_type, BaseContext)
        is_paced = "cadence" in attempt.schedule_settings

        def settings(run: RunContext[Any]) -> ModelSettings:
            cache = models.cached_for(cadence_of(attempt).cache_ttl, run) if is_paced else {}
            return cache | models.shortest_answer(run) if ctx.keep_warm else cache

        deps = ctx if takes_ctx else ctx.resources
        return self._options | {"deps": deps, "model_settings": settings}

    @contextlib.contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        name = self._model_name
        try:
            yield
        except WILL_NOT_MEND as error:
            raise Fail(f"The call to {name} cannot succeed as it is: {error}") from error
        except exceptions.ModelAPIError as error:
            if error.retry_after is None:
                raise
            raise Retry(str(error), after=error.retry_after) from error
        except exceptions.ToolRetriesExceeded:
            raise
        except exceptions.UnexpectedModelBehavior as error:
            types = " or ".join(map(artifact_name, self._definition.outputs))
            raise ModelOutputError(
                f"The answer of {name} is not a valid {types}: {_misfit(error)}"
            ) from error


def _misfit(error: exceptions.UnexpectedModelBehavior) -> str:
    cause = error.__cause__
    while cause is not None and not isinstance(cause, ValidationError):
        cause = cause.__cause__
    if cause is None:
        return f"it gave no structured output ({error.message})"
    return "; ".join(
        f"{'.'.join(map(str, problem['loc'])) or 'the whole'}: {problem['msg']}"
        for problem in cause.errors()
    )
