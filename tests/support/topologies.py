"""Sentinel, Cluster and TLS, made of real servers on loopback."""

import contextlib
import subprocess

import redis
from redis.crc import key_slot

from tests.support.programs import find_program
from tests.support.servers import HOST, RedisServer, free_port
from tests.support.waiting import eventually

SLOTS = 16384


def raw(server, *command):
    """Redis's reply as it is, without redis-py's parsing, which varies by version."""
    with server.client(decode_responses=True) as client:
        client.response_callbacks.clear()
        return client.execute_command(*command)


def info(server, section):
    with server.client() as client:
        return client.info(section)


class SentinelGroup:
    """A primary, its replica, and three Sentinels."""

    SERVICE = "jobs"

    def __init__(self, primary, replica, sentinels):
        self.primary, self.replica, self.sentinels = primary, replica, sentinels
        self.nodes = ",".join(f"{HOST}:{sentinel.port}" for sentinel in sentinels)
        self.url = f"redis+sentinel://{self.nodes}/{self.SERVICE}"

    async def failed_over(self):
        def promoted():
            # Sentinel cuts off the replica's clients as it promotes it, this one included.
            with contextlib.suppress(redis.ConnectionError):
                return info(self.replica, "replication")["role"] == "master"

        await eventually(promoted)


@contextlib.asynccontextmanager
async def sentinel_group(*, password=None, sentinel_password=None):
    name = SentinelGroup.SERVICE
    data = {"repl_diskless_sync_delay": 0}
    if password:
        data |= {"requirepass": password, "masterauth": password}
    with contextlib.ExitStack() as stack:
        primary = stack.enter_context(RedisServer(**data))
        replica = stack.enter_context(RedisServer(replicaof=f"{HOST} {primary.port}", **data))
        await eventually(lambda: info(replica, "replication")["master_link_status"] == "up")
        lines = [
            f"sentinel monitor {name} {HOST} {primary.port} 2",
            f"sentinel down-after-milliseconds {name} 1000",
            f"sentinel failover-timeout {name} 3000",
            *([f"sentinel auth-pass {name} {password}"] if password else []),
        ]
        login = {"requirepass": sentinel_password} if sentinel_password else {}
        sentinels = [
            stack.enter_context(RedisServer(*lines, program="redis-sentinel", **login))
            for _ in range(3)
        ]

        def know_each_other():
            views = [info(sentinel, "sentinel")["master0"] for sentinel in sentinels]
            return all((view["slaves"], view["sentinels"]) == (1, 3) for view in views)

        await eventually(know_each_other)
        yield SentinelGroup(primary, replica, sentinels)


class Cluster:
    def __init__(self, nodes):
        self.nodes = nodes
        self.url = "redis+cluster://" + ",".join(f"{HOST}:{node.port}" for node in nodes)

    def owner(self, namespace, *, asking=None):
        slot = key_slot(namespace.encode())
        for first, last, (_, port, *_), *_ in raw(asking or self.nodes[0], "CLUSTER", "SLOTS"):
            if first <= slot <= last:
                return next(node for node in self.nodes if node.port == port)
        raise AssertionError(f"Nobody serves slot {slot}")

    def move(self, namespace, target):
        """Move the namespace's slot as redis-cli does, yielding after each few keys."""
        slot, source = key_slot(namespace.encode()), self.owner(namespace)
        source_id, target_id = raw(source, "CLUSTER", "MYID"), raw(target, "CLUSTER", "MYID")
        raw(target, "CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
        raw(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
        while keys := raw(source, "CLUSTER", "GETKEYSINSLOT", slot, 3):
            raw(source, "MIGRATE", HOST, target.port, "", 0, 30_000, "KEYS", *keys)
            yield
        for node in dict.fromkeys([target, source, *self.nodes]):
            raw(node, "CLUSTER", "SETSLOT", slot, "NODE", target_id)


@contextlib.asynccontextmanager
async def cluster(*, program="redis-server", config=dict):
    """Three primaries. `config()` returns further directives for each."""
    with contextlib.ExitStack() as stack:
        nodes = [
            stack.enter_context(
                RedisServer(
                    program=program, cluster_enabled="yes", cluster_port=free_port(), **config()
                )
            )
            for _ in range(3)
        ]
        for index, node in enumerate(nodes):
            first, last = SLOTS * index // 3, SLOTS * (index + 1) // 3 - 1
            raw(node, "CLUSTER", "ADDSLOTSRANGE", first, last)
            raw(node, "CLUSTER", "SET-CONFIG-EPOCH", index + 1)
        for index, node in enumerate(nodes):
            for other in nodes[:index]:
                raw(node, "CLUSTER", "MEET", HOST, other.port, other.config["cluster_port"])
        await eventually(
            lambda: all("cluster_state:ok" in raw(node, "CLUSTER", "INFO") for node in nodes)
        )
        yield Cluster(nodes)


def make_certificate(folder, name, *, issued_for=f"IP:{HOST}"):
    """Returns the paths of a self-signed certificate and its key."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    names = ["-subj", f"/CN={name}", "-addext", f"subjectAltName={issued_for}"]
    subprocess.run(
        [find_program("openssl"), *options.split(), *names, "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    return certificate, key


def _openssl(words, folder):
    command = [find_program("openssl"), *words.split()]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


_NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"


def make_authority(folder):
    """As most guides make one: with no key usage. Returns the path of its certificate."""
    _openssl(f"req -x509 {_NEW_KEY} -days 2 -subj /CN=ca -keyout ca.key -out ca.crt", folder)
    return folder / "ca.crt"


def issue_certificate(folder, issued_for):
    """Returns the paths of a certificate from that folder's authority, and of its key."""
    (folder / "names").write_text(f"subjectAltName={issued_for}")
    _openssl(f"req {_NEW_KEY} -subj /CN=node -keyout node.key -out node.csr", folder)
    signing = "-CA ca.crt -CAkey ca.key -CAcreateserial -days 2 -extfile names"
    _openssl(f"x509 -req -in node.csr {signing} -out node.crt", folder)
    return folder / "node.crt", folder / "node.key"


@contextlib.asynccontextmanager
async def refuse_writes(server, cause):
    """Meanwhile the server answers writes with `cause`: MISCONF or NOREPLICAS."""
    if cause == "NOREPLICAS":
        raw(server, "CONFIG", "SET", "min-replicas-to-write", 1)
    else:
        (server.folder / "dump.rdb").mkdir()  # no snapshot can take its place
        raw(server, "CONFIG", "SET", "save", "3600 1")
        raw(server, "BGSAVE")
        await eventually(lambda: info(server, "persistence")["rdb_last_bgsave_status"] == "err")
    yield
    raw(server, "CONFIG", "SET", "save", "", "min-replicas-to-write", 0)
