"""What a worker and its child say to each other, and the connection that carries it."""

import asyncio
import pickle
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, cast

from dispatcher.store.endings import Ending, WriteKind

_LENGTH = struct.Struct("!Q")


class Work(NamedTuple):
    id: str
    header: dict[str, Any]
    arguments: bytes
    worker: str
    session: str
    token: str
    now: int
    seconds: float
    snapshot: Mapping[str, str]


class Ready(NamedTuple):
    problem: str | None = None
    """Why the child cannot work, if it cannot."""


class Progress(NamedTuple):
    progress: dict[str, float] | None
    writes: dict[WriteKind, Sequence[Any]] | None
    """What the attempt would commit even if it failed now, as it does if the child is killed."""


class Done(NamedTuple):
    ending: Ending
    output_bytes: int
    is_last: bool
    """The child is to be replaced."""
    must_die: bool
    """It has timed out, or has a thread that the handler gave up on: no retry may run beside it."""


class Connection(asyncio.Protocol):
    """Pickles, each after its length. `on_message` gets None when the other end has closed."""

    def __init__(self, on_message: Callable[[Any], None]) -> None:
        self._on_message = on_message
        self._received = bytearray()

    def send(self, message: Work | Ready | Progress | Done) -> None:
        if not self._transport.is_closing():
            payload = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
            self._transport.write(_LENGTH.pack(len(payload)) + payload)

    def close(self) -> None:
        self._transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        received = self._received
        received += data
        while len(received) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(received)[0]
            if len(received) < end:
                return
            message = pickle.loads(received[_LENGTH.size : end])
            del received[:end]
            self._on_message(message)

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_message(None)
