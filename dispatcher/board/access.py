"""One attempt's dealings with the blackboard: what started it, what it reads and publishes."""

import asyncio
import functools
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import orjson
from pydantic import BaseModel

from dispatcher.board.feature import Blackboard
from dispatcher.board.rules.agents import AgentDefinition
from dispatcher.board.rules.artifacts import START, EntryRecord, Position
from dispatcher.board.rules.providers import ContextRequest
from dispatcher.board.rules.views import MAX_CONTEXT, View
from dispatcher.board.store import pages
from dispatcher.board.store.drafts import ARTIFACTS, Draft
from dispatcher.board.store.reader import Models, Reader
from dispatcher.cadence.header import CadenceHeader
from dispatcher.context.attempt import Attempt, Effect
from dispatcher.context.base import BaseContext
from dispatcher.logs import log_event
from dispatcher.model.times import to_datetime
from dispatcher.store.core import without_none
from dispatcher.store.endings import Ending, WriteKind

POSITIONS = WriteKind("positions")
_PASSED_DOWN = "headers", "after_failure"


class BoardAccess(Effect):
    __slots__ = ("drafts", "lineage", "payloads", "positions", "reader", "records")

    def __init__(
        self,
        records: Sequence[EntryRecord] = (),
        payloads: Sequence[BaseModel] = (),
        lineage: tuple[str, int] | None = None,
    ) -> None:
        """`records` and `payloads` are the artifacts that started the run. Their `lineage` is not
        stored in `meta`, so that the runs of many artifacts can share one header."""
        self.records, self.payloads, self.lineage = records, payloads, lineage
        self.drafts: list[Draft] = []
        self.reader: Reader | None = None
        self.positions: Mapping[str, str] | None = None
        """By type, how far `since="last_run"` has read."""

    def meta(self) -> Mapping[str, Any]:
        return dict(zip(("correlation_id", "depth"), self.lineage or (), strict=False))

    def contribute(self, attempt: Attempt, ending: Ending) -> None:
        if ending.outcome != "succeeded":
            return
        if self.drafts:
            ending.write(ARTIFACTS, self.drafts)
        if self.positions:
            reader = {"agent": attempt.task.name, "schedule": attempt.header.schedule}
            ending.write(POSITIONS, [without_none(reader) | {"positions": self.positions}])


def agent_of(attempt: Attempt) -> AgentDefinition | None:
    return attempt.runtime.feature(Blackboard).catalog.agents.get(attempt.task.name)


def lineage_of(attempt: Attempt) -> tuple[str, int]:
    """The correlation id, and how many reactive runs have led to this one's outputs."""
    meta = attempt.meta
    return meta.get("correlation_id") or attempt.id, meta.get("depth", 0)


@functools.lru_cache(maxsize=64)
def passed_down(meta: str) -> Mapping[str, Any]:
    """What the runs that a run's artifacts start inherit from its `meta`."""
    return {name: value for name, value in orjson.loads(meta).items() if name in _PASSED_DOWN}


def declared_models(attempt: Attempt, model: type[BaseModel] | None) -> Models | None:
    """The types that a read covers, or None if only the board can say."""
    name = None if model is None else attempt.runtime.feature(Blackboard).catalog.name_of(model)
    agent = agent_of(attempt)
    if agent is not None and agent.scheduled and agent.subscriptions:
        return {each: model for each, model in agent.inputs.items() if name in (None, each)}
    return None if name is None or model is None else {name: model}


async def models_to_read(attempt: Attempt, model: type[BaseModel] | None) -> Models:
    if (declared := declared_models(attempt, model)) is not None:
        return declared
    outline = await pages.outline(attempt.runtime.store)
    return attempt.runtime.feature(Blackboard).catalog.models_for(outline.type_names)


async def open_reader(attempt: Attempt) -> Reader:
    access = attempt.state(BoardAccess)
    if access.reader is None:
        inputs, agent, name = attempt.inputs, agent_of(attempt), attempt.task.name
        catalog = attempt.runtime.feature(Blackboard).catalog
        view = View(inputs["now"], Position.parse(inputs.get("board_head", str(START))))
        if agent is not None:
            view.subscriptions = agent.subscriptions if agent.scheduled else ()
            view.providers = [*catalog.providers, *agent.providers]
            view.similarity = catalog.similarity
        if view.providers:
            trigger, started_at = BaseContext(attempt).trigger_type, to_datetime(inputs["now"])
            correlation_id, schedule = lineage_of(attempt)[0], attempt.header.schedule
            view.request = ContextRequest(name, correlation_id, trigger, started_at, schedule)
            await asyncio.to_thread(view.narrow)
        access.reader = Reader(attempt.runtime.store, view, name, catalog)
    return access.reader


async def read_ahead(attempt: Attempt, agent: AgentDefinition) -> str | None:
    """Load a timer agent's declared types. If unread ones remain, says why to run again."""
    reader, inputs, tracked = await open_reader(attempt), agent.inputs, agent.tracked_types
    await reader.load({name: inputs[name] for name in inputs if name not in tracked})
    if not tracked or CadenceHeader.of(attempt.header).keep_warm:
        reader.loaded |= {name: [] for name in tracked}
        return None
    schedule = attempt.header.schedule
    *_, positions, overtaken = await pages.outline(reader.store, agent.name, tracked, schedule)
    for name in overtaken:
        reason = "retention removed artifacts that it had not read; see app.retain()"
        log_event(logging.ERROR, "unread_trimmed", schedule=schedule, type=name, reason=reason)
    fixed = attempt.inputs.setdefault("positions", {})
    positions = {x: Position.parse(fixed.setdefault(x, str(positions[x]))) for x in tracked}
    reader.view.positions = positions
    end = await reader.load_unread({name: inputs[name] for name in tracked})
    moved = {name: str(end) for name in tracked if end > positions[name]}
    attempt.effect(BoardAccess).positions = moved
    return f"more than {MAX_CONTEXT:,} artifacts were unread" if end < reader.view.head else None
