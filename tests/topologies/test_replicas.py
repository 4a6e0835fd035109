"""`replicas=N`: nothing is acknowledged or started that a failover could forget."""

import asyncio
import contextlib

import pytest

from chaos.failovers import KINDS, run_trial
from dispatcher import OutcomeUnknown, RedisUnusable
from dispatcher.store import calls, scripts
from tests.support.proxy import Proxy
from tests.support.servers import HOST, RedisServer
from tests.support.topologies import info, raw
from tests.support.waiting import PATIENCE, eventually


@contextlib.asynccontextmanager
async def replicated(program="redis-server"):
    """Yields a primary, and the link by which its one replica reaches it."""
    with (
        RedisServer(program=program, repl_diskless_sync="no") as primary,
        Proxy(primary.port) as link,
        RedisServer(program=program, replicaof=f"{HOST} {link.port}"),
    ):
        await eventually(lambda: raw(primary, "WAIT", 1, 1))
        yield primary, link


def mend(link):
    link.heal()
    link.drop_connections()


async def test_no_write_is_acknowledged_until_the_replica_has_it(make_app):
    async with replicated() as (primary, link):
        patient = make_app(primary.url, replicas=1)
        cancelled, waiting = await patient.enqueue("a"), await patient.enqueue("a")
        await cancelled.cancel()
        for id in "pause", "resume", "delete", "trigger", "wake":
            await patient.schedules.put(id, "a", interval="1h")
        app = make_app(primary.url, replicas=1, resend_for="100ms")
        waiting = await app.runs.get(waiting.id)

        link.go_silent()

        errors = await asyncio.gather(
            app.enqueue("b"),
            app.publish("Note", {}),
            waiting.cancel(),
            app.runs.retry(cancelled.id),
            app.schedules.put("new", "a", interval="1h"),
            app.schedules.pause("pause"),
            app.schedules.resume("resume"),
            app.schedules.delete("delete"),
            app.schedules.trigger("trigger"),
            app.wake("wake"),
            return_exceptions=True,
        )
        assert [type(error) for error in errors] == [OutcomeUnknown] * 10
        assert all("(0 of 1)" in str(x) and "DISPATCHER_REPLICAS" in str(x) for x in errors)
        assert [run.id for run in await app.runs.list(task="b")] == [errors[0].id]

        held = asyncio.create_task(patient.enqueue("c"))
        await eventually(lambda: app.runs.list(task="c"))
        assert not held.done()
        mend(link)
        assert [(await held).id] == [run.id for run in await app.runs.list(task="c")]


@pytest.mark.parametrize("program", ["redis-server", "newest-redis", "valkey-server"])
async def test_a_call_that_finds_its_write_already_made_waits_too(make_app, program):
    """Newer servers let WAIT return at once on a connection that has written nothing."""
    async with replicated(program) as (primary, link):
        link.go_silent()
        await make_app(primary.url).enqueue("a", key="taken")
        with Proxy(primary.port) as proxy:
            app = make_app(proxy.url, replicas=1, resend_for="100ms")

            with pytest.raises(OutcomeUnknown, match="too few replicas"):
                await app.enqueue("a", key="taken")
            reply_is_lost = proxy.lose_reply("re-sent")
            with pytest.raises(OutcomeUnknown, match="too few replicas"):
                await app.enqueue("a", {"word": "re-sent"})

        assert reply_is_lost.is_set()


async def test_without_replicas_a_worker_keeps_its_runs_and_starts_no_other(make_app, serving):
    async with replicated() as (primary, link):
        app = make_app(primary.url, replicas=1, resend_for="100ms", lease="1s")
        starts, gate = [], asyncio.Event()

        @app.task(delivery="at-most-once")
        async def job(ctx) -> str:
            starts.append(ctx.run_id)
            await gate.wait()
            with pytest.raises(OutcomeUnknown):
                await ctx.store.aset("seen", 1)
            return str(await ctx.store.aget("seen"))

        @app.task(delivery="at-most-once")
        async def later(ctx):
            starts.append(ctx.run_id)

        plain = make_app(primary.url)
        async with serving(app):
            first = await plain.enqueue("job")
            await eventually(lambda: starts)

            link.go_silent()

            second = await plain.enqueue("later")
            gate.set()
            assert await first.result(timeout=PATIENCE) == "1"
            cut_at = (await app.status()).now

            async def has_renewed_for_a_lease():
                [worker] = (await app.status()).workers
                return (worker.renewed_at - cut_at).total_seconds() > 1

            await eventually(has_renewed_for_a_lease)
            assert (starts, await second.status()) == ([first.id], "running")
            mend(link)
            await second.result(timeout=PATIENCE)
        assert starts == [first.id, second.id]


def calls_of(server, command):
    return info(server, "commandstats").get(f"cmdstat_{command}", {}).get("calls", 0)


async def test_nothing_waits_without_the_setting_nor_in_an_idle_worker(
    make_app, serving, own_redis
):
    await make_app(own_redis.url).enqueue("unknown")
    assert calls_of(own_redis, "wait") == 0

    app = make_app(own_redis.url, replicas=1)

    @app.task
    async def job(ctx): ...

    app.schedule("nightly", job, cron="0 0 29 2 *")
    async with serving(app):
        await eventually(lambda: calls_of(own_redis, "bzpopmin") >= 4)
    assert calls_of(own_redis, "wait") == 1  # to see that it is allowed


async def test_a_server_without_wait_is_refused_before_any_write(make_app):
    with RedisServer('rename-command WAIT ""') as server:
        with pytest.raises(RedisUnusable, match="does not allow WAIT"):
            await make_app(server.url, replicas=1).enqueue("anything")
        assert raw(server, "DBSIZE") == 0


async def test_a_stand_in_needs_no_replica_and_no_login(make_app, own_redis, monkeypatch):
    monkeypatch.setattr("dispatcher.store.address.dev_url", lambda: own_redis.url)
    for url in None, "memory://replicas":
        await make_app(url, replicas=1, credentials="only_in:production").enqueue("anything")


def test_the_scripts_that_need_not_wait_exist():
    for name in calls.UPKEEP:
        scripts.load_script(name)


async def test_failovers_under_load_lose_nothing_with_a_replica_and_something_without():
    safe = await run_trial(replicas=1, failovers=len(KINDS))
    unsafe = await run_trial(replicas=0, failovers=len(KINDS))

    assert safe.violations == 0, str(safe)
    assert unsafe.enqueues.lost
    assert unsafe.publishes.lost
