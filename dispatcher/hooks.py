"""Where features, metrics, tracing and the test harness attach to the core's Python.

features.lua is the same for its scripts.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dispatcher.context.attempt import Attempt


@dataclass(slots=True)
class Hooks:
    carriers: list[Callable[[str, str], dict[str, Any]]] = field(default_factory=list)
    """Each gives fields for the `meta` of a run or artifact that is being made."""

    on_load: list[Callable[["Attempt"], None]] = field(default_factory=list)
    """Called before the handler of a run whose header is `hooked`."""

    middleware: list[Callable[["Attempt"], AbstractContextManager[object]]] = field(
        default_factory=list
    )
    """Entered in the handler's task, around the handler."""

    on_endings: list[Callable[[Sequence["Attempt"]], None]] = field(default_factory=list)
    """Called with each batch of attempts whose endings Redis has accepted."""

    def carried(self, action: str = "send", name: str = "") -> dict[str, Any]:
        """`action` is "enqueue" or "publish", and `name` the task's or the artifact type's."""
        fields: dict[str, Any] = {}
        for carrier in self.carriers:
            fields |= carrier(action, name)
        return fields
