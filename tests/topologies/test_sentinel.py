import asyncio
import contextlib
import signal
import time
from collections import Counter

import pytest

from dispatcher import RedisUnusable
from tests.support.servers import HOST, RedisServer, free_port
from tests.support.topologies import info, raw, sentinel_group
from tests.support.waiting import PATIENCE, eventually
from tests.topologies.logins import Vault


class InFlight:
    """Runs that start well before a failover, and are still executing after it."""

    ORDINARY, AT_MOST_ONCE = 80, 20

    def __init__(self, app):
        self._app, self._starts, self._gate = app, Counter(), asyncio.Event()

        async def hold(ctx) -> None:
            self._starts[ctx.run_id] += 1
            await self._gate.wait()

        self._tasks = [app.task(name="hold")(hold)] * self.ORDINARY
        self._tasks += [app.task(name="once", delivery="at-most-once")(hold)] * self.AT_MOST_ONCE

    async def start(self):
        self._runs = [await task.enqueue() for task in self._tasks]
        await eventually(lambda: len(self._starts) == len(self._runs))

    async def end_undisturbed(self):
        self._gate.set()
        for run in self._runs:
            await run.result(timeout=PATIENCE)
        assert set(self._starts.values()) == {1}


@pytest.fixture
def working(load_on, serving):
    """`async with working(url) as load:` serves it, with runs in flight from start to end."""

    @contextlib.asynccontextmanager
    async def working(url, **settings):
        load = load_on(url, lease="3s", **settings)
        in_flight = InFlight(load.app)
        async with serving(load.app, concurrency=164):
            await in_flight.start()
            yield load
            await in_flight.end_undisturbed()

    return working


async def assert_consistent(load, lost):
    """Whatever a failover forgets, it forgets whole: each run on record has its one artifact."""
    kept = [number for number in range(len(load.acked)) if number not in lost]
    assert sorted(await load.notes()) == kept


def report(case, load, lost, seconds):
    """docs/redis.md quotes these lines. `pytest -s` shows them."""
    repeated = sum(count > 1 for count in load.executions.values())
    slots = len(load.slots) - len(set(load.slots))
    print(
        f"\n{case}: {len(load.acked)} runs acknowledged, {len(lost)} lost, {repeated} repeated, "
        f"{slots} slots repeated, working again after {seconds:.1f} s"
    )


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
async def test_work_goes_on_when_the_primary_fails_under_load(working, ending):
    async with sentinel_group() as group:
        async with working(group.url) as load:
            async with load.producing():
                await load.progresses()
                safe = len(load.acked)
                await replicated(group)

                group.primary.signal(ending)

                began = time.monotonic()
                await group.failed_over()
                await load.progresses()
                seconds = time.monotonic() - began
            lost = await load.lost()
            await assert_consistent(load, lost)
        assert all(number >= safe for number in lost)
        report(f"primary {ending.name}", load, lost, seconds)


async def replicated(group):
    written = info(group.primary, "replication")["master_repl_offset"]
    await eventually(lambda: info(group.replica, "replication")["slave_repl_offset"] >= written)


async def test_a_failover_forgets_what_the_replica_never_got_and_nothing_else(working):
    async with sentinel_group() as group, working(group.url) as load:
        async with load.producing():
            await load.progresses()
            safe = len(load.acked)
            await replicated(group)
            raw(group.primary, "ACL", "SETUSER", "default", "-psync", "-sync")
            raw(group.primary, "CLIENT", "KILL", "TYPE", "replica")
            first_doomed = len(load.acked) + 1
            await eventually(lambda: len(load.acked) >= first_doomed + 50)

            group.primary.kill()

            began, last_doomed = time.monotonic(), len(load.acked) - 1
            await group.failed_over()
            await load.progresses()
            seconds = time.monotonic() - began
        lost = await load.lost()
        await assert_consistent(load, lost)
    assert set(range(first_doomed, last_doomed + 1)) <= set(lost)
    assert set(lost) <= set(range(safe, last_doomed + 2))
    report("replica 50 runs behind", load, lost, seconds)


@pytest.mark.parametrize("replicas", [0, 1])
async def test_a_replaced_primary_is_left_even_though_it_still_takes_writes(working, replicas):
    async with sentinel_group() as group:
        # Sentinel would demote it and cut off its clients, but only some seconds later.
        raw(group.primary, "ACL", "SETUSER", "default", "-slaveof", "-replicaof", "-client|kill")
        async with (
            contextlib.AsyncExitStack() as exits,
            working(group.url, replicas=replicas) as load,
        ):
            async with load.producing():
                await load.progresses()
                await replicated(group)

                raw(group.sentinels[0], "SENTINEL", "FAILOVER", group.SERVICE)

                began = time.monotonic()
                await group.failed_over()
                if replicas:
                    spare = RedisServer(replicaof=f"{HOST} {group.replica.port}")
                    exits.enter_context(spare)
                await eventually(lambda: has_run(group.replica, load))
                seconds = time.monotonic() - began
                await load.progresses()
            lost = await load.lost()
            await assert_consistent(load, lost)
        assert info(group.primary, "replication")["role"] == "master"
        assert len(load.acked) - 1 not in lost
        assert not (replicas and lost)
        report(f"SENTINEL FAILOVER, {replicas=}", load, lost, seconds)


async def has_run(server, load):
    count = len(load.acked)
    await eventually(lambda: len(load.acked) > count + 1)
    return raw(server, "HEXISTS", load.app._runtime.store.key("runs"), load.acked[-1].id)


async def test_passwords_a_database_and_a_dead_sentinel_in_the_url(exercise, make_app):
    async with sentinel_group(password="d@ta", sentinel_password="watch") as group:
        nodes = f"{HOST}:{free_port()},{group.nodes}"
        url = f"redis+sentinel://:d%40ta@{nodes}/{group.SERVICE}/3?sentinel_password=watch"

        await exercise(url)

        await make_app(url.replace(":d%40ta@", ""), credentials=Vault("d@ta")).status()
        assert info(group.primary, "keyspace").keys() == {"db3"}
        for wrong, message in [
            (url.replace(nodes, group.nodes).replace("=watch", "=secret"), "sentinel_password"),
            (url.replace(nodes, group.nodes).replace("/jobs", "/job"), "monitors no service 'job'"),
            (url.replace(nodes, group.nodes).replace("d%40ta", "secret"), "refused the login"),
            (f"redis://:watch@{HOST}:{group.sentinels[0].port}", r"redis\+sentinel://"),
        ]:
            with pytest.raises(RedisUnusable, match=message) as error:
                await make_app(wrong).status()
            assert not any(word in str(error.value) for word in ("secret", "watch", "d%40ta"))


async def test_a_plain_server_is_not_taken_for_a_sentinel(make_app, redis_server):
    with pytest.raises(RedisUnusable, match="is not a Sentinel"):
        await make_app(f"redis+sentinel://{HOST}:{redis_server.port}/jobs").status()
