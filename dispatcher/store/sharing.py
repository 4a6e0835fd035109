"""Lets concurrent writes share a call to Redis, with no timer.

A write goes at once while none of its kind is under way. Otherwise it goes at the next turn of the
event loop, together with whatever else has come by then. So no write waits for another's answer.

Callers that write again as soon as they are answered would move in step, and leave Redis and this
process to wait for each other in turn. So a large call answers in two halves, unless
several others are under way.
"""

import asyncio
import contextvars
import copy
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

from dispatcher.errors import OutcomeUnknown, RedisUnusable
from dispatcher.store.core import Store
from dispatcher.store.direct import must_block

BATCH_ITEMS = 1000
BATCH_BYTES = 4 * 1024 * 1024
_LEAST_FOR_TWO_HALVES = 48

Item = TypeVar("Item")
Answer = TypeVar("Answer")
_Owner: TypeAlias = tuple[Store, asyncio.AbstractEventLoop]


def in_batches(
    items: Sequence[Item], payload_of: Callable[[Item], bytes], most: int = BATCH_ITEMS
) -> Iterator[Sequence[Item]]:
    """As many at a time as one call may carry, by count and by bytes."""
    start = size = 0
    for index, item in enumerate(items):
        if index - start == most or size > BATCH_BYTES:
            yield items[start:index]
            start, size = index, 0
        size += len(payload_of(item))
    if items:
        yield items[start:]


class _Traffic:
    """The writes of one kind, to one store, on one event loop."""

    __slots__ = ("senders", "waiting")

    def __init__(self) -> None:
        self.senders: set[object] = set()
        self.waiting: list[tuple[Any, asyncio.Future[Any]]] = []


class SharedCall(Generic[Item, Answer]):
    def __init__(
        self,
        send: Callable[[Store, Sequence[Item]], Awaitable[Sequence[Answer]]],
        *,
        payload_of: Callable[[Item], bytes],
        id_of: Callable[[Item], str],
        is_repeatable: bool,
    ) -> None:
        """`send` makes one call. Items are repeatable if they may be sent again in another."""
        self._send = send
        self._payload_of = payload_of
        self._id_of = id_of
        self._is_repeatable = is_repeatable
        self._traffic: dict[_Owner, _Traffic] = {}

    async def __call__(self, store: Store, item: Item) -> Answer:
        if must_block():
            return (await self._send(store, (item,)))[0]
        owner = store, (loop := asyncio.get_running_loop())
        if (traffic := self._traffic.get(owner)) is None:
            self._traffic[owner] = traffic = _Traffic()
            traffic.senders.add(self)
            try:
                return (await self._send(store, (item,)))[0]
            finally:
                self._leave(owner, self)
        if not traffic.waiting:
            # It serves several callers, so it must carry the context of none.
            task = asyncio.Task(self._send_waiting(owner), loop=loop, context=contextvars.Context())
            traffic.senders.add(task)
            task.add_done_callback(lambda done: self._leave(owner, done))
        answer: asyncio.Future[Answer] = loop.create_future()
        traffic.waiting.append((item, answer))
        return await answer

    def _leave(self, owner: _Owner, sender: object) -> None:
        (senders := self._traffic[owner].senders).discard(sender)
        if not senders:
            for _, answer in self._traffic.pop(owner).waiting:  # their sender was cancelled
                answer.cancel()

    async def _send_waiting(self, owner: _Owner) -> None:
        traffic = self._traffic[owner]
        waiting, traffic.waiting = [each for each in traffic.waiting if not each[1].done()], []
        # One after another, which keeps the callers' order.
        try:
            for batch in in_batches(waiting, lambda each: self._payload_of(each[0])):
                await self._answer(owner, [each for each in batch if not each[1].done()])
        except BaseException:
            for _, answer in waiting:
                answer.cancel()
            raise

    async def _answer(
        self, owner: _Owner, batch: list[tuple[Item, asyncio.Future[Answer]]]
    ) -> None:
        try:
            answers = await self._send(owner[0], [item for item, _ in batch]) if batch else ()
        except Exception as error:
            # A script that has failed may have met one bad record, which is not the others' fault.
            if isinstance(error, RedisUnusable) and self._is_repeatable and len(batch) > 1:
                for each in batch:
                    await self._answer(owner, [each])
            for item, answer in batch:
                if not answer.done():
                    answer.set_exception(self._error_for(item, error))
        else:
            others = len(self._traffic[owner].senders) - 1
            half = len(batch) // 2 if others <= 1 and len(batch) >= _LEAST_FOR_TWO_HALVES else None
            for count, ((_, answer), value) in enumerate(zip(batch, answers, strict=True)):
                if count == half:
                    await asyncio.sleep(0)
                if not answer.done():
                    answer.set_result(value)

    def _error_for(self, item: Item, error: Exception) -> Exception:
        if isinstance(error, OutcomeUnknown):
            id = self._id_of(item)
            text = str(error).removesuffix(f" Its id is {error.id}.")
            return OutcomeUnknown(f"{text} Its id is {id}.", id)
        return copy.copy(error)
