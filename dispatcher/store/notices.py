"""Waits for runs to end. However many are awaited on an event loop, one connection listens."""

import asyncio
import contextlib
import contextvars
import time

from dispatcher.duty import RETRY_SECONDS, being_cancelled, stop_all
from dispatcher.errors import DispatcherError, RedisUnavailable
from dispatcher.model.ids import new_id
from dispatcher.model.records import RunStatus
from dispatcher.store import runs
from dispatcher.store.core import Store

# A notice is only a hint, which a dropped connection can lose.
_ASK_AGAIN_SECONDS = 2.0
_LISTEN_SECONDS = 1.0


class _Listener:
    def __init__(self, store: Store) -> None:
        self.id = new_id()
        self.waiters: dict[str, set[asyncio.Event]] = {}
        self.task: asyncio.Task[None] | None = None
        self._store = store

    def start(self) -> None:
        # It serves every waiter, so it must not carry the context of the first.
        if self.task is None or self.task.done():
            self.task = asyncio.create_task(self._listen(), context=contextvars.Context())

    async def _listen(self) -> None:
        while self.waiters and not being_cancelled():
            try:
                for id in await runs.next_notices(self._store, self.id, _LISTEN_SECONDS):
                    for waiter in self.waiters.get(id, ()):
                        waiter.set()
            except DispatcherError:  # the waiters meet it too, and report it
                await asyncio.sleep(RETRY_SECONDS)


class Notices:
    def __init__(self) -> None:
        self._listeners: dict[tuple[Store, asyncio.AbstractEventLoop], _Listener] = {}

    async def ending(self, store: Store, id: str, timeout: float | None) -> tuple[RunStatus, bytes]:
        """The run's final status and stored result. It asks at least once, whatever the timeout."""
        listener, noticed = self._listener(store), asyncio.Event()
        deadline = float("inf") if timeout is None else time.monotonic() + timeout
        listener.waiters.setdefault(id, set()).add(noticed)
        status, heard_at = None, time.monotonic()
        try:
            while True:
                noticed.clear()
                try:
                    status, result = await runs.watch(store, id, listener.id)
                    heard_at, pause = time.monotonic(), _ASK_AGAIN_SECONDS
                except RedisUnavailable:
                    if time.monotonic() >= min(
                        deadline, heard_at + store.settings.resend_for / 1e3
                    ):
                        raise
                    result, pause = None, RETRY_SECONDS
                if status is not None and result is not None:
                    return status, result
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimeoutError(f"Run {id} is still {status} after {timeout:g} s.")
                listener.start()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(left, pause)):
                        await noticed.wait()
        finally:
            listener.waiters[id].discard(noticed)
            if not listener.waiters[id]:
                del listener.waiters[id]

    async def aclose(self) -> None:
        loop = asyncio.get_running_loop()
        mine = [self._listeners.pop(owner) for owner in list(self._listeners) if owner[1] is loop]
        await stop_all(listener.task for listener in mine if listener.task)

    def _listener(self, store: Store) -> _Listener:
        owner = store, asyncio.get_running_loop()
        if owner not in self._listeners:
            for other in list(self._listeners):
                if other[1].is_closed():
                    self._listeners.pop(other, None)
            self._listeners[owner] = _Listener(store)
        return self._listeners[owner]
