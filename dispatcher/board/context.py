"""`ctx` and the blackboard: what the attempt sees, and what it publishes."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import aclosing
from typing import Any, Generic, Unpack, overload

from pydantic import BaseModel

from dispatcher.board.access import (
    BoardAccess,
    agent_of,
    declared_models,
    lineage_of,
    models_to_read,
    open_reader,
    passed_down,
)
from dispatcher.board.feature import Blackboard
from dispatcher.board.publishing import PublishOptions, addressed, new_drafter, type_name_of
from dispatcher.board.rules.artifacts import (
    Addressed,
    Artifact,
    Entry,
    Payload,
    artifact_name,
    dump_payload,
)
from dispatcher.board.rules.checks import check_read
from dispatcher.board.rules.subscriptions import Match
from dispatcher.board.rules.views import LabelOptions, Narrowing, Since
from dispatcher.board.store.drafts import Drafter
from dispatcher.board.store.reader import Where
from dispatcher.context.base import BaseContext
from dispatcher.errors import Fail
from dispatcher.store import background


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

        # If it is left unfinished, the background loop closes `chunks` when that is collected.
        while chunk := background.blocking.run(fetch()):
            yield from (match.payload for match in chunk)


class BoardContext(BaseContext):
    __slots__ = ()

    @property
    def artifacts(self) -> list[Any]:
        """The payloads that started this run. Empty on a timer or an enqueue."""
        access = self._attempt.effects.get(BoardAccess)
        return [*access.payloads] if access else []

    @property
    def envelopes(self) -> list[Artifact[Any]]:
        """The same artifacts, each with its id, producer, tags, correlation id and time."""
        access = self._attempt.state(BoardAccess)
        entries = map(Entry.from_record, access.records)
        return [entry.enclose(each) for entry, each in zip(entries, access.payloads, strict=True)]

    @property
    def correlation_id(self) -> str:
        """Inherited from what started the run, or else the run's id. Its outputs carry it on."""
        return lineage_of(self._attempt)[0]

    def publish(self, artifact: BaseModel, /, **options: Unpack[PublishOptions]) -> None:
        """Put an artifact on the board when this run succeeds, or stores its next step or wait."""
        attempt = self._attempt
        access = attempt.effects.get(BoardAccess) or attempt.effect(BoardAccess)
        board = attempt.runtime.features[Blackboard]
        drafter = board.drafters.get((attempt.task.name, type(artifact)))
        if drafter is None or options:
            drafter = self._new_drafter(artifact, addressed(artifact, options))
        correlation_id, depth = access.lineage or lineage_of(attempt)
        payload, inherited = dump_payload(artifact), passed_down(attempt.header.meta)
        draft = drafter.draft(payload, correlation_id, depth, attempt.id, inherited)
        if attempt.journal is not None:
            attempt.journal.add(
                "publish", drafter.type_name, draft, len(payload) + drafter.overhead
            )
        else:
            attempt.count_output(len(payload) + drafter.overhead)
            access.drafts.append(draft)

    @overload
    def get_artifacts(
        self,
        model: type[Payload],
        *,
        where: Callable[[Payload], object] | None = None,
        since: Since = None,
        limit: int | None = None,
        **labels: Unpack[LabelOptions],
    ) -> list[Payload]: ...
    @overload
    def get_artifacts(
        self,
        model: None = None,
        *,
        where: Where = None,
        since: Since = None,
        limit: int | None = None,
        **labels: Unpack[LabelOptions],
    ) -> list[BaseModel]: ...
    def get_artifacts(
        self,
        model: type[BaseModel] | None = None,
        *,
        where: Where = None,
        since: Since = None,
        limit: int | None = None,
        **labels: Unpack[LabelOptions],
    ) -> list[Any]:
        """The visible payloads as of the attempt's start, oldest first. `limit` keeps the newest.

        A timer agent's declared types are in memory already. For any other this blocks on Redis.
        """
        narrowing = self._narrowing(where, since, limit, labels)
        reader = self._attempt.state(BoardAccess).reader
        models = declared_models(self._attempt, model)
        if reader is None or models is None or not models.keys() <= reader.loaded.keys():
            found = background.blocking.run(self._collect(model, narrowing, limit))
        else:
            found, problems = reader.from_loaded(models, narrowing, limit)
            if problems:
                background.blocking.run(reader.report(problems))
        return [match.payload for match in found]

    @overload
    async def aget_artifacts(
        self,
        model: type[Payload],
        *,
        where: Callable[[Payload], object] | None = None,
        since: Since = None,
        limit: int | None = None,
        **labels: Unpack[LabelOptions],
    ) -> list[Payload]: ...
    @overload
    async def aget_artifacts(
        self,
        model: None = None,
        *,
        where: Where = None,
        since: Since = None,
        limit: int | None = None,
        **labels: Unpack[LabelOptions],
    ) -> list[BaseModel]: ...
    async def aget_artifacts(
        self,
        model: type[BaseModel] | None = None,
        *,
        where: Where = None,
        since: Since = None,
        limit: int | None = None,
        **labels: Unpack[LabelOptions],
    ) -> list[Any]:
        """As `get_artifacts`, without blocking the event loop."""
        narrowing = self._narrowing(where, since, limit, labels)
        return [match.payload for match in await self._collect(model, narrowing, limit)]

    @overload
    def iter_artifacts(
        self,
        model: type[Payload],
        *,
        where: Callable[[Payload], object] | None = None,
        since: Since = None,
        **labels: Unpack[LabelOptions],
    ) -> ArtifactStream[Payload]: ...
    @overload
    def iter_artifacts(
        self,
        model: None = None,
        *,
        where: Where = None,
        since: Since = None,
        **labels: Unpack[LabelOptions],
    ) -> ArtifactStream[BaseModel]: ...
    def iter_artifacts(
        self,
        model: type[BaseModel] | None = None,
        *,
        where: Where = None,
        since: Since = None,
        **labels: Unpack[LabelOptions],
    ) -> ArtifactStream[Any]:
        """As `get_artifacts`, for any number of them. Use it with `for` or `async for`."""
        narrowing = self._narrowing(where, since, None, labels)

        async def chunks() -> AsyncGenerator[list[Match], None]:
            reader, models = (
                await open_reader(self._attempt),
                await models_to_read(self._attempt, model),
            )
            async with aclosing(reader.stream(models, narrowing)) as stream:
                async for chunk in stream:
                    yield chunk

        return ArtifactStream(chunks)

    def _new_drafter(self, artifact: BaseModel, options: PublishOptions) -> Drafter:
        runtime, agent, model = self._attempt.runtime, agent_of(self._attempt), type(artifact)
        type_name = type_name_of(runtime, artifact)
        if agent is None or (isinstance(artifact, Addressed) and model not in agent.outputs):
            return new_drafter(runtime, type_name, options, self._attempt.task.name)
        if model not in agent.outputs:
            declared = ", ".join(map(artifact_name, agent.outputs)) or "nothing"
            raise Fail(
                f"Agent {agent.name!r} produced an undeclared {type_name}; it publishes "
                f"{declared}. Add .publishes({model.__name__})."
            )
        drafter = new_drafter(runtime, type_name, options, agent.name, agent.outputs[model])
        if not options:
            runtime.feature(Blackboard).drafters[agent.name, model] = drafter
        return drafter

    def _narrowing(
        self, where: Where, since: Since, limit: int | None, labels: LabelOptions
    ) -> Narrowing:
        check_read(where, limit)
        return Narrowing.read(where, {**labels, "since": since}, self._attempt.inputs["now"])

    async def _collect(
        self, model: type[BaseModel] | None, narrowing: Narrowing, limit: int | None
    ) -> list[Match]:
        reader = await open_reader(self._attempt)
        return await reader.collect(await models_to_read(self._attempt, model), narrowing, limit)
