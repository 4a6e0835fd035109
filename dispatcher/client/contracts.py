"""Checks arguments against the schemas that workers publish, for callers without the handlers."""

from collections.abc import Mapping
from typing import Any

from dispatcher.model.payloads import dump_arguments
from dispatcher.store.core import Store


class Contracts:
    async def dump(self, store: Store, task: str, arguments: Mapping[str, Any]) -> bytes:
        """The arguments as JSON. Raises `InvalidArguments`."""
        return dump_arguments(task, arguments)
