"""The Redis that a trial runs on: one server, or a primary and its replica."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

import redis

from tests.support.servers import HOST, RedisServer, free_port
from tests.support.topologies import cluster, info, raw, sentinel_group
from tests.support.waiting import eventually

NAMESPACE = "chaos"
PREFIX = f"dispatcher:{{{NAMESPACE}}}:"
TOPOLOGIES = ("single", "sentinel", "cluster")
# Long enough that a busy machine does not cause failovers of its own.
_DOWN_AFTER_MS = 2000


class Backend:
    def __init__(self, url: str, *servers: Any) -> None:
        self.url = url
        self.servers = list(servers)
        """Those that hold the namespace, the primary first."""

    @property
    def primary(self) -> Any:
        return self.servers[0]

    async def command(self, *words: object) -> Any:
        return await asyncio.to_thread(raw, self.primary, *words)


class Replicated(Backend):
    @property
    def replica(self) -> Any:
        return self.servers[1]

    async def switch_over(self) -> None:
        """A planned failover, in which the old primary stays up."""

        def ask_until_promoted() -> bool:
            if not (is_promoted := _is_primary(self.replica)):
                self._ask_for_failover()
            return is_promoted

        await eventually(ask_until_promoted, every=1)
        await self._note_promotion()
        await self.until_replicating()

    def cut_replication(self) -> None:
        """The replica is dropped, and is refused at each new login until `crash`."""
        raw(self.replica, "CONFIG", "SET", "masterauth", "wrong")
        raw(self.replica, "CLIENT", "KILL", "TYPE", "master")

    async def crash(self) -> None:
        self.primary.kill()
        raw(self.replica, "CONFIG", "SET", "masterauth", "")
        await self._note_promotion()
        await asyncio.to_thread(self.replica.start)
        self._rejoin()
        await self.until_replicating()

    async def until_replicating(self) -> None:
        def is_in_step() -> bool:
            state = _replication(self.replica)
            source = state.get("master_port"), state.get("master_link_status")
            return source == (self.primary.port, "up")

        await eventually(is_in_step, what="the replica to follow the primary")

    async def _note_promotion(self) -> None:
        await eventually(lambda: _is_primary(self.replica), what="the replica's promotion")
        self.servers.reverse()

    def _ask_for_failover(self) -> None:
        raise NotImplementedError

    def _rejoin(self) -> None:
        """What an operator does for a former primary that has been started again."""


class _Sentinel(Replicated):
    def __init__(self, group: Any) -> None:
        super().__init__(group.url, group.primary, group.replica)
        self._group = group
        for sentinel in group.sentinels:
            setting = "down-after-milliseconds", _DOWN_AFTER_MS
            raw(sentinel, "SENTINEL", "SET", group.SERVICE, *setting)

    async def until_replicating(self) -> None:
        """Sentinels that have not yet caught up with one failover would botch the next."""

        def has_caught_up(sentinel: Any) -> bool:
            with sentinel.client() as client:
                primary = client.sentinel_master(self._group.SERVICE)
                replicas = client.sentinel_slaves(self._group.SERVICE)
            return (primary["port"], primary["flags"]) == (self.primary.port, "master") and any(
                (replica["flags"], replica["master-link-status"]) == ("slave", "ok")
                for replica in replicas
            )

        await super().until_replicating()
        await eventually(lambda: all(map(has_caught_up, self._group.sentinels)))

    def _ask_for_failover(self) -> None:
        with contextlib.suppress(redis.ResponseError):  # it is under way, or must be asked again
            raw(self._group.sentinels[0], "SENTINEL", "FAILOVER", self._group.SERVICE)

    def _rejoin(self) -> None:
        raw(self.replica, "REPLICAOF", HOST, self.primary.port)


class _Cluster(Replicated):
    def _ask_for_failover(self) -> None:
        with contextlib.suppress(redis.ResponseError):  # it has just been promoted
            raw(self.replica, "CLUSTER", "FAILOVER")


def _replication(server: Any) -> dict[str, Any]:
    try:
        return dict(info(server, "replication"))
    except redis.ConnectionError:  # a server drops its clients as it changes its role
        return {}


def _is_primary(server: Any) -> bool:
    return _replication(server).get("role") == "master"


@contextlib.asynccontextmanager
async def start_backend(topology: str) -> AsyncIterator[Backend]:
    if topology == "single":
        with RedisServer(appendonly="yes", appendfsync="always") as server:
            yield Backend(server.url, server)
    elif topology == "sentinel":
        async with sentinel_group() as group:
            yield _Sentinel(group)
    else:
        async with cluster() as shards:
            with RedisServer(cluster_enabled="yes", cluster_port=free_port()) as spare:
                yield await _add_replica(shards, spare)


async def _add_replica(shards: Any, spare: Any) -> Replicated:
    owner, nodes = shards.owner(NAMESPACE), [*shards.nodes, spare]
    for node in nodes:
        raw(node, "CONFIG", "SET", "cluster-node-timeout", _DOWN_AFTER_MS)
        raw(node, "CONFIG", "SET", "repl-diskless-sync-delay", 0)
        raw(node, "CONFIG", "REWRITE")
    for node in shards.nodes:
        raw(spare, "CLUSTER", "MEET", HOST, node.port, node.config["cluster_port"])
    owner_id = raw(owner, "CLUSTER", "MYID")
    await eventually(lambda: owner_id in raw(spare, "CLUSTER", "NODES"))
    raw(spare, "CLUSTER", "REPLICATE", owner_id)
    await eventually(lambda: all(f"slave {owner_id}" in raw(x, "CLUSTER", "NODES") for x in nodes))
    backend = _Cluster(shards.url, owner, spare)
    await backend.until_replicating()
    return backend
