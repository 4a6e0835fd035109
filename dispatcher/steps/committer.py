"""Sends the commits of all runs to Redis: those that gather during one call share the next."""

import asyncio
import contextvars
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import orjson

from dispatcher.context.attempt import Attempt
from dispatcher.duty import Outage
from dispatcher.errors import RedisUnavailable
from dispatcher.store.core import Blobs, Store, without_none
from dispatcher.store.endings import Ending, pack_writes
from dispatcher.store.fleet import require_ability
from dispatcher.store.runs import RunGroup, pack_groups

_MOST_BYTES_IN_A_CALL = 4 * 1024 * 1024
_MOST_RECORDS_IN_A_CALL = 1000
_SECONDS_BETWEEN_LOOKS_AT_THE_FLEET = 1.0

Outcome = dict[str, Any]
"""One of commit.lua's, with the `value` that goes with an `entry`."""


@dataclass(slots=True)
class Commit:
    attempt: Attempt
    number: int
    effects: Ending
    size: int = 0
    entries: list[str] = field(default_factory=list)
    values: dict[str, bytes] = field(default_factory=dict)
    wait: dict[str, Any] | None = None
    children: list[RunGroup] | None = None

    def describe(self, blobs: Blobs) -> dict[str, Any]:
        attempt, wait = self.attempt, self.wait
        if wait and self.children is not None:
            wait = wait | {"children": pack_groups(self.children, blobs)}
        values = [x for name, value in self.values.items() for x in (name, blobs.add(value))]
        described = {
            "id": attempt.id,
            "token": attempt.claim.token,
            "number": self.number,
            "inputs": attempt.header.inputs or orjson.dumps(attempt.inputs).decode(),
            "entries": self.entries,
            "values": values,
            "wait": wait,
        }
        return without_none(described)


class Committer:
    """One call at a time, so that each run's commits arrive in their order."""

    def __init__(self, store: Store, loop: asyncio.AbstractEventLoop) -> None:
        self.store, self.loop = store, loop
        self._waiting: deque[tuple[Commit, asyncio.Future[Outcome]]] = deque()
        self._sender: asyncio.Task[None] | None = None
        self._looking = asyncio.Lock()
        self._fleet_is_known_until = 0.0

    async def require_fleet(self) -> None:
        """Release 0.1 would hand a half-finished run to a worker that starts it from nothing."""
        async with self._looking:
            if time.monotonic() >= self._fleet_is_known_until:
                await require_ability(self.store, "steps", "A step or a wait")
                self._fleet_is_known_until = time.monotonic() + _SECONDS_BETWEEN_LOOKS_AT_THE_FLEET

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
                        future.set_result(outcome)
                except Exception as error:
                    for _, future in batch:
                        future.set_exception(error)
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
            values = iter(attached)
            return [
                {**each, "value": next(values)} if "entry" in each else each or {}
                for each in answer["outcomes"]
            ]
        return [{"fenced": True}] * len(commits)
