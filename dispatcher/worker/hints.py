"""Listens for Redis's word that there is work, or something to cancel.

A hint can be lost, so each wait also ends by itself, and the worker then looks anyway.
"""

import asyncio

from dispatcher.duty import RETRY_SECONDS, Duty, Outage
from dispatcher.store.core import Store
from dispatcher.worker.exchange import Exchange

_BUSY_SECONDS = 0.02


class _Hints(Duty):
    def __init__(self, store: Store, exchange: Exchange) -> None:
        self._store = store
        self._exchange = exchange


class WorkHints(_Hints):
    """One hint wakes one worker of a pool, so only a worker with room may take it."""

    def __init__(self, store: Store, exchange: Exchange, *, claims_ahead: bool) -> None:
        super().__init__(store, exchange)
        self._claims_ahead = claims_ahead and not store.link.address.is_fake
        self._outage = Outage("worker")

    async def step(self) -> bool:
        exchange = self._exchange
        await exchange.hungry.wait()
        if exchange.session is None:
            await asyncio.sleep(RETRY_SECONDS)
        # Room for one run is never set aside: a run may fall due without any hint.
        elif self._claims_ahead and exchange.room > 1:
            await exchange.claim_on_hint(exchange.session, self.interval, self._outage)
            return True
        elif exchange.room > 0:
            pool = exchange.session.pool
            if await self._store.wait_for_hint(pool, self.interval) and not exchange.room:
                await self._store.hint(pool)
        exchange.look_for_work()
        return True


class CancelHints(_Hints):
    interval = 2.0

    async def step(self) -> bool:
        exchange = self._exchange
        if exchange.session is None:
            await asyncio.sleep(RETRY_SECONDS)
            return True
        hinted = await self._store.wait_for_hint(exchange.session.id, self.interval)
        if hinted or exchange.attempts.running:
            exchange.ask_for_news()
        return True


class ProcessHints(_Hints):
    """Hears of runs that need a process, which a worker that had no idle one has passed over."""

    async def step(self) -> bool:
        exchange = self._exchange
        await exchange.hungry.wait()
        if exchange.session is None or exchange.idle_processes == 0:
            await asyncio.sleep(_BUSY_SECONDS)
            return True
        name = f"{exchange.session.pool}:process"
        if await self._store.wait_for_hint(name, self.interval):
            if exchange.idle_processes and exchange.room > 0:
                exchange.look_for_work()
            else:
                await self._store.hint(name)
                await asyncio.sleep(_BUSY_SECONDS)
        return True
