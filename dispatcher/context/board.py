"""`ctx` and the blackboard: what the attempt sees, and what it publishes."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Sequence
from contextlib import aclosing
from datetime import datetime
from typing import Any, Generic, TypeAlias, Unpack, overload

from pydantic import BaseModel

from dispatcher.client.drafts import PublishOptions, open_outlet, type_name_of
from dispatcher.context.attempt import Attempt, Effect
from dispatcher.context.base import BaseContext
from dispatcher.errors import Fail
from dispatcher.model.board.agents import AgentDefinition
from dispatcher.model.board.artifacts import (
    START,
    Artifact,
    Entry,
    EntryRecord,
    Payload,
    Position,
    artifact_name,
    dump_payload,
)
from dispatcher.model.board.checks import check_read
from dispatcher.model.board.providers import ContextRequest
from dispatcher.model.board.subscriptions import Match
from dispatcher.model.board.views import MAX_CONTEXT, View, floor_of
from dispatcher.model.durations import Duration
from dispatcher.model.times import to_datetime
from dispatcher.store import portal
from dispatcher.store.board import pages
from dispatcher.store.board.drafts import Outlet
from dispatcher.store.board.reader import Models, Reader, Where
from dispatcher.store.core import Blobs

Since: TypeAlias = datetime | Duration | None


class ReadPositions(Effect):
    """How far `since="last_run"` has read."""

    def __init__(self, attempt: Attempt) -> None:
        super().__init__(attempt)
        self.by_type: dict[str, str] = {}

    def contribute(self, ending: dict[str, Any], blobs: Blobs) -> None:
        if self.attempt.outcome == "succeeded":
            ending["read"] = {"agent": self.attempt.task.name, "positions": self.by_type}


class ArtifactStream(Generic[Payload]):
    """Payloads, a page at a time. `for` blocks while a page is fetched; `async for` does not."""

    def __init__(self, chunks: Callable[[], AsyncGenerator[list[Any], None]]) -> None:
        self._chunks = chunks

    async def __aiter__(self) -> AsyncIterator[Payload]:
        async with aclosing(self._chunks()) as chunks:
            async for chunk in chunks:
                for match in chunk:
                    yield match.payload

    def __iter__(self) -> Iterator[Payload]:
        chunks = self._chunks()

        async def fetch() -> list[Any]:
            return await anext(chunks, [])

        # If it is left unfinished, the portal's loop closes `chunks` when that is collected.
        while chunk := portal.blocking.run(fetch()):
            yield from (match.payload for match in chunk)


class BoardContext(BaseContext):
    __slots__ = ("_lineage", "_payloads", "_reader", "_records")

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._reader: Reader | None = None
        self._records: Sequence[EntryRecord] = ()
        self._payloads: Sequence[BaseModel] = ()
        self._lineage: tuple[str, int] | None = None

    @property
    def artifacts(self) -> list[Any]:
        """The payloads that started this run. Empty on a timer or an enqueue."""
        return list(self._payloads)

    @property
    def envelopes(self) -> list[Artifact[Any]]:
        """The same artifacts, each with its id, producer, tags, correlation id and time."""
        entries = map(Entry.from_record, self._records)
        return [entry.enclose(each) for entry, each in zip(entries, self._payloads, strict=True)]

    @property
    def correlation_id(self) -> str:
        """Inherited from what started the run, or else the run's id. Its outputs carry it on."""
        return self._trace_lineage()[0]

    def publish(self, artifact: BaseModel, /, **options: Unpack[PublishOptions]) -> None:
        """Put an artifact on the board if, and when, this run succeeds."""
        attempt = self._attempt
        outlet = attempt.claim.host.outlets.get((attempt.task.name, type(artifact)))
        if outlet is None or options:
            outlet = self._open_outlet(artifact, options)
        correlation_id, depth = self._trace_lineage()
        payload = dump_payload(artifact)
        draft = outlet.draft(payload, correlation_id, depth, attempt.id)
        attempt.take_room(len(payload) + outlet.overhead)
        attempt.drafts.append(draft)

    @overload
    def get_artifacts(
        self,
        model: type[Payload],
        *,
        where: Callable[[Payload], object] | None = None,
        since: Since = None,
        limit: int | None = None,
    ) -> list[Payload]: ...
    @overload
    def get_artifacts(
        self,
        model: None = None,
        *,
        where: Where = None,
        since: Since = None,
        limit: int | None = None,
    ) -> list[BaseModel]: ...
    def get_artifacts(
        self,
        model: type[BaseModel] | None = None,
        *,
        where: Where = None,
        since: Since = None,
        limit: int | None = None,
    ) -> list[Any]:
        """The visible payloads as of the attempt's start, oldest first. `limit` keeps the newest.

        A timer agent's declared types are in memory already. For any other this blocks on Redis.
        """
        check_read(where, limit)
        reader, floor = self._reader, floor_of(since, self._attempt.claim.now)
        models = self._declared(model)
        if reader is None or models is None or not models.keys() <= reader.loaded.keys():
            found = portal.blocking.run(self._collect(model, where, floor, limit))
        else:
            found, problems = reader.from_loaded(models, where, floor, limit)
            if problems:
                portal.blocking.run(reader.report(problems))
        return [match.payload for match in found]

    @overload
    async def aget_artifacts(
        self,
        model: type[Payload],
        *,
        where: Callable[[Payload], object] | None = None,
        since: Since = None,
        limit: int | None = None,
    ) -> list[Payload]: ...
    @overload
    async def aget_artifacts(
        self,
        model: None = None,
        *,
        where: Where = None,
        since: Since = None,
        limit: int | None = None,
    ) -> list[BaseModel]: ...
    async def aget_artifacts(
        self,
        model: type[BaseModel] | None = None,
        *,
        where: Where = None,
        since: Since = None,
        limit: int | None = None,
    ) -> list[Any]:
        """As `get_artifacts`, without blocking the event loop."""
        check_read(where, limit)
        floor = floor_of(since, self._attempt.claim.now)
        return [match.payload for match in await self._collect(model, where, floor, limit)]

    @overload
    def iter_artifacts(
        self,
        model: type[Payload],
        *,
        where: Callable[[Payload], object] | None = None,
        since: Since = None,
    ) -> ArtifactStream[Payload]: ...
    @overload
    def iter_artifacts(
        self, model: None = None, *, where: Where = None, since: Since = None
    ) -> ArtifactStream[BaseModel]: ...
    def iter_artifacts(
        self, model: type[BaseModel] | None = None, *, where: Where = None, since: Since = None
    ) -> ArtifactStream[Any]:
        """As `get_artifacts`, for any number of them. Use it with `for` or `async for`."""
        check_read(where, None)
        floor = floor_of(since, self._attempt.claim.now)

        async def chunks() -> AsyncGenerator[list[Match], None]:
            reader, models = await self._open_reader(), await self._models(model)
            async with aclosing(reader.stream(models, where, floor)) as stream:
                async for chunk in stream:
                    yield chunk

        return ArtifactStream(chunks)

    @property
    def _agent(self) -> AgentDefinition | None:
        return self._attempt.claim.host.writer.catalog.agents.get(self._attempt.task.name)

    def _open_outlet(self, artifact: BaseModel, options: PublishOptions) -> Outlet:
        host, agent, model = self._attempt.claim.host, self._agent, type(artifact)
        type_name = type_name_of(host.writer, artifact)
        if agent is None:
            return open_outlet(host.writer, type_name, options, self._attempt.task.name)
        if model not in agent.outputs:
            declared = ", ".join(map(artifact_name, agent.outputs)) or "nothing"
            raise Fail(
                f"Agent {agent.name!r} produced an undeclared {type_name}; it publishes "
                f"{declared}. Add .publishes({model.__name__})."
            )
        outlet = open_outlet(host.writer, type_name, options, agent.name, agent.outputs[model])
        if not options:
            host.outlets[agent.name, model] = outlet
        return outlet

    def _start_from(
        self, records: Sequence[EntryRecord], payloads: Sequence[BaseModel], deepest: int
    ) -> None:
        self._records, self._payloads = records, payloads
        self._lineage = self._attempt.lineage = records[0]["correlation_id"], deepest + 1

    def _trace_lineage(self) -> tuple[str, int]:
        """The correlation id, and how many reactive runs have led to this one's outputs."""
        if self._lineage is None:
            meta = self._attempt.meta
            self._lineage = meta.get("correlation_id") or self.run_id, meta.get("depth", 0)
        return self._lineage

    async def _read_ahead(self, agent: AgentDefinition) -> str | None:
        """Load a timer agent's declared types. If unread ones remain, says why to run again."""
        reader, inputs, tracked = await self._open_reader(), agent.inputs, agent.tracked_types
        await reader.load({name: inputs[name] for name in inputs if name not in tracked})
        if not tracked:
            return None
        positions = (await pages.outline(reader.store, agent.name, tracked)).positions
        reader.view.positions = positions
        end = await reader.load_unread({name: inputs[name] for name in tracked})
        if moved := {name: str(end) for name in tracked if end > positions[name]}:
            self._attempt.effect(ReadPositions).by_type = moved
        return (
            f"more than {MAX_CONTEXT:,} artifacts were unread" if end < reader.view.head else None
        )

    async def _collect(
        self, model: type[BaseModel] | None, where: Where, since: Position, limit: int | None
    ) -> list[Match]:
        reader = await self._open_reader()
        return await reader.collect(await self._models(model), where, since, limit)

    def _declared(self, model: type[BaseModel] | None) -> Models | None:
        """The types that a read covers, or None if only the board can say."""
        name = None if model is None else self._attempt.claim.host.writer.catalog.name_of(model)
        agent = self._agent
        if agent is not None and agent.scheduled and agent.subscriptions:
            return {each: model for each, model in agent.inputs.items() if name in (None, each)}
        return None if name is None or model is None else {name: model}

    async def _models(self, model: type[BaseModel] | None) -> Models:
        writer, declared = self._attempt.claim.host.writer, self._declared(model)
        if declared is not None:
            return declared
        return writer.catalog.models_for((await pages.outline(writer.store)).type_names)

    async def _open_reader(self) -> Reader:
        if self._reader is None:
            claim, agent, name = self._attempt.claim, self._agent, self._attempt.task.name
            writer = claim.host.writer
            view = View(claim.now, Position.parse(claim.board_head or str(START)))
            if agent is not None:
                view.subscriptions = agent.subscriptions if agent.scheduled else ()
                view.providers = [*writer.catalog.providers, *agent.providers]
                view.similarity = writer.catalog.similarity
            if view.providers:
                started_at = to_datetime(claim.now)
                view.request = ContextRequest(
                    name, self.correlation_id, self.trigger_type, started_at
                )
                await asyncio.to_thread(view.narrow)
            self._reader = Reader(writer.store, view, name, writer.catalog)
        return self._reader
