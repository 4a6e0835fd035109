"""Removes a namespace that was made only for a test."""

import re

from dispatcher.store.core import Store


async def erase_namespace(store: Store) -> None:
    pattern, cursor = re.sub(r"([*?\[\]\\])", r"\\\1", store.key("")) + "*", 0
    while True:
        cursor, keys = await store.link.send(("SCAN", cursor, "MATCH", pattern, "COUNT", 1000))
        if keys:
            await store.link.send(("UNLINK", *keys))
        if int(cursor) == 0:
            return
