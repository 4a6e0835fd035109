"""What cadence keeps in a run's header."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

from dispatcher.model.header import Header


class CadenceHeader(Header):
    idle_streak: int = 0
    tracked: Sequence[str] = ()
    trackers: Sequence[str] = ()
    pace: Mapping[str, Any] = MappingProxyType({})
    keep_warm: bool = False
    has_watch: bool = False
    watched: str | None = None
    watching: str | None = None
