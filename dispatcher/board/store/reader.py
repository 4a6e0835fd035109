"""Reads what a `View` shows: pages from Redis, sifted off the event loop."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from dispatcher.board.rules import views
from dispatcher.board.rules.artifacts import Entry, Position
from dispatcher.board.rules.catalog import Catalog
from dispatcher.board.rules.errors import TooManyArtifacts, WindowTrimmed
from dispatcher.board.rules.subscriptions import Match, Problem
from dispatcher.board.rules.views import EVERYTHING, Narrowing, View
from dispatcher.board.store import pages, writing
from dispatcher.store.core import Store

Models = Mapping[str, type[BaseModel]]
Where = Callable[[Any], object] | None


@dataclass
class Reader:
    store: Store
    view: View
    name: str | None
    catalog: Catalog
    loaded: dict[str, list[Match]] = field(default_factory=dict)
    """By type, all that is in view, if that was read ahead."""

    async def load(self, models: Models) -> None:
        """Read ahead. A type that cannot be had whole is left for a narrower read, or to raise."""
        for name, model in models.items():
            with suppress(TooManyArtifacts, WindowTrimmed):
                self.loaded[name] = await self.collect({name: model})

    async def load_unread(self, models: Models) -> Position:
        """Read ahead the oldest unread, as many as a context holds. Returns where that ends."""
        found: list[Match] = []
        end = self.view.head
        async with aclosing(self._stored(models, EVERYTHING)) as chunks:
            async for chunk in chunks:
                found += chunk
                if len(found) > views.MAX_CONTEXT:
                    del found[views.MAX_CONTEXT :]
                    end = found[-1].entry.position
                    break
        for name in models:
            own = [match for match in found if match.entry.type_name == name]
            self.loaded[name] = own[-(self.view.scope.newest or len(own)) :]
        return end

    async def collect(
        self, models: Models, narrowing: Narrowing = EVERYTHING, limit: int | None = None
    ) -> list[Match]:
        """Oldest first. With a `limit`, the newest that many."""
        found: list[Match] = []
        for name, model in models.items():
            async with aclosing(self._of_type(name, model, narrowing, limit)) as chunks:
                count = 0
                async for chunk in chunks:
                    found += chunk
                    count += len(chunk)
                    if min(len(found), limit or len(found)) > views.MAX_CONTEXT:
                        raise TooManyArtifacts(" and ".join(models), views.MAX_CONTEXT)
                    if limit is not None and count >= limit:
                        break
            found.sort(key=_position)
            found = found[-limit:] if limit else found
        return found

    async def stream(
        self, models: Models, narrowing: Narrowing = EVERYTHING
    ) -> AsyncGenerator[list[Match], None]:
        """Oldest first, holding no more than a page of each type that was not read ahead."""
        stored = {name: model for name, model in models.items() if name not in self.loaded}
        if self.view.scope.newest is not None:
            stored = {}
        rest: list[Match] = []
        for name in models.keys() - stored.keys():
            async for chunk in self._of_type(name, models[name], narrowing, None):
                rest += chunk
        rest.sort(key=_position, reverse=True)
        async for chunk in self._stored(stored, narrowing):
            while rest and _position(rest[-1]) < _position(chunk[-1]):
                chunk.insert(-1, rest.pop())
            yield sorted(chunk, key=_position)
        if rest:
            yield rest[::-1]

    def from_loaded(
        self, models: Models, narrowing: Narrowing, limit: int | None
    ) -> tuple[list[Match], list[Problem]]:
        """As `collect`, without I/O, when every type was read ahead."""
        problems: list[Problem] = []
        found = [match for name in models for match in self.loaded[name]]
        found = sorted(narrowing.apply(found, problems), key=_position)
        found = found[-limit:] if limit else found
        if len(found) > views.MAX_CONTEXT:
            raise TooManyArtifacts(" and ".join(models), views.MAX_CONTEXT)
        return found, problems

    async def report(self, problems: Sequence[Problem]) -> None:
        if new := self.catalog.unreported(self.name, problems):
            await writing.report(self.store, self.name, new)
            self.catalog.mark_reported(self.name, new)

    async def _of_type(
        self, name: str, model: type[BaseModel], narrowing: Narrowing, limit: int | None
    ) -> AsyncGenerator[list[Match], None]:
        """In chunks, of which the newest comes first if there is a `limit`."""
        newest = self.view.scope.newest
        if name in self.loaded:
            visible = self.loaded[name]
        elif newest is not None:
            visible = []
            async with aclosing(
                self._stored({name: model}, Narrowing(since=narrowing.since), newest)
            ) as chunks:
                async for chunk in chunks:
                    visible += chunk[: newest - len(visible)]
                    if len(visible) == newest:
                        break
        else:
            async with aclosing(self._stored({name: model}, narrowing, limit)) as chunks:
                async for chunk in chunks:
                    yield chunk
            return
        problems: list[Problem] = []
        found = await asyncio.to_thread(narrowing.apply, visible, problems)
        await self.report(problems)
        yield found

    async def _stored(
        self, models: Models, narrowing: Narrowing, newest: int | None = None
    ) -> AsyncGenerator[list[Match], None]:
        """Oldest first; or newest first, for a reader that wants only the `newest` so many."""
        spans = [self.view.span(name, narrowing) for name in models if self.view.shows(name)]
        if not spans:
            return
        sieve = self.view.sieve(models)

        def sift(entries: list[Entry], problems: list[Problem]) -> list[Match]:
            # By their envelopes first, so that no payload is opened in vain.
            fitting = entries if narrowing == EVERYTHING else [*filter(narrowing.fits, entries)]
            return narrowing.apply(sieve(fitting, problems), problems)

        page = min(pages.PAGE, max(newest or pages.PAGE, 50))
        scan = pages.scan(self.store, spans, reverse=newest is not None, page=page)
        async with aclosing(scan):
            async for entries in scan:
                problems: list[Problem] = []
                found = await asyncio.to_thread(sift, entries, problems)
                await self.report(problems)
                if found:
                    yield found


def _position(match: Match) -> Position:
    return match.entry.position
