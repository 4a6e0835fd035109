"""One `.consumes()` call, and which stored artifacts match it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from pydantic import BaseModel

from dispatcher.board.rules.artifacts import Entry, Position, artifact_name, load_payload, misfit
from dispatcher.board.rules.checks import check_plain_function
from dispatcher.board.rules.gathering import BatchSpec, JoinSpec
from dispatcher.model.durations import format_millis
from dispatcher.model.names import accepts, nearest, shown

Since: TypeAlias = Literal["last_run", "now"]
DEFAULT_THRESHOLD = 0.3


@dataclass(frozen=True, eq=False)
class Subscription:
    models: tuple[type[BaseModel], ...]
    where: Callable[[Any], object] | None = None
    tags: frozenset[str] = frozenset()
    from_agents: frozenset[str] = frozenset()
    semantic_match: str | None = None
    semantic_threshold: float = DEFAULT_THRESHOLD
    within_ms: int | None = None
    since: Since | None = None
    batch: BatchSpec | None = None
    join: JoinSpec | None = None
    wake: bool = False

    def __post_init__(self) -> None:
        if not self.type_names:
            raise ValueError(".consumes() needs at least one artifact type")
        if self.where is not None:
            check_plain_function(self.where, "where=")
            if not accepts(self.where, 1):
                raise ValueError("where= must take one payload; to pair artifacts, use join=")
        if self.since not in (None, "last_run", "now"):
            hint = nearest(str(self.since), ["last_run", "now"])
            raise ValueError(f'since= takes "last_run" or "now", got {shown(self.since)}.{hint}')
        if self.since == "last_run" and self.within_ms is not None:
            raise ValueError(
                'Give within= or since="last_run", not both: the window would hide unread artifacts'
            )
        if not isinstance(self.batch, BatchSpec | None):
            raise ValueError(f"batch= takes a BatchSpec, got {shown(self.batch)}")
        if not isinstance(self.wake, bool):
            raise ValueError(f"wake= takes True or False, got {shown(self.wake)}")
        self._check_semantic()
        self._check_join()

    def _check_semantic(self) -> None:
        query, threshold = self.semantic_match, self.semantic_threshold
        if query is not None and not (isinstance(query, str) and query.strip()):
            raise ValueError(f"semantic_match= takes a phrase, got {shown(query)}")
        if not (isinstance(threshold, int | float) and 0 <= threshold <= 1):
            raise ValueError(f"semantic_threshold= must be from 0 to 1, got {shown(threshold)}")

    def _check_join(self) -> None:
        if self.join is None:
            return
        if not isinstance(self.join, JoinSpec):
            raise ValueError(f"join= takes a JoinSpec, got {shown(self.join)}")
        if len(self.models) < 2:
            raise ValueError("join= needs several types in one call: .consumes(A, B, join=...)")
        if self.join.on is not None and not accepts(self.join.on, len(self.models)):
            raise ValueError(
                f"JoinSpec on= must take {len(self.models)} payloads, one of each type"
            )
        by = self.join.by
        if isinstance(by, str) and by != "correlation_id":
            for model in self.models:
                is_open = model.model_config.get("extra") == "allow"
                if not (by in model.model_fields or hasattr(model, by) or is_open):
                    raise ValueError(
                        f"JoinSpec by={by!r} is not a field of {model.__name__}."
                        + nearest(by, model.model_fields)
                    )

    @cached_property
    def type_names(self) -> tuple[str, ...]:
        return tuple(artifact_name(model) for model in self.models)

    @cached_property
    def model_by_name(self) -> dict[str, type[BaseModel]]:
        return dict(zip(self.type_names, self.models, strict=True))

    @property
    def gathers(self) -> bool:
        """Whether a matching artifact may have to wait for others."""
        return self.batch is not None or len(self.models) > 1

    @property
    def is_filtered(self) -> bool:
        return bool(self.where or self.tags or self.from_agents or self.semantic_match)

    def describe(self) -> str:
        """The conditions in a few words; empty if there are none."""
        parts = {
            "where": self.where,
            f"tags {', '.join(sorted(self.tags))}": self.tags,
            f"from {', '.join(sorted(self.from_agents))}": self.from_agents,
            f"about {self.semantic_match!r}": self.semantic_match,
            f"within {format_millis(self.within_ms or 0)}": self.within_ms,
            f"since {self.since}": self.since,
            "joined" if self.join else "one of each": len(self.models) > 1,
            "batched": self.batch,
            "wakes it": self.wake,
        }
        return "; ".join(text for text, given in parts.items() if given)


class Similarity(Protocol):
    def scores(self, query: str, payloads: Sequence[BaseModel]) -> list[float]:
        """How close in meaning each payload is to `query`, up to 1."""


Fault: TypeAlias = Literal[
    "artifact_unreadable",
    "predicate_failed",
    "cascade_stopped",
    "join_expired",
    "join_overflowed",
    "waiting_artifact_dropped",
]


class Problem(NamedTuple):
    """Something that kept one artifact from one reader."""

    fault: Fault
    entry: Entry
    reason: str


def raised(what: str, entry: Entry, error: Exception) -> Problem:
    text = " ".join([f"{error}"[:300], *getattr(error, "__notes__", ())])
    return Problem("predicate_failed", entry, f"{what} raised {type(error).__name__}: {text}")


@dataclass(slots=True)
class Match:
    entry: Entry
    payload: BaseModel
    subscription: Subscription


@dataclass
class Matcher:
    """Gives each artifact to the first subscription whose filters all hold.

    It calls users' code and the embedding model, so it belongs in a thread.
    """

    subscriptions: Sequence[Subscription]
    similarity: Similarity | None = None
    starts: dict[tuple[Subscription, str], Position] = field(default_factory=dict)
    """By subscription and type, the position at or before which nothing matches."""

    def match(self, entries: Sequence[Entry], problems: list[Problem]) -> list[Match]:
        """The matches, in the order of `entries`. Adds to `problems` what could not be judged."""
        opened: dict[str, BaseModel | None] = {}
        found: list[Match] = []
        left = entries
        for subscription in self.subscriptions:
            if found:
                taken = {match.entry.id for match in found}
                left = [entry for entry in left if entry.id not in taken]
            models, where, passed = subscription.model_by_name, subscription.where, []
            for entry in self._fitting_envelopes(subscription, left):
                if entry.id in opened:
                    payload = opened[entry.id]
                else:
                    payload = opened[entry.id] = _open(models[entry.type_name], entry, problems)
                if payload is None:
                    continue
                if where is None or holds(where, payload, entry, problems):
                    passed.append(Match(entry, payload, subscription))
            found += self._close_in_meaning(subscription, passed)
        if len(self.subscriptions) == 1:
            return found
        by_id = {match.entry.id: match for match in found}
        return [by_id[entry.id] for entry in entries if entry.id in by_id]

    def _fitting_envelopes(
        self, subscription: Subscription, entries: Sequence[Entry]
    ) -> list[Entry]:
        tags, producers = subscription.tags, subscription.from_agents
        starts = {name: self.starts.get((subscription, name)) for name in subscription.type_names}
        return [
            entry
            for entry in entries
            if entry.type_name in starts
            and ((start := starts[entry.type_name]) is None or entry.position > start)
            and (not tags or not tags.isdisjoint(entry.tags))
            and (not producers or entry.producer in producers)
        ]

    def _close_in_meaning(self, subscription: Subscription, matches: list[Match]) -> list[Match]:
        if subscription.semantic_match is None or not matches:
            return matches
        assert self.similarity is not None
        # A model that fails says nothing about these artifacts: its error must not skip them.
        scores = self.similarity.scores(subscription.semantic_match, [m.payload for m in matches])
        threshold = subscription.semantic_threshold
        return [match for match, score in zip(matches, scores, strict=True) if score >= threshold]


def holds(
    where: Callable[[Any], object] | None, payload: BaseModel, entry: Entry, problems: list[Problem]
) -> bool:
    try:
        return where is None or bool(where(payload))
    except Exception as error:
        problems.append(raised("where=", entry, error))
        return False


def _open(model: type[BaseModel], entry: Entry, problems: list[Problem]) -> BaseModel | None:
    try:
        return load_payload(model, entry.payload)
    except Exception as error:
        reason = f"it does not fit {model.__name__}: {misfit(error)}"
        problems.append(Problem("artifact_unreadable", entry, reason))
        return None
