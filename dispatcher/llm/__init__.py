"""Agents that a language model runs. Importing this package does not need the `llm` extra."""

import importlib
from typing import TYPE_CHECKING

from dispatcher.errors import MissingExtra
from dispatcher.llm.approvals import ApprovalInfo, ApprovalNotFound
from dispatcher.llm.artifacts import ApprovalAnswered, ApprovalRequested, EventResolved

if TYPE_CHECKING:
    from dispatcher.llm.durability import DispatcherDurability
    from dispatcher.llm.tools import needs_approval
else:
    _IN_THE_EXTRA = {"DispatcherDurability": "durability", "needs_approval": "tools"}

    def __getattr__(name: str) -> object:
        if name not in _IN_THE_EXTRA:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        try:
            return getattr(importlib.import_module(f"{__name__}.{_IN_THE_EXTRA[name]}"), name)
        except ImportError as error:
            raise MissingExtra(name, "llm") from error


__all__ = [
    "ApprovalAnswered",
    "ApprovalInfo",
    "ApprovalNotFound",
    "ApprovalRequested",
    "DispatcherDurability",
    "EventResolved",
    "needs_approval",
]
