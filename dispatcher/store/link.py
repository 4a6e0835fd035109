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

from dispatcher.errors import OutcomeUnknown, RedisFull, RedisUnavailable, RedisUnusable
from dispatcher.store.address import Address
from dispatcher.store.deadline import Deadline
from dispatcher.store.discovery import ask, error_code

Command = tuple[str | bytes | int | float, ...]

ANSWER_TIMEOUT = 5.0
MAX_CONNECTIONS = 32
OLDEST_REDIS = 7
_LONGEST_PAUSE = 0.5
_LONGEST_STRETCH = 16
_CHECK_PRIMARY_EVERY = 1.0
# Redis did not run the command, and may soon be able to.
_NOT_NOW = {"BUSY", "MISCONF", "NOREPLICAS", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "ASK"}
# Nor this one, and another server is the one to ask.
_NOT_HERE = {"READONLY", "UNBLOCKED", "MOVED"}
_pack = cast(Callable[[Command], bytes], hiredis.pack_command)  # its stub allows only one word


class _Line(NamedTuple):
    connection: AbstractConnection
    deadline: Deadline


class _Pool:
    """The connections of one event loop."""

    def __init__(self) -> None:
        self.idle: list[_Line] = []
        self.turns = asyncio.Semaphore(MAX_CONNECTIONS)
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
    def __init__(self, find_address: Callable[[], Address]) -> None:
        self._find_address = find_address
        self._address: Address | None = None
        self._pools: dict[tuple[int, asyncio.AbstractEventLoop], _Pool] = {}
        self._has_connected = False

    @property
    def address(self) -> Address:
        if self._address is None:
            self._address = self._find_address()
        return self._address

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
    ) -> Any:
        """Try for `patience` seconds. `blocks` is how long Redis may rightly hold the answer back.

        A Redis that was never reached gets no patience: its address is more likely wrong.
        `script` is the source for an EVALSHA, in case Redis does not have it.
        `after` is a blocking command to go ahead of the first try. Its answer is dropped.
        """
        packed, pool = _pack(command), self._pool()
        give_up_at, pause, unanswered = time.monotonic() + patience, 0.0, False
        preface = _pack(after) if after else b""
        while True:
            sent: list[bool] = []
            try:
                if blocks:
                    return await self._try(pool, preface, packed, blocks + timeout, sent)
                async with pool.turns:
                    return await self._try(pool, preface, packed, timeout, sent)
            except (exceptions.RedisError, OSError) as error:
                preface = b""
                if script is not None and isinstance(error, exceptions.NoScriptError):
                    packed = _pack((b"EVAL", script, *command[2:]))
                    continue
                self._raise_unless_passing(error, in_doubt=unanswered and writes)
                unanswered |= bool(sent) and not isinstance(error, exceptions.ResponseError)
                # The other connections lead to the same server, which may be gone or demoted.
                await pool.empty()
                # One more try is always owed: the connection may just have been old.
                is_first = pause == 0 and bool(sent)
                if not is_first and (time.monotonic() >= give_up_at or not self._has_connected):
                    raise self._gave_up(error, unanswered and writes) from None
                await asyncio.sleep(pause)
                pause = min(2 * pause + 0.02, _LONGEST_PAUSE)

    async def aclose(self) -> None:
        """Close this event loop's connections. The link connects again if it is used again."""
        pool = self._pool()
        if pool.check is not None and pool.check.cancel():
            await asyncio.wait([pool.check])
        await pool.empty()

    async def _try(
        self, pool: _Pool, preface: bytes, packed: bytes, timeout: float, sent: list[bool]
    ) -> Any:
        if pool.moves != self.address.moves:
            pool.moves = self.address.moves
            await pool.empty()
        generation, is_new = pool.generation, not pool.idle
        connection, deadline = line = await self._connect(timeout) if is_new else pool.idle.pop()
        stretch = pool.stretches.pop(hash(packed), 1) if pool.stretches else 1
        try:
            sent.append(True)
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
        deadline = Deadline()
        with deadline.within(timeout):
            connection = await self.address.connect()
            try:
                if not self._has_connected and not self.address.is_fake:
                    await self._check_version(connection)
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

    def _pool(self) -> _Pool:
        owner = os.getpid(), asyncio.get_running_loop()
        if (pool := self._pools.get(owner)) is None:
            for pid, loop in list(self._pools):
                if loop.is_closed():
                    self._pools.pop((pid, loop), None)
            pool = self._pools[owner] = _Pool()
        return pool

    def _raise_unless_passing(self, error: Exception, *, in_doubt: bool) -> None:
        where = self.address.shown
        if isinstance(error, exceptions.AuthenticationError):
            raise RedisUnusable(
                f"Redis at {where} refused the login. Check the user and password in the URL."
            ) from None
        if isinstance(error, exceptions.NoPermissionError):
            raise RedisUnusable(f"The Redis user at {where} lacks a permission: {error}") from None
        if isinstance(error, exceptions.OutOfMemoryError):
            if in_doubt:  # RedisFull would promise that nothing was written
                return
            raise RedisFull(
                f"Redis at {where} is at its maxmemory and takes no new work. Let workers catch "
                "up, shorten the retention settings, or give Redis more memory."
            ) from None
        if "CERTIFICATE_VERIFY_FAILED" in str(error) and not self._has_connected:
            raise RedisUnusable(
                f"The TLS certificate of Redis at {where} is not trusted ({error}). Use the host "
                "name that it was issued for, and name a private authority with ?ssl_ca_certs=FILE."
            ) from None
        if not isinstance(error, exceptions.ResponseError):
            return
        code = error_code(error)
        if code == "MOVED" and not self.address.is_cluster:
            raise RedisUnusable(
                f"The server at {where} is part of a Cluster, and another node has this "
                "namespace. Write the URL like redis+cluster://host1:6379,host2:6379."
            ) from None
        if code not in _NOT_NOW | _NOT_HERE:
            raise error

    def _gave_up(self, error: Exception, unanswered: bool) -> RedisUnavailable:
        where, cause = self.address.shown, str(error).rstrip(".") or "no answer in time"
        if unanswered:
            return OutcomeUnknown(
                f"Redis at {where} did not answer a write, which it may have applied ({cause})."
            )
        if isinstance(error, exceptions.ResponseError):
            refusal = f"{error_code(error)} {cause.removeprefix(error_code(error)).strip()}"
            return RedisUnavailable(
                f"Redis at {where} cannot take the call for now ({refusal}). A failover or the "
                "move of a slot soon ends; if this lasts, see that server's log."
            )
        return RedisUnavailable(
            f"Cannot reach Redis at {where} ({cause}). Start it, set DISPATCHER_URL to where it "
            "is, or run `dispatcher dev`, which brings its own."
        )
