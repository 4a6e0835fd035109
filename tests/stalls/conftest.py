from typing import Any, NamedTuple

import pytest

from dispatcher.store.core import Store
from dispatcher.store.sessions import Session


class Call(NamedTuple):
    script: str
    request: dict[str, Any]
    answer: dict[str, Any]
    bytes_received: int


@pytest.fixture
def calls(monkeypatch):
    """Every script that this process calls. Work is judged by these, and never by the time."""
    made, call = [], Store.call

    async def noting(store, script, request=None, blobs=(), **options):
        reply = await call(store, script, request, blobs, **options)
        size = sum(len(each or b"") for each in reply.attached)
        made.append(Call(script, dict(request or {}), reply.answer, size))
        return reply

    monkeypatch.setattr(Store, "call", noting)
    return made


class HandWorker:
    """A session whose every call the test makes."""

    def __init__(self, session):
        self.session, self.tokens, self._calls = session, {}, 0

    async def exchange(self, wanted=64, done=()):
        """Returns the ids that it has claimed."""
        self._calls += 1
        request = {"channel": 0, "call": self._calls, "wanted": wanted, "fills": True}
        if done:
            request |= {"done": list(done), "tokens": [self.tokens.pop(id) for id in done]}
        answer = (await self.session.exchange(request, [b"{}"] * len(done))).answer
        self.tokens |= dict.fromkeys(answer["ids"], answer["token"])
        return list(answer["ids"])


@pytest.fixture
def hand_worker():
    async def join(app, queues=None, concurrency=64):
        session = Session(app._runtime.store, app._runtime.tasks.values(), queues)
        await session.join("by hand", concurrency)
        return HandWorker(session)

    return join


@pytest.fixture
def set_clock():
    """`await set_clock(app, seconds)` stops the namespace's clock that far into 2027."""

    async def set_clock(app, seconds):
        await app._runtime.store.call("clock", {"set": 1_798_761_600_000 + round(seconds * 1000)})

    return set_clock
