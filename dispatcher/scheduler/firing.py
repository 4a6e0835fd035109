"""The leader's main job: plans the grid schedules on its agenda, and writes their fire events."""

import asyncio
import contextlib
from functools import lru_cache
from typing import Any

import orjson

from dispatcher.duty import Duty, stop_all
from dispatcher.model import planner
from dispatcher.model.schedule import ScheduleDefinition
from dispatcher.scheduler.election import Election
from dispatcher.store.core import Blobs, Store, without_none
from dispatcher.store.schedules import is_active, unknown_kind

BATCH = 100
_RETRY_BROKEN_AFTER = 60_000


class Firing(Duty):
    def __init__(self, store: Store, election: Election) -> None:
        self._store = store
        self._election = election
        self._seconds_to_next = self.interval
        self._hint: asyncio.Task[bool] | None = None

    async def step(self) -> bool:
        if (term := self._election.term) is None:
            return False
        answer, attached = await self._store.call("agenda", {"limit": BATCH}, patience=0)
        now, self.next_deadline = answer["now"], answer.get("next_at")
        self._seconds_to_next = ((self.next_deadline or float("inf")) - now) / 1000
        if not answer["schedules"]:
            return False
        blobs, plans = Blobs(), []
        for due, state, stored in zip(
            answer["schedules"], attached[::2], attached[1::2], strict=True
        ):
            plan = _plan_or_mark_broken(state, stored, now, due["alive_at"])
            plans.append(plan | {"id": due["id"], "state": blobs.add(state or b"")})
        request = {"holder": self._election.holder, "term": term, "plans": plans}
        if (await self._store.call("fire", request, blobs, patience=0)).answer.get("deposed"):
            self._election.stand_by()
        return True

    async def wait(self) -> None:
        if self._election.term is None:
            await self._election.leading.wait()
            return
        # Redis times a blocking call too coarsely, so it only listens, and the timing is done here.
        if self._hint is None:
            self._hint = asyncio.create_task(self._store.wait_for_hint("leader", self.interval))
        await asyncio.wait([self._hint], timeout=min(self._seconds_to_next, self.interval))
        if self._hint.done():
            hint, self._hint = self._hint, None
            hint.result()

    async def aclose(self) -> None:
        with contextlib.suppress(ConnectionError):
            await stop_all([self._hint] if self._hint else [])


def _plan_or_mark_broken(state: bytes, stored: bytes, now: int, alive_at: int) -> dict[str, Any]:
    try:
        return _plan(orjson.loads(state), stored, now, alive_at)
    except Exception as error:  # whatever is wrong with one schedule must not stop the others
        reason = f"it cannot be planned: {type(error).__name__}: {error}"
        return {"broken": reason[:500], "look_at": now + _RETRY_BROKEN_AFTER}


def _plan(state: dict[str, Any], stored: bytes, now: int, alive_at: int) -> dict[str, Any]:
    if problem := unknown_kind(state):
        return {"broken": problem, "look_at": now + _RETRY_BROKEN_AFTER}
    events = []
    for span in state.get("abandoned", ()):
        with contextlib.suppress(ValueError):  # an edit may have mended a broken definition
            events += planner.report_abandoned(
                _definition(span["definition"]),
                span["origin"],
                span["after"],
                span["up_to"],
                span["reason"],
            )
    grid = planner.GridState(
        origin=state["not_before"],
        position=state["position"],
        active=bool(state.get("grid")) and is_active(state),
        has_fire_event="slot_run" in state,
        found_stale="found_stale" in state,
        flying=state["flying"],
        one_at_a_time="one_at_a_time" in state,
        backfill_until=state.get("backfill_until", 0),
        busy=state.get("busy", ()),
        busy_since=state.get("busy_since"),
        alive_at=alive_at,
    )
    plan = planner.plan(_definition(stored), grid, now)
    plan.events[:0] = events
    return without_none({name: getattr(plan, name) for name in plan.__slots__})


@lru_cache(maxsize=1024)
def _definition(stored: bytes | str) -> ScheduleDefinition:
    return ScheduleDefinition.model_validate_json(stored)
