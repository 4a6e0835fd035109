"""Holds back the answer to a write until replicas have it."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from redis import exceptions
from redis.asyncio.connection import AbstractConnection

from dispatcher.errors import RedisUnusable
from dispatcher.store.address import Address
from dispatcher.store.deadline import Deadline
from dispatcher.store.discovery import ask

# WAIT covers only what its own connection has written, and a call that is re-sent, or that finds
# its key taken, writes nothing. A replica that has this mark has all that came before it.
_MARK = "#!lua flags=allow-oom\nredis.call('SET', KEYS[1], '', 'PX', 1000)"
_SLICE_MILLIS = 250


class TooFewReplicas(exceptions.RedisError):
    """The primary has applied the write, and may yet be replaced by a server that has not."""


class Quorum(NamedTuple):
    replicas: int
    mark_key: str
    is_needed: Callable[[Any], bool]
    """Given Redis's reply to the write."""

    async def wait(
        self,
        connection: AbstractConnection,
        deadline: Deadline,
        address: Address,
        *,
        until: float,
        timeout: float,
    ) -> None:
        """On the connection that carried the write, so that no other server can vouch for it."""
        wait, moves = ("WAIT", self.replicas, _SLICE_MILLIS), address.moves
        try:
            with deadline.within(timeout):
                commands = connection.pack_commands([("EVAL", _MARK, 1, self.mark_key), wait])
                await connection.send_packed_command(commands, check_health=False)
                await connection.read_response()
                count = await connection.read_response()
            while count < self.replicas:
                if address.moves_unnoticed:  # a primary that was replaced would wait for ever
                    await address.look_again()
                if time.monotonic() >= until or address.moves != moves:
                    raise TooFewReplicas(f"{count} of {self.replicas}")
                with deadline.within(timeout):
                    count = await ask(connection, *wait)
        except exceptions.ResponseError as error:  # as when it has just been demoted
            raise TooFewReplicas(str(error)) from None


async def check_can_wait(connection: AbstractConnection, where: str) -> None:
    """Beforehand, since a write whose WAIT is refused has already been applied."""
    try:
        await ask(connection, "WAIT", 0, 1)
    except exceptions.ResponseError as error:
        if isinstance(error, exceptions.NoPermissionError) or "unknown command" in str(error):
            raise RedisUnusable(
                f"Redis at {where} does not allow WAIT, which the setting `replicas` needs. "
                "Give the user +wait, or leave DISPATCHER_REPLICAS at 0."
            ) from None
