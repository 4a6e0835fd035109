"""Campaigns for leadership, and keeps the app's declared schedules in Redis."""

import asyncio
import logging
import os
import secrets
import socket
from collections.abc import Awaitable, Callable

from dispatcher.duty import Duty
from dispatcher.errors import RedisUnavailable
from dispatcher.logs import log_event
from dispatcher.release import ABILITIES, VERSION
from dispatcher.store.core import Store
from dispatcher.store.link import ANSWER_TIMEOUT

Declare = Callable[[int | None], Awaitable[int | None]]
"""Stores the declarations, under an earlier start's stamp if given, and returns the stamp."""

_SHORTEST_WAIT = 0.01


class Election(Duty):
    def __init__(self, store: Store, declare: Declare | None) -> None:
        self.holder = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(4)}"
        self.term: int | None = None
        """None while this scheduler is a standby."""
        self.leading = asyncio.Event()
        self._store = store
        self._declare = declare
        self._stamp: int | None = None
        self._must_restore = False
        self._lease = store.settings.leader_lease
        self.interval = min(self._lease / 5000, 1.0)
        self._vacant_in = self.interval

    async def start(self) -> None:
        """Declarations are stored at the start, so that a standby's are never newer than it is."""
        if self._declare is not None:
            self._stamp = await self._declare(None)
        else:
            await self._store.now()

    async def step(self) -> bool:
        request = {"holder": self.holder, "lease": self._lease}
        request |= {"version": VERSION, "abilities": ABILITIES}
        timeout = min(self._lease / 2000, ANSWER_TIMEOUT)
        try:
            answer = (
                await self._store.call("campaign", request, patience=0, timeout=timeout)
            ).answer
        except RedisUnavailable:
            self.stand_by()
            raise
        self._vacant_in = answer.get("vacant_in", self._lease) / 1000
        if "term" not in answer:
            self.stand_by()
        elif answer["term"] != self.term:
            self.term = answer["term"]
            self.leading.set()
            log_event(logging.INFO, "leading", scheduler=self.holder, term=self.term)

        # Redis has lost what this scheduler declared, and no later start has replaced it.
        if self._declare and self._stamp:
            self._must_restore |= answer["declaration"] < self._stamp
            if self._must_restore:
                log_event(logging.WARNING, "restoring_declarations")
                await self._declare(self._stamp)
                self._must_restore = False
        return False

    async def wait(self) -> None:
        if self.term is None and self._vacant_in > self.interval:
            await self._store.wait_for_hint("standby", self.interval)
        else:
            await asyncio.sleep(max(min(self.interval, self._vacant_in), _SHORTEST_WAIT))

    def stand_by(self) -> None:
        if self.term is not None:
            log_event(logging.WARNING, "standing_by", scheduler=self.holder, term=self.term)
        self.term = None
        self.leading.clear()

    async def aclose(self) -> None:
        self.term = None
        request = {"holder": self.holder, "resign": True}
        await self._store.call("campaign", request, patience=0, timeout=1)
