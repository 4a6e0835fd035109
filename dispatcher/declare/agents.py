"""An app's agents."""

from typing import Any

from dispatcher.declare.registry import Registry


class AgentsMixin(Registry):
    _context_provider: Any
    _model: Any
