"""What one process knows about the board from its own code."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pydantic import BaseModel

from dispatcher.board.rules.agents import AgentDefinition
from dispatcher.board.rules.artifacts import artifact_name, stand_in_model
from dispatcher.board.rules.providers import ContextProvider
from dispatcher.board.rules.subscriptions import Problem, Similarity

_REMEMBERED_PROBLEMS = 100_000


@dataclass
class Catalog:
    agents: dict[str, AgentDefinition] = field(default_factory=dict)
    providers: list[ContextProvider] = field(default_factory=list)
    """These apply to every agent."""
    similarity: Similarity | None = None
    models: dict[str, type[BaseModel]] = field(default_factory=dict)
    _reported: set[tuple[str | None, str, str]] = field(default_factory=set)

    def declare(self, models: Iterable[type[BaseModel]]) -> None:
        declared: dict[str, type[BaseModel]] = {}
        for model in models:
            name = artifact_name(model)
            if (other := declared.setdefault(name, model)) is not model:
                first, second = (
                    f"{each.__module__}.{each.__qualname__}" for each in (other, model)
                )
                raise ValueError(
                    f"Duplicate name: {first} and {second} are both the artifact type {name!r}. "
                    "Give one of them another __artifact_name__."
                )
        self.models |= declared

    def name_of(self, model: type[BaseModel]) -> str:
        """Also remembers the class, for reads that name no type."""
        name = artifact_name(model)
        self.models.setdefault(name, model)
        return name

    def models_for(self, names: Iterable[str]) -> dict[str, type[BaseModel]]:
        return {name: self.models.get(name) or stand_in_model(name) for name in names}

    def unreported(self, reader: str | None, problems: Sequence[Problem]) -> list[Problem]:
        """Leaves out what this process has met before, so that each wake does not repeat it."""
        marked = {(reader, each.fault, each.entry.id): each for each in problems}
        return [problem for mark, problem in marked.items() if mark not in self._reported]

    def mark_reported(self, reader: str | None, problems: Sequence[Problem]) -> None:
        if len(self._reported) > _REMEMBERED_PROBLEMS:
            self._reported.clear()
        self._reported.update((reader, each.fault, each.entry.id) for each in problems)
