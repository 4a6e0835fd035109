"""Artifacts that have no id yet, in the form that `publishing.publish` takes in Lua."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import orjson

from dispatcher.hooks import Hooks
from dispatcher.model.payloads import check_size
from dispatcher.store.core import Blobs
from dispatcher.store.endings import WriteKind

Draft: TypeAlias = tuple[str, str, bytes, bytes]
"""The type with any key, the correlation id, the rest of the envelope, and the payload."""

BYTES_OF_AN_ENVELOPE = 256


class Drafter:
    """Makes one producer's drafts of one type. What they share is encoded once."""

    def __init__(
        self,
        type_name: str,
        producer: str,
        tags: frozenset[str],
        hooks: Hooks,
        max_bytes: int,
        *,
        correlation_id: str | None = None,
        key: str | None = None,
        key_ttl: int | None = None,
    ) -> None:
        self.overhead = BYTES_OF_AN_ENVELOPE + sum(map(len, tags))
        """What a draft counts for beside its payload, toward the limit on a run's outputs."""
        self.type_name = type_name
        self._hooks = hooks
        self._max_bytes = max_bytes
        self._correlation_id = correlation_id
        self._label = type_name if key is None else f"{type_name}\t{key}\t{key_ttl}"
        self._shared = b'"producer":%b' % orjson.dumps(producer)
        if tags:
            self._shared += b',"tags":%b' % orjson.dumps(sorted(tags))

    def draft(
        self,
        payload: bytes,
        inherited_id: str,
        depth: int = 0,
        run_id: str | None = None,
        passed_down: Mapping[str, Any] | None = None,
    ) -> Draft:
        """`inherited_id` is its correlation id, unless the drafter was given one."""
        if len(payload) > self._max_bytes:
            check_size(payload, self._max_bytes, f"This {self.type_name}")
        shared = self._shared
        if (passed_down or self._hooks.carriers) and (
            carried := {**(passed_down or {}), **self._hooks.carried("publish", self.type_name)}
        ):
            shared += b',"carried":%b' % orjson.dumps(carried)
        about = b'{%b,"depth":%d,"run_id":%b}' % (shared, depth, orjson.dumps(run_id))
        return self._label, self._correlation_id or inherited_id, about, payload


def pack(drafts: Sequence[Draft], blobs: Blobs) -> dict[str, Any]:
    """One or more drafts, by column: Lua reads a few lists far quicker than many small tables."""
    labels, correlation_ids, abouts, payloads = zip(*drafts, strict=True)
    first = len(blobs) + 1
    blobs += abouts + payloads
    return {"labels": labels, "correlation_ids": correlation_ids, "first": first}


ARTIFACTS = WriteKind("artifacts", pack)
