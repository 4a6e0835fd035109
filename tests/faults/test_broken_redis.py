"""A Redis that restarts, forgets, is demoted or is full."""

import asyncio
from itertools import pairwise

import pytest

from dispatcher import RedisFull, RedisUnavailable, RunNotFound
from dispatcher.store.sessions import Session
from tests.support.proxy import Proxy
from tests.support.servers import HOST, RedisServer, free_port
from tests.support.topologies import info
from tests.support.waiting import PATIENCE, eventually


@pytest.fixture
def build(make_app):
    def build(url, **settings):
        app = make_app(url, **settings)
        app.gate, app.starts, app.ticks = asyncio.Event(), [], []

        @app.task
        async def held(ctx) -> int:
            app.starts.append(ctx.run_id)
            await app.gate.wait()
            return ctx.attempt

        @app.task
        async def tick(ctx):
            app.ticks.append(ctx.fire_time)

        app.held = held
        app.schedule("grid", tick, every="100ms")
        return app

    return build


async def goes_on_ticking(app):
    count = len(app.ticks)
    await eventually(lambda: len(app.ticks) >= count + 3)
    assert len(set(app.ticks)) == len(app.ticks)


def flush_scripts(server):
    with server.client() as redis:
        redis.script_flush()


@pytest.mark.parametrize("fault", [RedisServer.restart, flush_scripts])
async def test_work_resumes_after_a_restart_or_flushed_scripts(build, serving, fault):
    with RedisServer(appendonly="yes", appendfsync="always") as server:
        app = build(server.url)
        async with serving(app):
            running = await app.held.enqueue()
            waiting = await app.held.options(delay="1s").enqueue()
            await eventually(lambda: app.starts)

            await asyncio.to_thread(fault, server)

            app.gate.set()
            for run in (running, waiting, await app.held.enqueue()):
                assert await run.result(timeout=PATIENCE) == 1
            assert len(app.starts) == 3
            await goes_on_ticking(app)


async def test_declared_schedules_return_when_redis_comes_back_empty(build, serving, own_redis):
    app = build(own_redis.url)
    async with serving(app):
        await goes_on_ticking(app)

        await asyncio.to_thread(own_redis.restart)

        await goes_on_ticking(app)
        assert (await app.schedules.get("grid")).declared


async def test_a_demoted_primary_is_left_for_the_new_one_behind_the_same_address(build, serving):
    """As with a managed service, whose host name moves while the old connections stay open."""
    with (
        RedisServer(repl_diskless_sync_delay=0) as old,
        RedisServer(replicaof=f"{HOST} {old.port}") as new,
        Proxy(old.port) as address,
        old.client() as redis,
    ):
        await eventually(lambda: info(new, "replication")["master_link_status"] == "up")
        app = build(address.url)
        async with serving(app):
            running = await app.held.enqueue()
            await eventually(lambda: app.starts and app.ticks)

            redis.execute_command("FAILOVER")
            await eventually(lambda: info(new, "replication")["role"] == "master")
            address.target_port = new.port

            app.gate.set()
            for run in (running, await app.held.enqueue()):
                assert await run.result(timeout=PATIENCE) == 1
            await goes_on_ticking(app)
            assert info(old, "errorstats").keys() >= {"errorstat_READONLY"}


async def test_a_write_to_a_replica_names_the_cause(make_app):
    with (
        RedisServer(replicaof=f"{HOST} {free_port()}") as replica,
        pytest.raises(RedisUnavailable, match="READONLY"),
    ):
        await make_app(replica.url, resend_for=0).enqueue("anything")


async def test_at_maxmemory_new_work_is_refused_and_running_work_ends(build, serving, own_redis):
    app = build(own_redis.url, lease="2s", succeeded_retention="2s", resend_for="1s")
    with own_redis.client() as redis:
        async with serving(app):
            run = await app.held.enqueue()
            await eventually(lambda: app.starts)

            redis.config_set("maxmemory", 1)

            with pytest.raises(RedisFull, match="maxmemory"):
                await app.held.enqueue()
            full_at = (await app.status()).now

            async def has_renewed_for_a_lease():
                [worker] = (await app.status()).workers
                return (worker.renewed_at - full_at).total_seconds() > 2

            await eventually(has_renewed_for_a_lease)
            app.gate.set()
            assert await run.result(timeout=PATIENCE) == 1
            await eventually(lambda: is_trimmed(run))
            await goes_on_ticking(app)
    assert app.starts == [run.id]


async def is_trimmed(run):
    try:
        await run.status()
    except RunNotFound:
        return True


async def test_twenty_thousand_leases_that_expire_together_are_recovered_in_batches(make_app):
    app = make_app(lease="1ms")

    @app.task
    async def nothing(ctx): ...

    await nothing.enqueue_many([{}] * 20_000)
    dead = Session(app._runtime.store, [nothing._template.task], None)
    await dead.join("dead", 20_000)
    for call in range(1, 21):
        await dead.exchange({"channel": 0, "call": call, "wanted": 1000}, [])
    assert (await app.status()).runs["running"] == 20_000
    app._runtime.store.on_event.clear()

    running = [20_000]
    while running[-1]:
        await app._runtime.store.call("recover", {"lease": 3_600_000})
        running.append((await app.status()).runs["running"])

    assert max(before - after for before, after in pairwise(running)) <= 1000
    assert (await app.status()).runs["waiting"] == 20_000


async def test_a_run_whose_ending_redis_forgets_is_run_again_rather_than_stranded(
    build, serving, own_redis
):
    app = build(own_redis.url)
    with own_redis.client() as redis:
        async with serving(app):
            run = await app.held.enqueue()
            await eventually(lambda: app.starts)
            redis.save()
            app.gate.set()
            assert await run.result(timeout=PATIENCE) == 1

            await asyncio.to_thread(own_redis.restart)

            assert await run.result(timeout=PATIENCE) == 2
            assert await app.audit(event="writes_forgotten")
