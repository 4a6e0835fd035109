"""An app's agents, and how they compile to tasks and schedules."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, Never, Unpack

from pydantic import BaseModel

from dispatcher.board.agent import Agent
from dispatcher.board.agent_handler import AgentSignature, wrap_handler
from dispatcher.board.feature import Blackboard
from dispatcher.board.plan import AgentPlan
from dispatcher.board.rules.agents import AgentDefinition
from dispatcher.board.rules.artifacts import artifact_name
from dispatcher.board.rules.checks import check_count
from dispatcher.board.rules.horizons import trimmed_too_soon
from dispatcher.board.rules.records import Retention
from dispatcher.board.semantic import SemanticModel
from dispatcher.declare import registry
from dispatcher.model.durations import Duration, positive_millis
from dispatcher.model.schedule import MAX_COUNT
from dispatcher.model.tasks import TaskOptions, define_task
from dispatcher.runtime import Feature, HasRuntime, Runtime

HandlerMaker = Callable[[AgentDefinition, object], Callable[..., Any] | None]


class Agents(Feature):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self.plans: dict[str, AgentPlan] = {}
        self.handler_makers: list[HandlerMaker] = []
        """Asked for the handler of an agent that has none. They are given its `.model()`."""

    def task_names(self) -> Iterable[str]:
        return self.plans

    def compile(self) -> None:
        catalog = self.runtime.feature(Blackboard).catalog
        new = [plan for plan in self.plans.values() if not plan.compiled]
        if any(map(_phrases, new)):
            phrases = [phrase for plan in self.plans.values() for phrase in _phrases(plan)]
            catalog.similarity = SemanticModel(self.runtime.settings.semantic_model, phrases)
        for plan in new:
            self._compile_agent(plan)
            catalog.agents[plan.name] = plan.definition
            plan.compiled = True

    def warnings(self) -> Iterable[str]:
        retention = self.runtime.feature(Blackboard).retention
        for name, plan in self.plans.items():
            schedule = self.runtime.schedules.get(name) if plan.schedule else None
            yield from trimmed_too_soon(plan.definition, schedule, retention)

    def _compile_agent(self, plan: AgentPlan) -> None:
        options, schedule = plan.settle()
        if schedule is not None and plan.name in self.runtime.schedules:
            raise ValueError(f"Duplicate name: the schedule {plan.name!r} is already declared.")
        handler = wrap_handler(plan.definition, plan.handler or self._make_handler(plan))
        task = define_task(plan.name, handler, options)
        signature = AgentSignature(plan.name, handler)
        registry.add_task(self.runtime, dataclasses.replace(task, signature=signature))
        registry.add_schedules(self.runtime, [schedule] if schedule else [])

    def _make_handler(self, plan: AgentPlan) -> Callable[..., Any]:
        for make in self.handler_makers:
            if handler := make(plan.definition, plan.model):
                return handler
        raise ValueError(
            f"Agent {plan.name!r}: It has neither a handler nor a model. Decorate a function with "
            "its .handler, or give .model(...) or Dispatcher(model=...)."
        )


class AgentDeclarations(HasRuntime):
    def agent(self, name: str, **options: Unpack[TaskOptions]) -> Agent[Never]:
        """Declare an agent. It takes the options of a task."""
        runtime = self._runtime
        plan = AgentPlan(name, options, runtime.timezone)
        plan.definition.aliases = define_task(name, lambda ctx, artifacts: None, options).aliases
        if name in registry.task_names(runtime):
            raise ValueError(f"Duplicate name: the task or agent {name!r} is already declared.")
        runtime.feature(Agents).plans[name] = plan
        runtime.feature(Blackboard).agents.append(plan.definition)
        return Agent(plan)

    def retain(self, model: type[BaseModel], age: Duration = "7d", count: int = 1_000_000) -> None:
        """Keep a type's artifacts for `age`, and no more than the newest `count`."""
        artifact_name(model)
        check_count(count, "count", MAX_COUNT)
        kept = Retention(positive_millis(age, name="age"), count)
        self._runtime.feature(Blackboard).retention[model] = kept


def _phrases(plan: AgentPlan) -> list[str]:
    return [each.semantic_match for each in plan.definition.subscriptions if each.semantic_match]
