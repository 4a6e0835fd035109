"""Turns the entries of the inbox stream into runs. It needs none of the handlers."""

import contextlib

from dispatcher.model.inbox import read_entry
from dispatcher.store import inbox
from dispatcher.store.core import Store
from dispatcher.worker.intake import Intake


class Inbox(Intake):
    interval = 4.0

    def __init__(self, store: Store) -> None:
        super().__init__()
        self._store = store

    async def take(self) -> tuple[int, int]:
        store = self._store
        # A plain command first: the harness steps often, and on fakeredis a script is slow.
        if not await inbox.has_entries(store):
            return 0, 0
        limit = store.settings.max_payload_bytes
        read = {id: read_entry(fields, limit) for id, fields in (await inbox.read(store)).items()}
        return max(len(read), 1), await inbox.take(store, read) if read else 0

    async def listen(self) -> None:
        with contextlib.suppress(inbox.WrongType):  # the next step reports it
            await inbox.wait_for_entry(self._store, self.interval)
