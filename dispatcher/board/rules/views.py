"""What one reader may see of the board: its subscriptions and providers, up to a fixed head."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import reduce
from operator import and_
from typing import Any, Self, TypeAlias, TypedDict

from pydantic import BaseModel

from dispatcher.board.rules.artifacts import START, Entry, Position
from dispatcher.board.rules.checks import check_label, to_labels
from dispatcher.board.rules.providers import ContextProvider, ContextRequest, ContextScope
from dispatcher.board.rules.subscriptions import (
    Match,
    Matcher,
    Problem,
    Similarity,
    Subscription,
    holds,
    raised,
)
from dispatcher.model.durations import Duration, to_millis
from dispatcher.model.names import check_option_names
from dispatcher.model.times import to_epoch_millis

MAX_CONTEXT = 100_000

Since: TypeAlias = datetime | Duration | None


@dataclass(frozen=True)
class Span:
    """The part of one type's stream to read: after `after`, up to and including `upto`."""

    type_name: str
    after: Position
    upto: Position
    correlation_id: str | None = None
    window: Position | None = None
    """Where a `within` window opens. Nothing after it may be missing."""


class LabelOptions(TypedDict, total=False):
    tags: str | Iterable[str] | None
    from_agents: str | Iterable[str] | None
    correlation_id: str | None


class ReadOptions(LabelOptions, total=False):
    since: Since


@dataclass(frozen=True)
class Narrowing:
    """What one read asks for, of all that is in view."""

    where: Callable[[Any], object] | None = None
    since: Position = START
    tags: frozenset[str] = frozenset()
    producers: frozenset[str] = frozenset()
    correlation_id: str | None = None

    @classmethod
    def read(cls, where: Callable[[Any], object] | None, options: ReadOptions, now: int) -> Self:
        known = [*ReadOptions.__annotations__, "where", "limit"]
        check_option_names(options, known, of="this read")
        if (correlation_id := options.get("correlation_id")) is not None:
            check_label(correlation_id, "correlation_id=")
        tags = to_labels(options.get("tags"), "tags=")
        producers = to_labels(options.get("from_agents"), "from_agents=")
        return cls(where, start_of(options.get("since"), now), tags, producers, correlation_id)

    def fits(self, entry: Entry) -> bool:
        return (
            entry.position > self.since
            and (not self.tags or not self.tags.isdisjoint(entry.tags))
            and (not self.producers or entry.producer in self.producers)
            and self.correlation_id in (None, entry.correlation_id)
        )

    def apply(self, matches: list[Match], problems: list[Problem]) -> list[Match]:
        if self == EVERYTHING:
            return matches
        return [
            match
            for match in matches
            if self.fits(match.entry) and holds(self.where, match.payload, match.entry, problems)
        ]


EVERYTHING = Narrowing()


@dataclass
class View:
    now: int
    head: Position
    subscriptions: Sequence[Subscription] = ()
    """With none, the whole board is in view."""
    positions: Mapping[str, Position] = field(default_factory=dict)
    """By type, how far `since="last_run"` has read."""
    providers: Sequence[ContextProvider] = ()
    request: ContextRequest | None = None
    similarity: Similarity | None = None
    scope: ContextScope = field(default_factory=ContextScope)

    def narrow(self) -> None:
        """Ask the providers where to look. Calls users' code."""
        if request := self.request:
            self.scope = reduce(and_, [each.scope(request) for each in self.providers], self.scope)

    def shows(self, type_name: str) -> bool:
        if self.scope.type_names is not None and type_name not in self.scope.type_names:
            return False
        return not self.subscriptions or any(type_name in s.type_names for s in self.subscriptions)

    def span(self, type_name: str, narrowing: Narrowing = EVERYTHING) -> Span:
        since, correlation_id = (
            narrowing.since,
            self.scope.correlation_id or narrowing.correlation_id,
        )
        own = [each for each in self.subscriptions if type_name in each.type_names]
        if self.scope.since is not None:
            since = max(since, start_of(self.scope.since, self.now))
        starts = [max(since, self._floor(each, type_name)) for each in own]
        windows = [start for each, start in zip(own, starts, strict=True) if each.within_ms]
        after, window = min(starts, default=since), min(windows, default=None)
        return Span(type_name, after, self.head, correlation_id, window)

    def sieve(
        self, models: Mapping[str, type[BaseModel]]
    ) -> Callable[[Sequence[Entry], list[Problem]], list[Match]]:
        """A function that keeps the visible entries. It calls users' code."""
        subscriptions = self.subscriptions or [Subscription(tuple(models.values()))]
        starts = {(s, name): self._floor(s, name) for s in subscriptions for name in s.type_names}
        matcher = Matcher(subscriptions, self.similarity, starts)

        def sift(entries: Sequence[Entry], problems: list[Problem]) -> list[Match]:
            matches = matcher.match(entries, problems)
            return [m for m in matches if self._allows(m, problems)] if self.providers else matches

        return sift

    def _floor(self, subscription: Subscription, type_name: str) -> Position:
        if subscription.within_ms is not None:
            return Position.before(self.now - subscription.within_ms)
        return self.positions.get(type_name, START)

    def _allows(self, match: Match, problems: list[Problem]) -> bool:
        assert self.request is not None
        artifact: Any = match.entry.enclose(match.payload)
        try:
            return all(provider.allows(artifact, self.request) for provider in self.providers)
        except Exception as error:
            problems.append(raised("a context provider", match.entry, error))
            return False


def start_of(since: Since, now: int) -> Position:
    """The last position that `since=` leaves out: it is an instant, or a duration before now."""
    if since is None:
        return START
    if isinstance(since, datetime):
        return Position.before(to_epoch_millis(since)) if since.year >= 1970 else START
    if since == "last_run":
        raise ValueError('since="last_run" belongs in .consumes(); here give a time or a duration')
    return Position.before(now - to_millis(since, name="since"))
