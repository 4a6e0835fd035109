"""An app's agents, and how they compile to tasks, schedules and duties."""

import functools
from typing import Any, Never, Unpack

from pydantic import BaseModel

from dispatcher.declare.agent import Agent
from dispatcher.declare.agent_handler import wrap_handler
from dispatcher.declare.registry import Registry
from dispatcher.duty import Duty
from dispatcher.model.board.artifacts import artifact_name
from dispatcher.model.board.checks import check_count
from dispatcher.model.board.providers import ProviderLike, to_provider
from dispatcher.model.board.records import Retention
from dispatcher.model.durations import Duration, positive_millis
from dispatcher.model.schedule import MAX_COUNT
from dispatcher.model.tasks import TaskOptions, define_task
from dispatcher.scheduler.trimming import BoardRetention
from dispatcher.semantic import SemanticModel
from dispatcher.store.board import overview
from dispatcher.worker.router import Router


class AgentsMixin(Registry):
    _context_provider: ProviderLike | None
    _model: object

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._agents: dict[str, Agent[Any]] = {}
        self._retention: dict[type[BaseModel], Retention] = {}
        if self._context_provider is not None:
            self._writer.catalog.providers.append(to_provider(self._context_provider))

    def agent(self, name: str, **options: Unpack[TaskOptions]) -> Agent[Never]:
        """Declare an agent. It takes the options of a task."""
        agent = Agent[Never](name, options, self._timezone)
        define_task(name, lambda ctx: None, options)
        if name in self._task_names():
            raise ValueError(f"Duplicate name: the task or agent {name!r} is already declared.")
        self._agents[name] = agent
        return agent

    def retain(self, model: type[BaseModel], age: Duration = "7d", count: int = 1_000_000) -> None:
        """Keep a type's artifacts for `age`, and no more than the newest `count`."""
        artifact_name(model)
        check_count(count, "count", MAX_COUNT)
        self._retention[model] = Retention(positive_millis(age, name="age"), count)

    def _task_names(self) -> list[str]:
        return list(dict.fromkeys([*super()._task_names(), *self._agents]))

    def _known_models(self) -> dict[str, type[BaseModel]]:
        return super()._known_models() | {artifact_name(each): each for each in self._models()}

    def _models(self) -> list[type[BaseModel]]:
        agents = (agent._definition for agent in self._agents.values())
        return [*(model for agent in agents for model in agent.models()), *self._retention]

    def _compile(self) -> None:
        catalog = self._writer.catalog
        catalog.declare(self._models())
        new = [agent for agent in self._agents.values() if not agent._compiled]
        if any(_phrases(agent) for agent in new):
            phrases = [phrase for agent in self._agents.values() for phrase in _phrases(agent)]
            catalog.similarity = SemanticModel(self._settings.semantic_model, phrases)
        for agent in new:
            self._compile_agent(agent)
        super()._compile()

    def _compile_agent(self, agent: Agent[Any]) -> None:
        definition = agent._definition
        options, schedule = agent._settle(self._model)
        if schedule is not None and agent.name in self._schedules:
            raise ValueError(f"Duplicate name: the schedule {agent.name!r} is already declared.")
        handler = agent._handler or self._model_handler(agent)
        self._add_task(agent.name, wrap_handler(definition, handler), options)
        if schedule is not None:
            self.schedule(agent.name, agent.name, **schedule)
        self._writer.catalog.agents[agent.name] = definition
        agent._compiled = True

    def _model_handler(self, agent: Agent[Any]) -> Any:
        from dispatcher.llm import model_handler

        definition = agent._definition
        return model_handler(
            name=agent.name,
            model=self._model if agent._model is None else agent._model,
            instructions=definition.description or None,
            consumes=tuple(definition.inputs.values()),
            publishes=tuple(definition.outputs),
            scheduled=definition.scheduled,
        )

    async def _declare(self, stamp: int | None, *, retire_all: bool = False) -> int | None:
        stored = await super()._declare(stamp, retire_all=retire_all)
        if stored is not None:
            await self._declare_board(restoring=stamp is not None)
        return stored

    async def _declare_board(self, *, restoring: bool) -> None:
        retention = {
            artifact_name(each): self._retention.get(each, Retention()) for each in self._models()
        }
        agents = self._writer.catalog.agents.values()
        await overview.declare(self._store, agents, retention, restoring=restoring)

    def _worker_duties(self) -> list[Duty]:
        catalog = self._writer.catalog
        reactive = [agent for agent in catalog.agents.values() if agent.is_reactive]
        router = [Router(self._store, reactive, catalog.similarity)] if reactive else []
        return [*super()._worker_duties(), *router]

    def _chores(self) -> list[Duty]:
        restore = functools.partial(self._declare_board, restoring=True)
        return [
            *super()._chores(),
            BoardRetention(self._store, restore if self._models() else None),
        ]


def _phrases(agent: Agent[Any]) -> list[str]:
    return [each.semantic_match for each in agent._definition.subscriptions if each.semantic_match]
