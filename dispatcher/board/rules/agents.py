"""What an agent declares about the board, and which declarations make no sense together."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import BaseModel

from dispatcher.board.rules.artifacts import artifact_name
from dispatcher.board.rules.providers import ContextProvider
from dispatcher.board.rules.subscriptions import Subscription


@dataclass
class AgentDefinition:
    name: str
    description: str = ""
    aliases: tuple[str, ...] = ()
    scheduled: bool = False
    subscriptions: list[Subscription] = field(default_factory=list)
    outputs: dict[type[BaseModel], frozenset[str]] = field(default_factory=dict)
    """The types it may publish, each with the tags that it adds."""
    output_is_optional: bool = False
    tools: list[object] = field(default_factory=list)
    """These two are for a model that runs it."""
    providers: list[ContextProvider] = field(default_factory=list)
    wakes: "AgentDefinition | None" = None
    """Set in a `waker`: the timer agent that it wakes, in place of starting runs."""

    @property
    def waker(self) -> "AgentDefinition | None":
        """A reactive reader of its own for `wake=True`, so that routing consumes nothing."""
        subscriptions = [
            replace(each, models=(model,), since="now", within_ms=None)
            for each in self.subscriptions
            for model in each.models
            if each.wake
        ]
        name = f"{self.name} (wakes)"
        return (
            AgentDefinition(name, subscriptions=subscriptions, wakes=self)
            if subscriptions
            else None
        )

    @property
    def is_reactive(self) -> bool:
        return bool(self.subscriptions) and not self.scheduled

    @property
    def inputs(self) -> dict[str, type[BaseModel]]:
        return {n: model for each in self.subscriptions for n, model in each.model_by_name.items()}

    @property
    def tracked_types(self) -> list[str]:
        """The types in which it has a read position."""
        tracked = (s for s in self.subscriptions if not self.scheduled or s.since == "last_run")
        return sorted({name for subscription in tracked for name in subscription.type_names})

    def models(self) -> Iterator[type[BaseModel]]:
        for subscription in self.subscriptions:
            yield from subscription.models
        yield from self.outputs

    def summary(self) -> dict[str, Any]:
        """What is stored for those who have no access to the code."""
        consumed = self.subscriptions
        if self.scheduled:  # On a timer, several types in one call do not wait for each other.
            consumed = [replace(each, models=(one,)) for each in consumed for one in each.models]
        return {
            "name": self.name,
            "description": self.description,
            "trigger": "timer" if self.scheduled else "artifact" if self.is_reactive else "enqueue",
            "consumes": [
                {"types": list(each.type_names), "conditions": each.describe()} for each in consumed
            ],
            "publishes": [artifact_name(model) for model in self.outputs],
        }


def check_on_timer(subscription: Subscription) -> None:
    if subscription.batch is not None:
        raise ValueError(
            "Cannot combine .schedule() with .batch() - mutually exclusive. "
            'For batches on a timer, use .consumes(T, since="last_run").'
        )
    if subscription.join is not None:
        raise ValueError(
            "Cannot combine .schedule() with join= - mutually exclusive. A join starts runs; "
            "let a reactive agent do it, and consume what that publishes."
        )
    if subscription.since == "now":
        raise ValueError(
            'since="now" is for agents without a schedule. '
            'On a timer, use since="last_run" or within=.'
        )


def check_positions(subscriptions: list[Subscription]) -> None:
    """A type has one read position, so all of its subscriptions use it or none does."""
    unread = {name for s in subscriptions if s.since == "last_run" for name in s.type_names}
    others = {name for s in subscriptions if s.since != "last_run" for name in s.type_names}
    if mixed := unread & others:
        raise ValueError(
            f'{min(mixed)} is consumed both with and without since="last_run", so a run could '
            "not tell which artifacts are new. Use two agents."
        )


def check_reactive(subscriptions: list[Subscription]) -> None:
    taken_whole: set[str] = set()
    for subscription in subscriptions:
        if subscription.wake:
            raise ValueError(
                "wake=True ends a timer agent's sleep. Add a .schedule(), or leave it out: without "
                "one, each artifact starts one run."
            )
        if subscription.within_ms is not None or subscription.since == "last_run":
            raise ValueError(
                'within= and since="last_run" narrow what a timer agent sees. Add a .schedule(), '
                "or leave them out: without one, each artifact starts one run."
            )
        if subscription.gathers and (starved := taken_whole.intersection(subscription.type_names)):
            raise ValueError(
                f"An earlier .consumes() takes every {min(starved)}, so the later batch or join "
                "would never get one. Filter the earlier one, or use two agents."
            )
        if not subscription.is_filtered and subscription.since is None:
            taken_whole.update(subscription.type_names)
