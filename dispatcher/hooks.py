"""Where metrics, tracing and the test harness attach to the machinery."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True)
class Hooks:
    """The attempts passed to these are `dispatcher.context.attempt.Attempt`s."""

    around_attempt: list[Callable[[Any], AbstractContextManager[object]]] = field(
        default_factory=list
    )
    """Entered in the handler's task, around the handler."""

    on_endings: list[Callable[[Sequence[Any]], None]] = field(default_factory=list)
    """Called with each batch of attempts whose endings Redis has accepted."""

    carriers: list[Callable[[str, str], dict[str, Any]]] = field(default_factory=list)
    """Each gives fields for the `meta` of a run or artifact that is being made."""

    def carried(self, action: str = "send", name: str = "") -> dict[str, Any]:
        """`action` is "enqueue" or "publish", and `name` the task's or the artifact type's."""
        fields: dict[str, Any] = {}
        for carrier in self.carriers:
            fields |= carrier(action, name)
        return fields
