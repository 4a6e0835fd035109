"""Sends commands to Redis, and sends them again when the answer does not come.

Only commands that are safe to send twice may use it.
"""

import asyncio
import contextlib
import math
import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import hiredis
from redis import exceptions
from redis.asyncio.connection import AbstractConnection

from dispatcher.errors import RedisUnusable
from dispatcher.settings import Settings
from dispatcher.store import background, refusals
from dispatcher.store.address import Address
from dispatcher.store.credentials import ask_provider
from dispatcher.store.deadline import Deadline
from dispatcher.store.direct import Direct, NotApplied, Unanswered, must_block
from dispatcher.store.discovery import ask
from dispatcher.store.replication import Quorum, TooFewReplicas, check_can_wait

Command = tuple[str | bytes | int | float, ...]

ANSWER_TIMEOUT = 5.0
MAX_CONNECTIONS = 32
OLDEST_REDIS = 7
_LEAST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5
_LONGEST_STRETCH = 16
_CHECK_PRIMARY_EVERY = 1.0
_REFUSALS = exceptions.ResponseError, exceptions.AuthenticationError
_pack = cast(Callable[[Command], bytes], hiredis.pack_command)  # its stub allows only one word


class _Line(NamedTuple):
    connection: AbstractConnection
    deadline: Deadline


class _Sending:
    """One command, through all its tries."""

    __slots__ = (
        "give_up_at",
        "is_applied",
        "is_sent",
        "packed",
        "preface",
        "quorum",
        "went_unanswered",
    )

    def __init__(
        self, packed: bytes, preface: bytes, quorum: Quorum | None, give_up_at: float
    ) -> None:
        self.packed, self.preface, self.quorum = packed, preface, quorum
        self.give_up_at = give_up_at
        """Infinite for a single try, which has its whole timeout in which to wait for replicas."""
        self.is_sent = self.is_applied = False
        self.went_unanswered = False
        """Of a try in the caller's own thread."""


class _Pool:
    """The connections of one event loop."""

    def __init__(self) -> None:
        self.idle: list[_Line] = []
        self.turns = asyncio.Semaphore(MAX_CONNECTIONS)
        self.turns_with_quorum = asyncio.Semaphore(MAX_CONNECTIONS)
        """Apart, so that writes that wait for missing replicas hold up no other call."""
        self.generation = self.moves = 0
        self.stretches: dict[int, int] = {}
        """By hash of command: how many timeouts to allow it. Else a large one might never pass."""
        self.check: asyncio.Task[None] | None = None
        self.check_at = time.monotonic() + _CHECK_PRIMARY_EVERY

    def stretch(self, packed: bytes, factor: int) -> None:
        if len(self.stretches) >= MAX_CONNECTIONS:
            del self.stretches[next(iter(self.stretches))]
        if factor > 1:
            self.stretches[hash(packed)] = min(factor, _LONGEST_STRETCH)

    async def take_back(self, line: _Line, generation: int) -> None:
        if generation == self.generation:
            self.idle.append(line)
        else:
            await line.connection.disconnect(nowait=True)

    async def empty(self) -> None:
        """Connections that are in use are closed when they come back."""
        self.generation += 1
        while self.idle:
            await self.idle.pop().connection.disconnect(nowait=True)


class Link:
    def __init__(self, find_address: Callable[[], Address], settings: Settings) -> None:
        self._settings = settings
        self._find_address = find_address
        self._address: Address | None = None
        self._pools: dict[tuple[int, asyncio.AbstractEventLoop], _Pool] = {}
        self._direct = Direct(MAX_CONNECTIONS, ANSWER_TIMEOUT)
        self._has_connected = False

    @property
    def address(self) -> Address:
        if self._address is None:
            self._address = self._find_address()
        return self._address

    @property
    def replicas(self) -> int:
        """How many must confirm a write."""
        return 0 if self.address.is_stand_in else self._settings.replicas

    async def send(
        self,
        command: Command,
        *,
        patience: float = 0,
        writes: bool = False,
        blocks: float = 0,
        timeout: float = ANSWER_TIMEOUT,
        script: bytes | None = None,
        after: Command | None = None,
        quorum: Quorum | None = None,
    ) -> Any:
        """Try for `patience` seconds. `blocks` is how long Redis may rightly hold the answer back.

        A Redis that was never reached gets no patience: its address is more likely wrong.
        `script` is the source for an EVALSHA, in case Redis does not have it.
        `after` is a blocking command to go ahead of the first try. Its answer is dropped.
        With a `quorum`, an answer counts only once that many replicas have the write.
        Inside `direct.run_here` it blocks, and never suspends.
        """
        give_up_at = time.monotonic() + patience if patience else math.inf
        sending = _Sending(_pack(command), _pack(after) if after else b"", quorum, give_up_at)
        if not must_block():
            return await self._send(sending, command, script, patience, writes, blocks, timeout)
        try:
            if self._is_simple() and not (quorum or after or blocks):
                return self._direct.send(self.address, sending.packed)
        except NotApplied:
            pass
        except Unanswered:
            sending.went_unanswered = True
        rest = self._send(sending, command, script, patience, writes, blocks, timeout)
        return background.blocking.run(rest)

    async def aclose(self) -> None:
        """Close this event loop's connections. The link connects again if it is used again."""
        self._direct.close()
        pool = self._pool()
        if pool.check is not None and pool.check.cancel():
            await asyncio.wait([pool.check])
        await pool.empty()

    def _is_simple(self) -> bool:
        """Whether it leads to one server, already checked, with a fixed login."""
        is_single = type(self.address) is Address
        return self._has_connected and is_single and self._settings.credentials is None

    async def _send(
        self,
        sending: _Sending,
        command: Command,
        script: bytes | None,
        patience: float,
        writes: bool,
        blocks: float,
        timeout: float,
    ) -> Any:
        pool, quorum, give_up_at = self._pool(), sending.quorum, sending.give_up_at
        pause, in_doubt = 0.0, False
        if sending.went_unanswered:  # This is the one more try that is owed.
            pause, in_doubt = _LEAST_PAUSE, writes
            await pool.empty()
        turns = None if blocks else pool.turns_with_quorum if quorum else pool.turns
        while True:
            try:
                if turns:
                    await turns.acquire()
                try:
                    return await self._try(pool, sending, blocks + timeout)
                except exceptions.NoScriptError:
                    # In the same turn, or all the calls that wait for one would send the source.
                    assert script is not None
                    sending.is_sent, sending.preface = False, b""
                    sending.packed = _pack((b"EVAL", script, *command[2:]))
                    return await self._try(pool, sending, blocks + timeout)
                finally:
                    if turns:
                        turns.release()
            except (exceptions.RedisError, OSError, RedisUnusable) as error:
                was_sent, sending.is_sent, sending.preface = sending.is_sent, False, b""
                unanswered = was_sent and not isinstance(error, _REFUSALS)
                in_doubt |= writes and (unanswered or sending.is_applied)
                if not refusals.may_pass(error, self.address, in_doubt=in_doubt):
                    raise self._explain(error, in_doubt) from None
                # The other connections lead to the same server, which may be gone or demoted.
                await pool.empty()
                # One more try is always owed: the connection may just have been old.
                is_owed = pause == 0 and was_sent and not isinstance(error, TooFewReplicas)
                is_late = not patience or time.monotonic() >= give_up_at
                if not is_owed and (is_late or not self._has_connected):
                    raise self._explain(error, in_doubt) from None
                await asyncio.sleep(pause)
                pause = min(2 * pause + _LEAST_PAUSE, _LONGEST_PAUSE)

    async def _try(self, pool: _Pool, sending: _Sending, timeout: float) -> Any:
        packed, preface, quorum = sending.packed, sending.preface, sending.quorum
        if pool.moves != self.address.moves:
            pool.moves = self.address.moves
            await pool.empty()
        generation, is_new = pool.generation, not pool.idle
        connection, deadline = line = await self._connect(timeout) if is_new else pool.idle.pop()
        stretch = pool.stretches.pop(hash(packed), 1) if pool.stretches else 1
        try:
            sending.is_sent = True
            with deadline.within(timeout * stretch):
                await connection.send_packed_command((preface + packed,), check_health=False)
                if preface:
                    with contextlib.suppress(exceptions.ResponseError):
                        await connection.read_response()
                answer = await connection.read_response()
        except exceptions.ResponseError:
            await pool.take_back(line, generation)
            raise
        except BaseException as error:
            if isinstance(error, TimeoutError):
                # The server has only just answered a handshake, so it is slow rather than gone.
                pool.stretch(packed, 2 * stretch if is_new else stretch)
            await connection.disconnect(nowait=True)
            raise
        if quorum and quorum.is_needed(answer):
            sending.is_applied = True
            until = min(sending.give_up_at, time.monotonic() + timeout)
            try:
                await quorum.wait(connection, deadline, self.address, until=until, timeout=timeout)
            except BaseException:
                await connection.disconnect(nowait=True)
                raise
        await pool.take_back(line, generation)
        if self.address.moves_unnoticed and time.monotonic() >= pool.check_at:
            pool.check_at = math.inf
            pool.check = asyncio.create_task(self._check_primary(pool))
        return answer

    async def _check_primary(self, pool: _Pool) -> None:
        try:
            await self.address.look_again()
        finally:
            pool.check_at = time.monotonic() + _CHECK_PRIMARY_EVERY

    async def _connect(self, timeout: float) -> _Line:
        login = await ask_provider(None if self.address.is_stand_in else self._settings.credentials)
        deadline = Deadline()
        with deadline.within(timeout):
            connection = await self.address.connect(login)
            try:
                if not self._has_connected and not self.address.is_fake:
                    await self._check_version(connection)
                    if self.replicas:
                        await check_can_wait(connection, self.address.shown)
            except BaseException:
                await connection.disconnect(nowait=True)
                raise
        self._has_connected = True
        return _Line(connection, deadline)

    async def _check_version(self, connection: AbstractConnection) -> None:
        try:
            greeting = await ask(connection, "HELLO", 2)
            version = greeting[greeting.index(b"version") + 1].decode()
        except exceptions.ResponseError as error:
            if "unknown command" not in str(error):
                raise
            version = "5 or older"
        else:
            self._check_mode(greeting[greeting.index(b"mode") + 1].decode())
        if int(version.replace(" ", ".").split(".")[0]) < OLDEST_REDIS:
            raise RedisUnusable(
                f"The server at {self.address.shown} is Redis {version}. "
                f"Upgrade it to Redis {OLDEST_REDIS}.0 or newer, or to Valkey."
            )

    def _check_mode(self, mode: str) -> None:
        if mode == "sentinel":
            raise RedisUnusable(
                f"The server at {self.address.shown} is a Sentinel. "
                "Write the URL like redis+sentinel://host1:26379,host2:26379/service."
            )

    def _explain(self, error: Exception, in_doubt: bool) -> Exception:
        explained = refusals.explain(error, self.address, in_doubt=in_doubt)
        if isinstance(explained, refusals.SetupRefused) and not self._has_connected:
            return RedisUnusable(str(explained))  # it never worked, so nothing should wait for it
        return explained

    def _pool(self) -> _Pool:
        owner = os.getpid(), asyncio.get_running_loop()
        if (pool := self._pools.get(owner)) is None:
            for pid, loop in list(self._pools):
                if loop.is_closed():
                    self._pools.pop((pid, loop), None)
            pool = self._pools[owner] = _Pool()
        return pool
