"""Sends the commits of all runs to Redis: those that gather during one call share the next."""

import asyncio
import contextvars
import itertools
from collections import deque
from collections.abc import Callable
from typing import Any, Self

from dispatcher.context.attempt import Attempt
from dispatcher.duty import Outage
from dispatcher.errors import RedisUnavailable
from dispatcher.steps.outputs import Outputs
from dispatcher.store.core import Blobs, Store
from dispatcher.store.endings import Ending, pack_writes
from dispatcher.store.fleet import require_ability
from dispatcher.store.runs import RunGroup, pack_groups

_MOST_BYTES_IN_A_CALL = 4 * 1024 * 1024
_MOST_RECORDS_IN_A_CALL = 1000
_call_numbers = itertools.count(1)

Outcome = dict[str, Any]
"""One of commit.lua's, with the `value` that goes with an `entry`."""
_STORED: Outcome = {}


class Commit:
    __slots__ = ("attempt", "children", "effects", "entries", "inputs", "on_answer", "size", "wait")

    def __init__(
        self, attempt: Attempt, inputs: str, effects: Ending, on_answer: Callable[[Self], None]
    ) -> None:
        self.attempt, self.inputs, self.effects = attempt, inputs, effects
        self.on_answer, self.size = on_answer, 0
        self.entries: list[tuple[str, str, bytes | None]] = []
        """Each field with its entry and its value."""
        self.wait: dict[str, Any] | None = None
        self.children: list[RunGroup] | None = None

    def add(self, outputs: Outputs) -> None:
        outputs.write(self.effects)
        self.size += outputs.size

    def describe(self, blobs: Blobs) -> list[Any]:
        """As a list, which Lua reads far quicker than a table with names."""
        attempt = self.attempt
        described: list[Any] = [attempt.id, attempt.claim.token, self.inputs, self.wait or False]
        if self.wait and self.children is not None:
            described[-1] = self.wait | {"children": pack_groups(self.children, blobs)}
        for field, entry, value in self.entries:
            described += field, entry, value is not None and blobs.add(value)
        return described


class Committer:
    """One call at a time, so that each run's commits arrive in their order."""

    def __init__(self, store: Store, loop: asyncio.AbstractEventLoop) -> None:
        self.store, self.loop = store, loop
        self._waiting: deque[tuple[Commit, asyncio.Future[Outcome]]] = deque()
        self._sender: asyncio.Task[None] | None = None
        self._looking = asyncio.Lock()

    async def require_fleet(self) -> None:
        """Release 0.1 would hand a half-finished run to a worker that starts it from nothing."""
        async with self._looking:
            await require_ability(self.store, "steps", "A step or a wait")

    def submit(self, commit: Commit) -> asyncio.Future[Outcome]:
        loop = self.loop
        self._waiting.append((commit, outcome := loop.create_future()))
        if self._sender is None:
            # In no attempt's context, since it serves them all.
            self._sender = asyncio.Task(self._send_all(), loop=loop, context=contextvars.Context())
        return outcome

    async def _send_all(self) -> None:
        try:
            while self._waiting:
                batch = self._take_batch()
                try:
                    outcomes = await self._send([commit for commit, _ in batch])
                    for (_, future), outcome in zip(batch, outcomes, strict=True):
                        if not future.done():
                            future.set_result(outcome)
                except Exception as error:
                    for _, future in batch:
                        if not future.done():
                            future.set_exception(error)
                for commit, _ in batch:
                    commit.on_answer(commit)
        finally:
            self._sender = None

    def _take_batch(self) -> list[tuple[Commit, asyncio.Future[Outcome]]]:
        batch, size, records = [], 0, 0
        while self._waiting and size < _MOST_BYTES_IN_A_CALL and records < _MOST_RECORDS_IN_A_CALL:
            batch.append(self._waiting.popleft())
            commit = batch[-1][0]
            size, records = size + commit.size, records + 1 + commit.effects.work
        return batch

    async def _send(self, commits: list[Commit]) -> list[Outcome]:
        """Tries for as long as any of their attempts goes on: the work has been paid for."""
        blobs, outage = Blobs(), Outage("steps")
        request = {
            "call": next(_call_numbers),
            "commits": [commit.describe(blobs) for commit in commits],
            "writes": pack_writes([commit.effects for commit in commits], blobs),
        }
        while not all(commit.attempt.stop for commit in commits):
            try:
                answer, attached = await self.store.call("steps/commit", request, blobs, patience=0)
            except RedisUnavailable as error:
                await outage.wait(error)
                continue
            outage.over()
            outcomes, values = [_STORED] * len(commits), iter(attached)
            for each in answer["outcomes"]:
                outcomes[each["n"] - 1] = (
                    each | {"value": next(values)} if "entry" in each else each
                )
            return outcomes
        return [{"fenced": True}] * len(commits)
