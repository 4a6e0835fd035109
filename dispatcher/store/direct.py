"""Blocking code's shortcut: one try at a command, on a socket in the calling thread.

Handing a call to the background loop costs more than the call itself. Whatever is not simple still
goes that way, and so does a try that fails: `Link` alone re-sends, and explains errors.
"""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Coroutine
from contextvars import ContextVar
from typing import Any, TypeAlias, TypeVar

from redis import exceptions

from dispatcher.store.address import Address

Result = TypeVar("Result")
_Connection: TypeAlias = Any
"""redis-py's blocking one, whose methods have no types."""

_PAUSE_SECONDS = 5.0

# Not a thread's local, which greenlets may share. It names the thread, since a call that is handed
# to the background loop takes its context along.
_blocked_thread: ContextVar[int | None] = ContextVar("blocked_thread", default=None)


def run_here(call: Coroutine[Any, Any, Result]) -> Result:
    """Block for a coroutine that awaits nothing but the store's calls.

    Meanwhile those block instead of suspending, so one step runs it all, with no event loop, and
    whatever user code it calls sees the caller's thread.
    """
    token = _blocked_thread.set(threading.get_ident())
    try:
        call.send(None)
    except StopIteration as end:
        result: Result = end.value
        return result
    finally:
        _blocked_thread.reset(token)
    raise AssertionError(f"{call} needs an event loop")


def must_block() -> bool:
    """Whether this is inside `run_here`."""
    return (thread := _blocked_thread.get()) is not None and thread == threading.get_ident()


class NotApplied(Exception):
    """The command was not sent, or was refused."""


class Unanswered(Exception):
    """The command was sent, and may have been applied."""


class Direct:
    def __init__(self, most_connections: int, timeout: float) -> None:
        self._most, self._timeout = most_connections, timeout
        self._slots = self._new_slots()
        """Those that no thread is using. Open connections are on the right."""
        self._pid = os.getpid()
        self._paused_until = -math.inf

    def send(self, address: Address, packed: bytes) -> Any:
        """Redis's answer. Raises `NotApplied` or `Unanswered`."""
        if self._pid != os.getpid():
            self.close()
            self._pid = os.getpid()
        slots = self._slots
        try:
            connection = slots.pop()
        except IndexError:
            raise NotApplied from None
        try:
            connection = connection or self._connect(address)
            connection.send_packed_command((packed,), check_health=False)
            answer = connection.read_response()
        except BaseException as error:
            slots.appendleft(None)
            if connection is not None:
                connection.disconnect()
            if isinstance(error, exceptions.ResponseError | exceptions.AuthenticationError):
                raise NotApplied from None
            if isinstance(error, exceptions.RedisError | OSError):
                self.close()  # The others lead to the same server.
                raise Unanswered from None
            raise
        slots.append(connection)
        return answer

    def close(self) -> None:
        """A connection that is in use closes when it is collected, after its call."""
        slots, self._slots = self._slots, self._new_slots()
        while True:
            try:
                connection = slots.pop()
            except IndexError:  # A test beforehand would race with other threads.
                return
            if connection is not None:
                connection.disconnect()  # In a forked child, this leaves the parent's end open.

    def _new_slots(self) -> deque[_Connection | None]:
        return deque([None] * self._most)

    def _connect(self, address: Address) -> _Connection:
        if time.monotonic() < self._paused_until:
            raise NotApplied
        try:
            return address.connect_blocking(self._timeout)
        except (exceptions.RedisError, OSError):
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            raise NotApplied from None
