"""What an app knows about the blackboard, and the duties that follow from it."""

import functools
from collections.abc import Iterator

from pydantic import BaseModel

from dispatcher.board.retention import BoardRetention
from dispatcher.board.router import Router
from dispatcher.board.rules.agents import AgentDefinition
from dispatcher.board.rules.artifacts import Addressed, artifact_name
from dispatcher.board.rules.catalog import Catalog
from dispatcher.board.rules.records import Retention
from dispatcher.board.store import overview
from dispatcher.board.store.drafts import Drafter
from dispatcher.duty import Duty
from dispatcher.runtime import Feature, Runtime


class Blackboard(Feature):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self.catalog = Catalog()
        self.agents: list[AgentDefinition] = []
        """All that are declared. The catalog has those that are compiled."""
        self.retention: dict[type[BaseModel], Retention] = {}
        self.addressed: dict[str, type[Addressed]] = {}
        """The library's own types. An app's type of the same name comes first."""
        self.drafters: dict[tuple[str, type], Drafter] = {}
        """By agent and declared type, for what is published with no options."""

    def known_models(self) -> dict[str, type[BaseModel]]:
        return self.catalog.models | {artifact_name(each): each for each in self._declared_models()}

    def compile(self) -> None:
        self.catalog.declare(self._declared_models())

    async def declare(self, *, restoring: bool) -> None:
        retention = {
            artifact_name(each): self.retention.get(each, Retention())
            for each in self._declared_models()
        }
        agents = self.catalog.agents.values()
        await overview.declare(self.runtime.store, agents, retention, restoring=restoring)

    def worker_duties(self) -> Iterator[Duty]:
        agents = self.catalog.agents.values()
        routed = (agent if agent.is_reactive else agent.waker for agent in agents)
        if reactive := [*filter(None, routed)]:
            yield Router(self.runtime, reactive, self.catalog.similarity)

    def chores(self) -> Iterator[Duty]:
        restore = functools.partial(self.declare, restoring=True)
        yield BoardRetention(self.runtime.store, restore if self._declared_models() else None)

    def _declared_models(self) -> list[type[BaseModel]]:
        return [*(model for agent in self.agents for model in agent.models()), *self.retention]
