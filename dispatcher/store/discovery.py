"""Finds a namespace's primary by asking Sentinels, or the nodes of a Cluster.

A namespace is one Cluster slot, so in every topology it lives on one server. redis-py's own clients
for these are not used: they re-send commands by rules of their own, which differ between versions.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

from redis import exceptions
from redis.asyncio.connection import AbstractConnection
from redis.crc import key_slot

from dispatcher.errors import RedisUnusable
from dispatcher.store.credentials import Login
from dispatcher.store.deadline import Deadline

_CONTACT_TIMEOUT = 2.0


class Node(NamedTuple):
    host: str
    port: int


Dial = Callable[[Node, Login], Awaitable[AbstractConnection]]


async def ask(connection: AbstractConnection, *command: str | int) -> Any:
    await connection.send_command(*command, check_health=False)
    return await connection.read_response()


class Discovery(ABC):
    """Asks its contacts, Sentinels or nodes, in turn, starting from the last that was right."""

    def __init__(self, contacts: Sequence[Node], dial_contact: Dial, dial: Dial) -> None:
        self._contacts = list(contacts)
        self._dial_contact, self._dial = dial_contact, dial
        self._turn = 0
        self._primary: Node | None = None
        self.moves = 0

    async def connect(self, login: Login) -> AbstractConnection:
        contacts, first = self._contacts, self._turn
        failures: list[Exception] = []
        for turn in range(first, first + len(contacts)):
            # Set beforehand: the caller's own timeout may end this wait for a silent contact.
            self._turn = turn + 1
            try:
                with Deadline().within(_CONTACT_TIMEOUT):
                    primary = await self._consult(contacts[turn % len(contacts)], login)
                    connection = await self._connect_if_primary(primary, login)
            except (exceptions.RedisError, OSError, RedisUnusable) as error:
                failures.append(error)
            else:
                self._turn = turn % len(contacts)
                return connection
        # One contact that is set up wrongly must not make an outage look permanent.
        raise min(failures, key=lambda failure: isinstance(failure, RedisUnusable))

    async def look_again(self) -> None:
        """For Sentinels, which have a login of their own."""
        try:
            with Deadline().within(_CONTACT_TIMEOUT):
                await self._consult(self._contacts[self._turn % len(self._contacts)], {})
        except (exceptions.RedisError, OSError, RedisUnusable):
            self._turn += 1

    async def _consult(self, contact: Node, login: Login) -> Node:
        connection = await self._dial_contact(contact, login)
        try:
            primary = await self._locate(connection, contact)
        finally:
            await connection.disconnect(nowait=True)
        self.moves += self._primary not in (None, primary)
        self._primary = primary
        return primary

    async def _connect_if_primary(self, node: Node, login: Login) -> AbstractConnection:
        connection = await self._dial(node, login)
        try:
            await self._confirm(connection, node)
        except BaseException:
            await connection.disconnect(nowait=True)
            raise
        return connection

    @abstractmethod
    async def _locate(self, connection: AbstractConnection, contact: Node) -> Node:
        """Where the contact says that the primary is."""

    @abstractmethod
    async def _confirm(self, connection: AbstractConnection, node: Node) -> None:
        """Raises if the contact's knowledge was out of date."""


class Sentinels(Discovery):
    def __init__(
        self, contacts: Sequence[Node], dial_contact: Dial, dial: Dial, service: str
    ) -> None:
        super().__init__(contacts, dial_contact, dial)
        self._service = service

    async def _consult(self, contact: Node, login: Login) -> Node:
        try:
            return await super()._consult(contact, {})
        except exceptions.AuthenticationError:
            raise RedisUnusable(
                f"The Sentinel at {contact.host}:{contact.port} refused the login. Its password "
                "goes in the URL as ?sentinel_password=…, and its user as sentinel_username."
            ) from None

    async def _locate(self, connection: AbstractConnection, contact: Node) -> Node:
        where = f"{contact.host}:{contact.port}"
        try:
            found = await ask(connection, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._service)
        except exceptions.ResponseError as error:
            if "unknown command" not in str(error):
                raise
            raise RedisUnusable(
                f"The server at {where} is not a Sentinel. List the Sentinels in the URL, "
                "or use redis:// for a single server."
            ) from None
        if found is None:
            raise RedisUnusable(
                f"The Sentinel at {where} monitors no service {self._service!r}. "
                "End the URL with the name that follows `sentinel monitor` in its configuration."
            )
        return Node(found[0].decode(), int(found[1]))

    async def _confirm(self, connection: AbstractConnection, node: Node) -> None:
        greeting = await ask(connection, "HELLO", 2)
        if greeting[greeting.index(b"role") + 1] != b"master":
            raise exceptions.ConnectionError(f"{node.host}:{node.port} is no longer the primary")


class Cluster(Discovery):
    """Never follows ASK: while its slot moves, each side has only a part of the namespace."""

    def __init__(self, seeds: Sequence[Node], dial: Dial, key: str) -> None:
        super().__init__(seeds, dial, dial)
        self._seeds = list(seeds)
        self._key = key

    async def _locate(self, connection: AbstractConnection, contact: Node) -> Node:
        try:
            ranges = await ask(connection, "CLUSTER", "SLOTS")
        except exceptions.ResponseError as error:
            if "cluster support disabled" not in str(error):
                raise
            raise RedisUnusable(
                f"The server at {contact.host}:{contact.port} is not part of a Cluster. "
                "Use redis:// for a single server."
            ) from None

        def node(entry: list[Any]) -> Node:
            # A node that does not know its own address leaves it out.
            return Node(entry[0].decode() if entry[0] else contact.host, entry[1])

        # The seeds may all be gone by the time that we next need to ask.
        members = sorted({node(entry) for _, _, *entries in ranges for entry in entries})
        self._contacts = list(dict.fromkeys([*self._seeds, *members]))
        slot = key_slot(self._key.encode())
        for first, last, primary, *_ in ranges:
            if first <= slot <= last:
                return node(primary)
        raise exceptions.ConnectionError(f"no node of the Cluster serves slot {slot}")

    async def _confirm(self, connection: AbstractConnection, node: Node) -> None:
        try:
            await ask(connection, "EXISTS", self._key)
        except exceptions.ResponseError as error:
            if error_code(error) != "ASK":
                raise


def error_code(error: Exception) -> str:
    """The first word of Redis's error, which some versions of redis-py trade for a class."""
    return _CODES.get(type(error), str(error).partition(" ")[0])


_CODES: dict[type[Exception], str] = {
    exceptions.AskError: "ASK",
    exceptions.ClusterDownError: "CLUSTERDOWN",
    exceptions.MasterDownError: "MASTERDOWN",
    exceptions.MovedError: "MOVED",
    exceptions.ReadOnlyError: "READONLY",
    exceptions.TryAgainError: "TRYAGAIN",
}
