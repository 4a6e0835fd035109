"""Checks arguments against the schemas that workers publish, for callers without the handlers."""

import contextlib
import functools
import time
from collections.abc import Mapping
from typing import Any

from pydantic_core import SchemaError

from dispatcher.errors import InvalidArguments
from dispatcher.model.contract import Contract
from dispatcher.model.payloads import dump_arguments, load_value
from dispatcher.store.core import Store

_TRUSTED_SECONDS = 5.0


class Contracts:
    """A remembered contract may accept, but only a fresh one refuses: a deploy may have changed it.

    A task that no worker has published has no contract. Its runs are accepted, and wait.
    """

    def __init__(self) -> None:
        self._remembered: dict[str, tuple[Contract, float]] = {}

    async def dump(self, store: Store, task: str, arguments: Mapping[str, Any]) -> bytes:
        """The arguments as JSON. Raises `InvalidArguments`."""
        payload = dump_arguments(task, arguments)
        contract, expires_at = self._remembered.get(task, (None, 0.0))
        if contract is not None and time.monotonic() < expires_at:
            with contextlib.suppress(InvalidArguments):
                contract.check(task, payload)
                return payload
        if contract := await self._read(store, task):
            contract.check(task, payload)
        return payload

    async def _read(self, store: Store, task: str) -> Contract | None:
        # As patient as the write that follows, or a failover would fail the enqueue here.
        patience = store.settings.resend_for / 1000
        _, attached = await store.call("read_tasks", {"name": task}, patience=patience)
        if contract := _parse(attached[0]) if attached and attached[0] else None:
            self._remembered[task] = contract, time.monotonic() + _TRUSTED_SECONDS
        else:
            self._remembered.pop(task, None)
        return contract


@functools.lru_cache(maxsize=1024)
def _parse(schema: bytes) -> Contract | None:
    """A schema that cannot be read must not block its task: the worker checks again anyway."""
    try:
        return Contract(load_value(schema))
    except (SchemaError, ValueError, TypeError, AttributeError):
        return None
