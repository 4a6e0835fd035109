"""A new primary that has not heard of a worker's last calls."""

import asyncio
from collections import Counter

import pytest

from tests.support.proxy import Proxy
from tests.support.servers import HOST, RedisServer
from tests.support.topologies import info, raw, sentinel_group
from tests.support.waiting import PATIENCE, eventually


@pytest.fixture
def build(make_app):
    def build(url):
        app = make_app(url)
        app.gate, app.starts, app.stopped = asyncio.Event(), Counter(), []

        async def handler(ctx, waits: bool = True) -> int:
            app.starts[ctx.run_id] += 1
            try:
                if waits:
                    await app.gate.wait()
            except asyncio.CancelledError:
                app.stopped.append(ctx.run_id)
                raise
            return ctx.attempt

        app.again = app.task(name="again")(handler)
        app.once = app.task(name="once", delivery="at-most-once")(handler)
        app.limited = app.task(name="limited", max_concurrency=1)(handler)
        return app

    return build


async def replicated(primary, replica):
    written = info(primary, "replication")["master_repl_offset"]
    await eventually(lambda: info(replica, "replication")["slave_repl_offset"] >= written)


class Failover:
    def __init__(self, old, new, address):
        self.old, self.new, self.address = old, new, address

    async def cut(self):
        """Whatever is written from now on will be forgotten."""
        await replicated(self.old, self.new)
        raw(self.new, "REPLICAOF", "NO", "ONE")

    async def switch(self, app):
        self.address.target_port = self.new.port
        self.address.drop_connections()
        await eventually(lambda: app.audit(event="writes_forgotten"))


@pytest.fixture
async def failover():
    with (
        RedisServer(repl_diskless_sync_delay=0) as old,
        RedisServer(replicaof=f"{HOST} {old.port}") as new,
        Proxy(old.port) as address,
    ):
        await eventually(lambda: info(new, "replication")["master_link_status"] == "up")
        yield Failover(old, new, address)


async def results(runs):
    return [await run.result(timeout=PATIENCE) for run in runs]


async def test_a_sentinel_failover_disturbs_no_run_in_flight(build, serving):
    async with sentinel_group() as group:
        app = build(group.url)
        async with serving(app, concurrency=128):
            runs = [
                *await app.again.enqueue_many([{}] * 80),
                *await app.once.enqueue_many([{}] * 20),
            ]
            await eventually(lambda: len(app.starts) == 100)
            await replicated(group.primary, group.replica)

            raw(group.sentinels[0], "SENTINEL", "FAILOVER", group.SERVICE)
            await group.failed_over()

            async def works_on_the_new_primary():
                await app.again.enqueue(waits=False)
                ended = app._runtime.store.key("ended", "succeeded")
                return raw(group.replica, "ZCARD", ended)

            await eventually(works_on_the_new_primary)
            app.gate.set()
            assert await results(runs) == [1] * 100
        assert {app.starts[run.id] for run in runs} == {1}
        assert app.stopped == []


async def test_a_forgotten_ending_runs_again_and_its_neighbours_go_on(build, serving, failover):
    app = build(failover.address.url)
    first_gate = app.gate
    async with serving(app):
        ended = [await app.again.enqueue(), await app.once.enqueue()]
        await eventually(lambda: len(app.starts) == 2)
        app.gate = asyncio.Event()
        neighbours = [await app.again.enqueue(), await app.once.enqueue()]
        await eventually(lambda: len(app.starts) == 4)
        await failover.cut()
        first_gate.set()
        await results(ended)

        await failover.switch(app)

        app.gate.set()
        assert await results([ended[0], *neighbours]) == [2, 1, 1]
        assert await ended[1].status() == "lost"
        assert "Redis forgot" in (await ended[1].info()).error
        assert await app.audit(event="lease_lost") == []
    assert app.stopped == []


async def test_a_forgotten_claim_is_taken_up_again_with_its_place_under_a_limit(
    build, serving, failover
):
    app = build(failover.address.url)
    async with serving(app):
        await eventually(lambda: has_a_worker(app))
        tasks = app.again, app.once, app.limited, app.limited
        runs = [await task.options(delay="1h").enqueue() for task in tasks]
        await failover.cut()
        for server in failover.old, failover.new:
            make_due(server, app)
        await eventually(lambda: len(app.starts) == 3)

        await failover.switch(app)

        assert [await run.status() for run in runs] == ["running"] * 3 + ["waiting"]
        app.gate.set()
        assert await results(runs) == [1] * 4
    assert set(app.starts.values()) == {1}
    assert app.stopped == []


async def has_a_worker(app):
    return (await app.status()).workers


def make_due(server, app):
    key = app._runtime.store.key
    for lane in raw(server, "ZRANGE", key("lanes"), 0, -1):
        for id in raw(server, "ZRANGE", key("lane", lane), 0, -1):
            raw(server, "ZADD", key("lane", lane), 1, id)
        raw(server, "ZADD", key("lanes"), 1, lane)


async def test_the_handler_of_a_run_that_was_forgotten_whole_is_stopped(build, serving, failover):
    app = build(failover.address.url)
    async with serving(app):
        kept = await app.again.enqueue()
        await eventually(lambda: app.starts)
        await failover.cut()
        forgotten = await app.again.enqueue()
        await eventually(lambda: len(app.starts) == 2)

        await failover.switch(app)

        await eventually(lambda: app.stopped)
        app.gate.set()
        assert await kept.result(timeout=PATIENCE) == 1
    assert app.stopped == [forgotten.id]


async def test_nothing_is_reconciled_while_an_answer_is_on_its_way(app, hand_worker):
    @app.task
    async def work(ctx): ...

    run = await work.enqueue()
    worker = await hand_worker(app)
    await worker.exchange()
    worker.session.answered = {"1": 7}

    assert await worker.session.reconcile([], []) == {"wait": True}
    assert await run.status() == "running"


async def test_many_forgotten_endings_are_mended_in_batches(app, hand_worker):
    @app.task
    async def work(ctx): ...

    await work.enqueue_many([{}] * 1000)
    worker = await hand_worker(app, concurrency=1000)
    [kept, *_] = await worker.exchange(1000)
    worker.session.answered["0"] += 1

    async def running_after_a_step():
        await worker.session.reconcile([kept], [worker.tokens[kept]])
        return (await app.status()).runs["running"]

    assert [await running_after_a_step(), await running_after_a_step()] == [500, 1]
