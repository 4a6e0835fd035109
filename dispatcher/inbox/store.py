"""The inbox: a stream that any Redis client may add to. It holds only entries that have no run."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from dispatcher.inbox.entries import FIELDS, run_id_for
from dispatcher.model.ids import new_id
from dispatcher.model.options import MAX_KEY_LENGTH
from dispatcher.model.submissions import Submission
from dispatcher.model.user_headers import MAX_BYTES as MAX_HEADER_BYTES
from dispatcher.store.core import Store, WrongType, without_none
from dispatcher.store.link import Command
from dispatcher.store.sharing import BATCH_BYTES

BATCH = 500


async def has_entries(store: Store) -> bool:
    return bool(await _send(store, ("XLEN", store.key("inbox"))))


async def wait_for_entry(store: Store, seconds: float) -> bool:
    key, millis = store.key("inbox"), round(seconds * 1000)
    command = ("XREAD", "COUNT", 1, "BLOCK", millis, "STREAMS", key, "0-0")
    return bool(await _send(store, command, seconds))


async def read(store: Store) -> dict[str, list[tuple[bytes, bytes]]]:
    """The names and values of the oldest entries, by entry id."""
    request = {
        "count": BATCH,
        "bytes": BATCH_BYTES,
        # However low the limit on arguments, no other value may be cut to one that is valid.
        "longest": max(store.settings.max_payload_bytes, 8 * MAX_KEY_LENGTH, 8 * MAX_HEADER_BYTES),
        "most_fields": len(FIELDS),
    }
    answer, attached = await store.call("inbox/read", request, patience=0)
    entries, parts = {}, iter(attached)
    for size in answer["sizes"]:
        id, *fields = islice(parts, size + 1)
        entries[id.decode()] = list(zip(fields[::2], fields[1::2], strict=True))
    return entries


async def take(store: Store, submissions: Mapping[str, Submission]) -> int:
    """Returns how many of the entries were still there."""
    entries = [
        without_none({"entry": id, "id": run_id_for(id), "spec": each.spec, "error": each.error})
        for id, each in submissions.items()
    ]
    blobs = [each.arguments for each in submissions.values()]
    request = {"entries": entries, "spare": new_id()}
    return int((await store.call("inbox/take", request, blobs, patience=0)).answer["taken"])


async def _send(store: Store, command: Command, blocks: float = 0) -> Any:
    try:
        return await store.read_foreign(command, blocks)
    except WrongType:
        key = store.key("inbox")
        raise WrongType(f"{key} is not a stream. Delete it, and add entries with XADD.") from None
