"""Checks arguments against the schemas that workers publish, for callers without the handlers."""

import functools
import time
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_core import SchemaError

from dispatcher.errors import InvalidArguments
from dispatcher.model import shapes
from dispatcher.model.contract import Contract, digest_of
from dispatcher.model.payloads import dump_arguments, load_value
from dispatcher.store.core import Store

_TRUSTED_SECONDS = 5.0


class Contracts:
    """Remembered contracts may accept, but only fresh ones refuse: a deploy may have changed them.

    In a deploy a task has several, and arguments need fit only one. A task that no worker has
    published has none. Its runs are accepted, and wait.
    """

    def __init__(self) -> None:
        self._remembered: dict[str, tuple[list[bytes], float]] = {}

    async def dump(
        self, store: Store, task: str, arguments: Mapping[str, Any]
    ) -> tuple[bytes, dict[str, Any]]:
        """The arguments as JSON, and the header's fields for them. Raises `InvalidArguments`."""
        payload, fields = dump_arguments(task, arguments), shapes.fields_for(task, arguments)
        schemas, expires_at = self._remembered.get(task, ([], 0.0))
        try:
            if time.monotonic() < expires_at:
                return payload, fields | _check(task, payload, schemas)
        except InvalidArguments:
            pass
        return payload, fields | _check(task, payload, await self._read(store, task))

    async def is_published(self, store: Store, task: str) -> bool:
        return bool(await self._read(store, task))

    async def schema(self, store: Store, task: str) -> dict[str, Any] | None:
        """The JSON Schema of its arguments. In a deploy, that of any one of its versions."""
        readable = (each for each in await self._read(store, task) if _parse(each)[0])
        return next(map(load_value, readable), None)

    async def _read(self, store: Store, task: str) -> list[bytes]:
        # As patient as the write that follows, or a failover would fail the enqueue here.
        patience = store.settings.resend_for / 1000
        _, schemas = await store.call("read_contracts", {"name": task}, patience=patience)
        if schemas:
            self._remembered[task] = schemas, time.monotonic() + _TRUSTED_SECONDS
        else:
            self._remembered.pop(task, None)
        return schemas


def _check(task: str, payload: bytes, schemas: Sequence[bytes]) -> dict[str, str]:
    refusals = []
    for contract, digest in map(_parse, schemas):
        if contract is None:
            return {}
        try:
            contract.check(task, payload)
        except InvalidArguments as refusal:
            refusals.append(refusal)
        else:
            return {"signature": digest}
    if refusals:
        raise min(refusals, key=lambda refusal: len(refusal.problems))
    return {}


@functools.lru_cache(maxsize=1024)
def _parse(schema: bytes) -> tuple[Contract | None, str]:
    """A schema that cannot be read must not block its task: the worker checks again anyway."""
    try:
        return Contract(load_value(schema)), digest_of(schema)
    except (SchemaError, ValueError, TypeError, AttributeError):
        return None, ""
