"""Trims the blackboard."""

from collections.abc import Awaitable, Callable

from dispatcher.board.store import overview
from dispatcher.duty import Duty
from dispatcher.store.core import Store


class BoardRetention(Duty):
    def __init__(self, store: Store, restore: Callable[[], Awaitable[None]] | None) -> None:
        """`restore` stores this process's own declarations, for a namespace that has none."""
        self._store = store
        self._restore = restore

    async def step(self) -> bool:
        # Trimming by the defaults would remove what this app has asked to keep for longer.
        more, declared = await overview.trim(self._store, if_declared=self._restore is not None)
        if self._restore is None or declared:
            return more
        await self._restore()
        return True
