"""From a URL to a connection to the one server that holds a namespace."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from redis import connection as blocking
from redis.asyncio.connection import (
    AbstractConnection,
    Connection,
    UnixDomainSocketConnection,
    parse_url,
)
from redis.exceptions import RedisError

from dispatcher.store import keys, tls
from dispatcher.store.credentials import Login
from dispatcher.store.discovery import Cluster, Discovery, Node, Sentinels

DEFAULT_URL = "redis://localhost:6379/0"
DEV_FOLDER = Path(".dispatcher")
DEV_URL_FILE = DEV_FOLDER / "url"

# redis-py's defaults differ between versions, and some re-send commands unasked. `Link` does both
# the timing and the re-sending.
_OPTIONS: dict[str, Any] = {
    "protocol": 2,
    "socket_timeout": None,
    "socket_connect_timeout": None,
    "health_check_interval": 0,
    "retry_on_timeout": False,
    "decode_responses": False,
    "socket_read_size": 1 << 18,
}
_BLOCKING_TWINS: dict[type, type[blocking.AbstractConnection]] = {
    Connection: blocking.Connection,
    UnixDomainSocketConnection: blocking.UnixDomainSocketConnection,
    tls.TlsConnection: blocking.SSLConnection,
}

_FORMS = (
    "redis://host:6379/0, rediss://… for TLS, unix:///path, "
    "redis+sentinel://host1:26379,host2:26379/service, redis+cluster://host1:6379,host2:6379, "
    "or memory:// for an in-process stand-in"
)
_TOPOLOGY = re.compile(
    r"(?P<scheme>rediss?)\+(?P<kind>sentinel|cluster)://(?P<login>[^/?#]*@)?(?P<nodes>[^/?#]+)"
    r"(?P<path>[^?#]*)(?:\?(?P<query>[^#]*))?"
)


class Address:
    """A single server."""

    is_fake = False
    is_stand_in = False
    """True of a server for development, to which `replicas` and `credentials` do not apply."""
    is_cluster = False
    moves_unnoticed = False

    def __init__(self, url: str) -> None:
        self.shown = without_password(url)
        self.is_stand_in = url == dev_url()
        try:
            self._read(url)
        except (ValueError, TypeError, RedisError):
            # The cause is left out, since it may quote a part of the password.
            raise ValueError(
                f"Cannot read the Redis URL {self.shown!r}. Write it like {_FORMS}. "
                "Percent-encode special characters in a password, and check the options after `?`."
            ) from None

    async def connect(self, login: Login) -> AbstractConnection:
        return await _open({**self._options, **login})

    def connect_blocking(self, timeout: float) -> blocking.AbstractConnection:
        """Only for a single server, with the login that is in its URL."""
        options = dict(self._options)
        options.update(socket_timeout=timeout, socket_connect_timeout=timeout)
        del options["socket_read_size"]
        connection = _BLOCKING_TWINS[options.pop("connection_class", Connection)](**options)
        connection.connect()  # type: ignore[no-untyped-call, unused-ignore]
        return connection

    @property
    def moves(self) -> int:
        """How often the namespace was found on another server than before."""
        return 0

    async def look_again(self) -> None:
        """Bring `moves` up to date, if that can be done just now."""

    def _read(self, url: str) -> None:
        self._options = _read_options(url)


class DiscoveredAddress(Address):
    """Whichever server is the primary now, according to Sentinels or to a Cluster."""

    def __init__(self, url: str, namespace: str) -> None:
        self._namespace = namespace
        super().__init__(url)

    async def connect(self, login: Login) -> AbstractConnection:
        return await self._discovery.connect(login)

    @property
    def moves(self) -> int:
        return self._discovery.moves

    async def look_again(self) -> None:
        await self._discovery.look_again()

    def _read(self, url: str) -> None:
        parts = _TOPOLOGY.fullmatch(url)
        if not parts or _has_stray_at_sign(url):
            raise ValueError
        self.is_cluster = parts["kind"] == "cluster"
        # A Cluster node turns us away once it has lost the slot. A primary that Sentinel has
        # replaced goes on taking writes, all doomed, until Sentinel gets round to telling it.
        self.moves_unnoticed = not self.is_cluster
        path = parts["path"].strip("/")
        service, _, database = ("", "", path) if self.is_cluster else path.partition("/")
        if database not in ("", "0") if self.is_cluster else not service:
            raise ValueError

        query = dict(parse_qsl(parts["query"] or ""))
        theirs = {name: query.pop(f"sentinel_{name}", None) for name in ("username", "password")}
        single = f"{parts['scheme']}://{parts['login'] or ''}node/{database}?{urlencode(query)}"
        options = _read_options(single)
        nodes = [
            _read_node(x, 6379 if self.is_cluster else 26379) for x in parts["nodes"].split(",")
        ]

        dial = _Dialler(options, nodes)
        self._discovery: Discovery = (
            Cluster(nodes, dial, keys.prefix(self._namespace) + "meta")
            if self.is_cluster
            else Sentinels(
                nodes, _Dialler(options | theirs | {"db": 0}, nodes), dial, unquote(service)
            )
        )


class _Dialler:
    """Nodes are often announced by address, and certified only for a name that is in the URL."""

    def __init__(self, options: dict[str, Any], named: Sequence[Node]) -> None:
        self._options = options
        self._names = [node.host for node in named]
        self._certified_as: dict[str, str] = {}

    async def __call__(self, node: Node, login: Login) -> AbstractConnection:
        options = {**self._options, **node._asdict(), **login}
        if options.get("connection_class") is not tls.TlsConnection:
            return await _open(options)
        mismatches = []
        last = self._certified_as.get(node.host, node.host)
        for name in dict.fromkeys([last, node.host, *self._names]):
            try:
                connection = await _open(options | {"certified_as": name})
            except RedisError as error:
                if not tls.is_for_another_host(error):
                    raise
                mismatches.append(error)
            else:
                self._certified_as[node.host] = name
                return connection
        raise mismatches[0]


class MemoryAddress(Address):
    """fakeredis, shared by all in this process that name the same URL."""

    is_fake = is_stand_in = True
    _servers: dict[str, Any] = {}  # noqa: RUF012

    def __init__(self, url: str = "memory://", *, private: bool = False) -> None:
        from fakeredis import FakeServer  # slow to import

        self.shown = url
        server = FakeServer(version=(7,))
        self._server = server if private else self._servers.setdefault(url, server)

    async def connect(self, login: Login) -> AbstractConnection:
        from fakeredis import FakeAsyncRedisConnection

        return await _open(
            {"connection_class": FakeAsyncRedisConnection, "server": self._server} | _OPTIONS
        )


def find_address(url: str | None, namespace: str) -> Address:
    url = url or dev_url() or DEFAULT_URL
    if url.startswith("memory://"):
        return MemoryAddress(url)
    if url.startswith(("redis+", "rediss+")):
        return DiscoveredAddress(url, namespace)
    return Address(url)


def dev_url() -> str | None:
    """The URL of a `dispatcher dev` that is running in the working folder."""
    try:
        pid, url = DEV_URL_FILE.read_text().split()
        if os.name == "posix":
            os.kill(int(pid), 0)
    except (OSError, ValueError):
        return None
    return url


def without_password(url: str) -> str:
    """Cuts rather than parses, since the URL may be malformed because of its password."""
    scheme, separator, rest = url.partition("://")
    if not separator or not scheme.replace("+", "").isalnum():
        scheme, separator, rest = "", "", url
    if "@" in rest:
        rest = "***@" + rest.rpartition("@")[2]
    if "password" in urlsplit("//x/" + rest.replace("#", "")).query.lower():
        rest = rest.partition("?")[0]
    return f"{scheme}{separator}{rest}"


def _read_options(url: str) -> dict[str, Any]:
    parts = urlsplit(url)
    if parts.scheme != "unix":
        if _has_stray_at_sign(url):
            raise ValueError
        int(parts.path.strip("/") or 0)  # redis-py would fall back to database 0 in silence
    options: dict[str, Any] = dict(parse_url(url)) | _OPTIONS
    options.pop("max_connections", None)
    if parts.scheme == "rediss":
        options["connection_class"] = tls.TlsConnection
        # redis-py 5 checks the certificate, but not whose it is.
        options.setdefault("ssl_check_hostname", options.get("ssl_cert_reqs") != "none")
    _build(options)
    return options


def _has_stray_at_sign(url: str) -> bool:
    """An unescaped / ? or # in a password would turn its start into a host and a port."""
    host, rest = [*re.split("[/?#]", url.partition("://")[2], maxsplit=1), ""][:2]
    return "@" in (rest.partition("?")[0] if "@" in host else rest)


def _read_node(text: str, default_port: int) -> Node:
    parts = urlsplit("//" + text.strip())
    if not parts.hostname:
        raise ValueError
    return Node(parts.hostname, parts.port or default_port)


def _build(options: dict[str, Any]) -> AbstractConnection:
    options = dict(options)
    connection: AbstractConnection = options.pop("connection_class", Connection)(**options)
    return connection


async def _open(options: dict[str, Any]) -> AbstractConnection:
    connection = _build(options)
    try:
        await connection.connect()  # type: ignore[no-untyped-call, unused-ignore]
    except BaseException:
        await connection.disconnect(nowait=True)
        raise
    return connection
