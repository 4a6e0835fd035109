"""Turns the entries of the inbox stream into runs. It needs none of the handlers."""

import contextlib

from dispatcher.duty import Duty
from dispatcher.errors import Conflict
from dispatcher.inbox import store as inbox
from dispatcher.inbox.entries import read_entry
from dispatcher.model.submissions import Submission
from dispatcher.runtime import Feature
from dispatcher.store import fleet
from dispatcher.store.core import Store, WrongType
from dispatcher.worker.intake import Intake


class Inbox(Feature):
    def worker_duties(self) -> list[Duty]:
        return [InboxIntake(self.runtime.store)]


class InboxIntake(Intake):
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
        for id, entry in read.items():
            try:
                await fleet.require_for(store, (entry.spec,))
            except Conflict as refusal:
                read[id] = Submission({"task": entry.spec["task"]}, entry.arguments, str(refusal))
        return max(len(read), 1), await inbox.take(store, read) if read else 0

    async def listen(self) -> None:
        with contextlib.suppress(WrongType):  # the next step reports it
            await inbox.wait_for_entry(self._store, self.interval)
