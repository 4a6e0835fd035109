"""Context providers: rules that narrow what agents see. They never change what triggers one."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypeAlias

from pydantic import BaseModel

from dispatcher.board.rules.artifacts import Artifact, artifact_name
from dispatcher.board.rules.checks import check_count, check_label, check_plain_function, to_labels
from dispatcher.model.durations import Duration, positive_millis


@dataclass(frozen=True, slots=True)
class ContextRequest:
    """Who is reading the board."""

    agent: str
    correlation_id: str
    trigger_type: str
    started_at: datetime
    schedule_id: str | None = None


@dataclass(frozen=True, slots=True)
class ContextScope:
    """The part of the board worth reading at all. What lies outside it costs nothing."""

    type_names: frozenset[str] | None = None
    correlation_id: str | None = None
    since: datetime | None = None
    newest: int | None = None
    """Of each type, only this many of the artifacts that every other filter lets through."""

    def __and__(self, other: "ContextScope") -> "ContextScope":
        named = [scope.type_names for scope in (self, other) if scope.type_names is not None]
        correlations = {self.correlation_id, other.correlation_id} - {None}
        if len(correlations) > 1:
            named.append(frozenset())
        return ContextScope(
            frozenset.intersection(*named) if named else None,
            self.correlation_id or other.correlation_id,
            max((scope.since for scope in (self, other) if scope.since), default=None),
            min((s.newest for s in (self, other) if s.newest is not None), default=None),
        )


class ContextProvider:
    """Subclass this and override either method, or both. They run off the event loop."""

    def scope(self, request: ContextRequest) -> ContextScope:
        """Where to look. Called once an attempt."""
        return ContextScope()

    def allows(self, artifact: Artifact[Any], request: ContextRequest) -> bool:
        """Whether the agent may see this artifact. If it raises, the artifact stays hidden."""
        return True


ProviderLike: TypeAlias = ContextProvider | Callable[[Artifact[Any], ContextRequest], bool]


@dataclass(frozen=True, kw_only=True)
class FilterConfig:
    """Every field that is given must hold; within a field, any one value will do."""

    tags: Iterable[str] | None = None
    type_names: Iterable[str | type[BaseModel]] | None = None
    produced_by: Iterable[str] | None = None
    correlation_id: str | None = None


class FilteredContextProvider(ContextProvider):
    """Shows the artifacts that fit a `FilterConfig`."""

    def __init__(self, config: FilterConfig) -> None:
        self._tags = _given(config.tags, "tags")
        self._producers = _given(config.produced_by, "produced_by")
        types = config.type_names
        if types is not None and not isinstance(types, str):
            types = [name if isinstance(name, str) else artifact_name(name) for name in types]
        if config.correlation_id is not None:
            check_label(config.correlation_id, "correlation_id")
        self._scope = ContextScope(_given(types, "type_names"), config.correlation_id)

    def scope(self, request: ContextRequest) -> ContextScope:
        return self._scope

    def allows(self, artifact: Artifact[Any], request: ContextRequest) -> bool:
        return (self._tags is None or not self._tags.isdisjoint(artifact.tags)) and (
            self._producers is None or artifact.producer in self._producers
        )


class RecentContextProvider(ContextProvider):
    """Shows the newest `limit` artifacts of each type, those of the last `within`, or both."""

    def __init__(self, limit: int | None = None, *, within: Duration | None = None) -> None:
        if limit is None and within is None:
            raise ValueError("RecentContextProvider needs a limit, a within, or both")
        if limit is not None:
            check_count(limit, "limit")
        self._limit = limit
        self._within = None if within is None else positive_millis(within, name="within")

    def scope(self, request: ContextRequest) -> ContextScope:
        if self._within is None:
            return ContextScope(newest=self._limit)
        since = request.started_at - timedelta(milliseconds=self._within)
        return ContextScope(since=since, newest=self._limit)


class CorrelatedContextProvider(ContextProvider):
    """Shows the artifacts that share the run's correlation id."""

    def scope(self, request: ContextRequest) -> ContextScope:
        return ContextScope(correlation_id=request.correlation_id)


class _FunctionProvider(ContextProvider):
    def __init__(self, function: Callable[[Artifact[Any], ContextRequest], bool]) -> None:
        self._function = function

    def allows(self, artifact: Artifact[Any], request: ContextRequest) -> bool:
        return self._function(artifact, request)


def to_provider(provider: ProviderLike) -> ContextProvider:
    if isinstance(provider, ContextProvider):
        check_plain_function(provider.allows, "A context provider's allows()")
        check_plain_function(provider.scope, "A context provider's scope()")
        return provider
    if isinstance(provider, type) or not callable(provider):
        raise ValueError(
            "A context provider is an instance of ContextProvider, such as "
            "FilteredContextProvider(FilterConfig(...)), or a function of (artifact, request); "
            f"got {provider!r}"
        )
    check_plain_function(provider, "A context provider")
    return _FunctionProvider(provider)


def _given(labels: Iterable[Any] | None, option: str) -> frozenset[str] | None:
    return None if labels is None else to_labels(labels, option)
