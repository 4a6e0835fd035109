"""Publishing and reading artifacts, outside any run."""

from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import aclosing
from functools import cache
from typing import Any, Unpack, overload

from pydantic import BaseModel, ValidationError

from dispatcher.board.feature import Blackboard
from dispatcher.board.publishing import PublishOptions, addressed, new_drafter, type_name_of
from dispatcher.board.rules.artifacts import (
    START,
    Addressed,
    Entry,
    Payload,
    Position,
    check_type_name,
    dump_payload,
    load_payload,
    misfit,
    stand_in_model,
)
from dispatcher.board.rules.checks import check_label, check_read, to_labels
from dispatcher.board.rules.records import ArtifactInfo, BoardInfo, Published
from dispatcher.board.rules.views import Narrowing, ReadOptions, Span, View
from dispatcher.board.store import overview, pages, writing
from dispatcher.board.store.reader import Models, Reader, Where
from dispatcher.client.unawaited import must_be_awaited
from dispatcher.model.ids import new_id
from dispatcher.model.names import shown
from dispatcher.model.options import check_integer
from dispatcher.model.payloads import dump_value, load_value
from dispatcher.model.records import Page
from dispatcher.model.times import to_datetime
from dispatcher.runtime import HasRuntime, Runtime

MAX_PAGE = 1000


class Board:
    """`app.board`: the blackboard as plain data, for those without the artifact classes."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def overview(self) -> BoardInfo:
        """Every type with its size and its consumers' lag, and every declared agent."""
        return await overview.read(self._runtime.store)

    async def list(
        self,
        type: str | None = None,
        *,
        correlation_id: str | None = None,
        limit: int = 100,
        cursor: str | None = None,
    ) -> Page[ArtifactInfo]:
        """One page of artifacts, newest first."""
        check_integer(limit, "limit", 1, MAX_PAGE)
        if correlation_id is not None:
            check_label(correlation_id, "correlation_id")
        store = self._runtime.store
        outline = await pages.outline(store)
        try:
            upto = outline.head if cursor is None else Position.parse(cursor).previous
        except ValueError:
            raise ValueError("cursor: pass the cursor of the page before.") from None
        names = outline.type_names if type is None else [check_type_name(type)]
        spans = [Span(name, START, min(upto, outline.head), correlation_id) for name in names]
        page = Page[ArtifactInfo]()
        scan = pages.scan(store, spans, reverse=True, page=min(limit + 1, pages.PAGE))
        async with aclosing(scan):
            async for entries in scan:
                room = limit - len(page)
                page += map(_describe, entries[:room])
                if len(entries) > room:
                    page.cursor = page[-1].id
                    break
        return page


class BoardCalls(HasRuntime):
    @property
    def board(self) -> Board:
        return Board(self._runtime)

    @overload
    async def publish(
        self, artifact: BaseModel, /, **options: Unpack[PublishOptions]
    ) -> Published: ...
    @overload
    async def publish(
        self, type_name: str, payload: Mapping[str, Any], /, **options: Unpack[PublishOptions]
    ) -> Published: ...
    @must_be_awaited("app.blocking.publish or BlockingClient.publish")
    async def publish(
        self,
        artifact: BaseModel | str,
        payload: Mapping[str, Any] | None = None,
        /,
        **options: Unpack[PublishOptions],
    ) -> Published:
        """Put an artifact on the board at once, also from inside a handler. Compare `ctx.publish`.

        While a `key` is remembered (`key_ttl`, 24 h), another of its type and key is not stored.
        """
        if isinstance(artifact, str):
            name = check_type_name(artifact)
            stored, loaded = self._dump_by_name(name, payload, options)
            options = addressed(loaded, options)
        elif payload is None:
            name, stored = type_name_of(self._runtime, artifact), dump_payload(artifact)
            options = addressed(artifact, options)
        else:
            raise ValueError("publish takes an artifact, or a type name and a payload; not both")
        draft = new_drafter(self._runtime, name, options).draft(stored, new_id())
        return (await writing.publish(self._runtime.store, [draft]))[0]

    @must_be_awaited("app.blocking.publish_many or BlockingClient.publish_many")
    async def publish_many(
        self,
        artifacts: Iterable[BaseModel],
        *,
        tags: str | Iterable[str] | None = None,
        correlation_id: str | None = None,
    ) -> list[Published]:
        """Publish each, in order. If any is refused, none is published."""
        runtime = self._runtime
        labels = to_labels(tags, "tags=")
        if correlation_id is not None:
            check_label(correlation_id, "correlation_id=")
        drafter_for = cache(lambda name: new_drafter(runtime, name, {}, tags=labels))
        drafts = [
            drafter_for(type_name_of(runtime, each)).draft(
                dump_payload(each),
                each.token if isinstance(each, Addressed) else correlation_id or new_id(),
            )
            for each in artifacts
        ]
        return await writing.publish(self._runtime.store, drafts)

    @overload
    async def get_artifacts(
        self,
        model: type[Payload],
        *,
        where: Callable[[Payload], object] | None = None,
        limit: int | None = None,
        **options: Unpack[ReadOptions],
    ) -> list[Payload]: ...
    @overload
    async def get_artifacts(
        self,
        model: None = None,
        *,
        where: Callable[[Any], object] | None = None,
        limit: int | None = None,
        **options: Unpack[ReadOptions],
    ) -> list[BaseModel]: ...
    async def get_artifacts(
        self,
        model: type[BaseModel] | None = None,
        *,
        where: Callable[[Any], object] | None = None,
        limit: int | None = None,
        **options: Unpack[ReadOptions],
    ) -> list[Any]:
        """The payloads of one type or all, oldest first. `limit` keeps the newest."""
        check_read(where, limit)
        reader, models, narrowing = await self._reader(model, where, options)
        return [match.payload for match in await reader.collect(models, narrowing, limit)]

    @overload
    def iter_artifacts(
        self,
        model: type[Payload],
        *,
        where: Callable[[Payload], object] | None = None,
        **options: Unpack[ReadOptions],
    ) -> AsyncIterator[Payload]: ...
    @overload
    def iter_artifacts(
        self,
        model: None = None,
        *,
        where: Callable[[Any], object] | None = None,
        **options: Unpack[ReadOptions],
    ) -> AsyncIterator[BaseModel]: ...
    async def iter_artifacts(
        self,
        model: type[BaseModel] | None = None,
        *,
        where: Callable[[Any], object] | None = None,
        **options: Unpack[ReadOptions],
    ) -> AsyncIterator[Any]:
        """As `get_artifacts`, for any number of them, holding only a page at a time."""
        check_read(where, None)
        reader, models, narrowing = await self._reader(model, where, options)
        async with aclosing(reader.stream(models, narrowing)) as chunks:
            async for chunk in chunks:
                for match in chunk:
                    yield match.payload

    async def _reader(
        self, model: type[BaseModel] | None, where: Where, options: ReadOptions
    ) -> tuple[Reader, Models, Narrowing]:
        catalog, outline = (
            self._runtime.feature(Blackboard).catalog,
            await pages.outline(self._runtime.store),
        )
        if model is None:
            known_models = self._runtime.feature(Blackboard).known_models()
            models = {n: known_models.get(n) or stand_in_model(n) for n in outline.type_names}
        else:
            models = {catalog.name_of(model): model}
        reader = Reader(self._runtime.store, View(outline.now, outline.head), None, catalog)
        return reader, models, Narrowing.read(where, options, outline.now)

    def _dump_by_name(
        self, type_name: str, payload: object, options: PublishOptions
    ) -> tuple[bytes, BaseModel | None]:
        """Also returns the artifact, if its class is known here."""
        if not isinstance(payload, Mapping) or not all(isinstance(name, str) for name in payload):
            raise ValueError(f"A payload maps field names to values, got {shown(payload)}")
        board = self._runtime.feature(Blackboard)
        model = board.known_models().get(type_name)
        # Otherwise it may be of another app's type that has the same name as one of ours.
        if model is None and "token" in payload and options.get("correlation_id") is None:
            model = board.addressed.get(type_name)
        try:
            stored = dump_value(dict(payload))
            return stored, load_payload(model, stored) if model else None
        except ValidationError as error:
            raise ValueError(f"The payload does not fit {type_name}: {misfit(error)}") from None
        except ValueError as error:
            raise ValueError(f"This {type_name} cannot be stored: {error}") from None


def _describe(entry: Entry) -> ArtifactInfo:
    try:
        payload = load_value(entry.payload)
    except ValueError:
        payload = entry.payload.decode(errors="replace")
    return ArtifactInfo(
        id=entry.id,
        type=entry.type_name,
        payload=payload,
        producer=entry.producer,
        tags=sorted(entry.tags),
        correlation_id=entry.correlation_id,
        created_at=to_datetime(entry.position.ms),
        run_id=entry.run_id,
    )
