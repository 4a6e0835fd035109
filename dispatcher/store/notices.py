"""Waits for runs to end. However many are awaited on an event loop, one connection listens."""

import asyncio
import contextlib
import contextvars
import math
import time
from collections.abc import Sequence
from operator import itemgetter
from typing import Any, Literal, TypeAlias

from dispatcher.duty import RETRY_SECONDS, being_cancelled, stop_all
from dispatcher.errors import DispatcherError, RedisUnavailable, RunNotFound
from dispatcher.model.ids import new_id
from dispatcher.model.records import RunStatus
from dispatcher.store.core import Store
from dispatcher.store.sharing import BATCH_ITEMS, SharedCall

# A notice is only a hint, which a dropped connection can lose. So the listener also goes round all
# that is awaited, a batch at a time.
_ASK_AGAIN_SECONDS = 2.0
_SECONDS_BETWEEN_BATCHES = 0.2
_LISTEN_SECONDS = 1.0

_Look: TypeAlias = tuple[RunStatus | Literal["missing"], bytes | None]
_UNFINISHED = "waiting", "running"


async def _watch_batch(store: Store, watched: Sequence[tuple[str, str]]) -> list[_Look]:
    """For each run and listener: the status, and the result if it has ended."""
    looks: list[_Look] = []
    while rest := watched[len(looks) :]:
        ids, listeners = zip(*rest, strict=True)
        answer, attached = await store.call(
            "watch", {"ids": ids, "listeners": listeners}, patience=0
        )
        results = iter(attached)
        for status in answer["statuses"]:
            looks.append((status, None if status in (*_UNFINISHED, "missing") else next(results)))
    return looks


_watch: SharedCall[tuple[str, str], _Look] = SharedCall(
    _watch_batch, payload_of=lambda _: b"", id_of=itemgetter(0), is_repeatable=True
)


class _Listener:
    def __init__(self, store: Store) -> None:
        self.id = new_id()
        self.waiters: dict[str, set[asyncio.Event]] = {}
        self.tasks: list[asyncio.Task[None]] = []
        self.heard_at = 0.0
        """When its round last had an answer from Redis."""
        self._store = store

    def start(self) -> None:
        for number, loop in enumerate((self._listen, self._go_round)):
            if number == len(self.tasks) or self.tasks[number].done():
                # It serves every waiter, so it must not carry the context of the first.
                task = asyncio.create_task(loop(), context=contextvars.Context())
                self.tasks[number : number + 1] = [task]

    async def _listen(self) -> None:
        key = self._store.key("notices", self.id)
        command = "BLMPOP", _LISTEN_SECONDS, 1, key, "LEFT", "COUNT", BATCH_ITEMS
        while self.waiters and not being_cancelled():
            try:
                popped: Any = await self._store.link.send(command, blocks=_LISTEN_SECONDS)
                self.wake([id.decode() for id in popped[1]] if popped else [])
            except DispatcherError:  # the round meets it too
                await asyncio.sleep(RETRY_SECONDS)

    async def _go_round(self) -> None:
        while self.waiters and not being_cancelled():
            await asyncio.sleep(_ASK_AGAIN_SECONDS)
            ids = list(self.waiters)
            for first in range(0, len(ids), BATCH_ITEMS):
                await asyncio.sleep(_SECONDS_BETWEEN_BATCHES if first else 0)
                batch = [id for id in ids[first : first + BATCH_ITEMS] if id in self.waiters]
                try:
                    looks = await _watch_batch(self._store, [(id, self.id) for id in batch])
                except DispatcherError:  # for the waiters to meet, and to report
                    self.wake(ids)
                    break
                self.heard_at = time.monotonic()
                self.wake(
                    [id for id, x in zip(batch, looks, strict=True) if x[0] not in _UNFINISHED]
                )

    def wake(self, ids: Sequence[str]) -> None:
        for id in ids:
            for waiter in self.waiters.get(id, ()):
                waiter.set()


class Notices:
    def __init__(self) -> None:
        self._listeners: dict[tuple[Store, asyncio.AbstractEventLoop], _Listener] = {}

    async def ending(self, store: Store, id: str, timeout: float | None) -> tuple[RunStatus, bytes]:
        """The run's final status and stored result. It asks at least once, whatever the timeout."""
        listener, noticed = self._listener(store), asyncio.Event()
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        listener.waiters.setdefault(id, set()).add(noticed)
        status, heard_at = None, time.monotonic()
        try:
            while True:
                noticed.clear()
                try:
                    status, result = await _watch(store, (id, listener.id))
                    heard_at, pause = time.monotonic(), math.inf
                except RedisUnavailable:
                    patience = max(heard_at, listener.heard_at) + store.settings.resend_for / 1e3
                    if time.monotonic() >= min(deadline, patience):
                        raise
                    result, pause = None, RETRY_SECONDS
                if status == "missing":
                    raise RunNotFound(id)
                if status is not None and result is not None:
                    return status, result
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimeoutError(f"Run {id} is still {status} after {timeout:g} s.")
                listener.start()
                pause = min(left, pause)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(None if pause == math.inf else pause):
                        await noticed.wait()
        finally:
            listener.waiters[id].discard(noticed)
            if not listener.waiters[id]:
                del listener.waiters[id]

    async def aclose(self) -> None:
        loop = asyncio.get_running_loop()
        mine = [self._listeners.pop(owner) for owner in list(self._listeners) if owner[1] is loop]
        await stop_all(task for listener in mine for task in listener.tasks)
        for listener in mine:
            listener.wake(list(listener.waiters))  # whoever still waits starts it again

    def _listener(self, store: Store) -> _Listener:
        owner = store, asyncio.get_running_loop()
        if owner not in self._listeners:
            for other in list(self._listeners):
                if other[1].is_closed():
                    self._listeners.pop(other, None)
            self._listeners[owner] = _Listener(store)
        return self._listeners[owner]
