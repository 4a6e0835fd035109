"""Processes that stop for a while and then carry on, and processes whose clocks are wrong."""

import asyncio
from datetime import datetime
from itertools import pairwise

import pytest

from chaos.history import true_time
from tests.faults.sample import Receipt
from tests.support.waiting import PATIENCE, eventually


def stored_attempt(redis_server, namespace, task):
    with redis_server.client() as redis:
        return redis.hget(f"dispatcher:{{{namespace}}}:values", f"{task}\tattempt")


async def rejoined(fleet, worker):
    await worker.logged("session_lost")
    await eventually(lambda: _is_listed(fleet, worker))


async def _is_listed(fleet, worker):
    return any(x.name.endswith(f":{worker.pid}") for x in (await fleet.client.status()).workers)


async def test_a_thawed_worker_has_its_handler_cancelled_and_commits_nothing(
    fleet, app, redis_server, namespace
):
    frozen = await fleet.worker()
    run = await fleet.client.enqueue("stubborn")
    await fleet.saw(run=run.id)
    frozen.freeze()
    await fleet.worker()
    assert await run.result(timeout=PATIENCE) == 2

    frozen.thaw()

    await fleet.saw(kind="cancelled")
    await fleet.saw(kind="fenced")
    await rejoined(fleet, frozen)
    await fleet.idle()
    assert await run.result(timeout=0) == 2
    assert [start["of_attempt"] for start in fleet.events(task="child")] == [2]
    assert await app.get_artifacts(Receipt) == [Receipt(attempt=2)]
    assert stored_attempt(redis_server, namespace, "stubborn") == b"2"


async def test_a_thawed_worker_that_finishes_before_it_knows_is_refused_by_redis(
    fleet, app, redis_server, namespace
):
    _, frozen = await asyncio.gather(
        fleet.scheduler({"loop": {"task": "sleepwalker", "interval": "1h"}}), fleet.worker()
    )
    [start] = await fleet.saw(task="sleepwalker")
    run = await fleet.client.runs.get(start["run"])
    await fleet.worker()
    assert await run.result(timeout=PATIENCE) == 2
    await fleet.saw(task="child")
    armed = await fleet.client.schedules.get("loop")

    frozen.thaw()

    await fleet.saw(kind="fenced")
    await rejoined(fleet, frozen)
    frozen.terminate()
    assert await frozen.wait() == 0
    assert await run.result(timeout=0) == 2
    assert await fleet.client.schedules.get("loop") == armed
    assert len(await fleet.client.runs.list(task="child")) == 1
    assert await app.get_artifacts(Receipt) == [Receipt(attempt=2)]
    assert stored_attempt(redis_server, namespace, "sleepwalker") == b"2"


async def test_a_timeout_and_a_lease_that_run_out_together_make_one_next_attempt(fleet):
    _, frozen = await asyncio.gather(fleet.scheduler(), fleet.worker())
    run = await fleet.client.enqueue("freeze_past_timeout", {"gate": str(fleet.gate)})
    await eventually(lambda: fleet.counter("lease_lost"))

    frozen.thaw()

    assert await run.result(timeout=PATIENCE) == 2
    await fleet.idle()
    assert [start["attempt"] for start in fleet.events(run=run.id)] == [1, 2]
    assert len((await run.info()).history) == 1


@pytest.mark.parametrize(("task", "leases"), [("work", 10), ("block_loop", 3)])
async def test_a_run_that_outlasts_its_lease_runs_once(fleet, task, leases):
    await asyncio.gather(fleet.scheduler(lease="1s"), fleet.worker(lease="1s"))

    run = await fleet.client.enqueue(task, {"seconds": leases})

    assert await run.result(timeout=PATIENCE) == 1
    assert len(fleet.events(run=run.id)) == 1
    assert await fleet.counter("lease_lost") == 0


async def test_a_thawed_leader_becomes_a_standby_and_doubles_no_slot(fleet):
    schedules = {"grid": {"every": "100ms"}}
    old = await fleet.scheduler(schedules, leads=True)
    new, _ = await asyncio.gather(fleet.scheduler(schedules), fleet.worker())
    await fleet.saw(2, schedule="grid")
    old.freeze()
    leading = await new.logged("leading")

    old.thaw()

    await old.logged("standing_by")
    starts = await fleet.saw(len(fleet.events(schedule="grid")) + 5, schedule="grid")
    assert (await fleet.client.status()).leader == leading["scheduler"]
    assert len({start["slot"] for start in starts}) == len(starts)


async def test_an_old_standby_that_wins_an_election_keeps_the_new_definitions(fleet):
    def release(version, *ids):
        return {id: {"every": "100ms", "args": {"version": version}} for id in ids}

    leader = await fleet.scheduler(release("old", "kept", "dropped"), leads=True)
    old_standby = await fleet.scheduler(release("old", "kept", "dropped"))
    new, _ = await asyncio.gather(fleet.scheduler(release("new", "kept", "added")), fleet.worker())
    new.kill()
    leader.kill()

    await old_standby.logged("leading")

    won_at = true_time()
    await eventually(lambda: {x["schedule"] for x in _since(fleet, won_at)} >= {"kept", "added"})
    assert {start["version"] for start in _since(fleet, won_at)} == {"new"}
    assert (await fleet.client.schedules.get("dropped")).status == "retired"


def _since(fleet, time):
    return [start for start in fleet.events() if start["slot"] > time]


@pytest.mark.parametrize("skew", [-120, 120])
async def test_clocks_that_are_two_minutes_off_change_nothing(fleet, skew):
    schedules = {"grid": {"every": "200ms"}, "loop": {"interval": "200ms"}}
    began = true_time()
    worker, _ = await asyncio.gather(
        fleet.worker(skew=skew), fleet.scheduler(schedules, skew=-skew)
    )
    long = await fleet.client.enqueue("work", {"seconds": 1.5 * fleet.lease})
    soon = await fleet.client.enqueue("work", delay="1s")
    later = await fleet.client.enqueue("work", delay="100s")

    assert await long.result(timeout=PATIENCE) == await soon.result(timeout=PATIENCE) == 1

    logged_at = datetime.fromisoformat(worker.logs("worker_started")[0]["ts"]).timestamp()
    assert abs(logged_at - skew - began / 1000) < PATIENCE, "the worker's clock is not off"
    assert fleet.events(run=soon.id)[0]["at"] + 2 >= (await soon.info()).due_at.timestamp() * 1000
    assert await later.status() == "waiting"
    for name in schedules:
        starts = await fleet.saw(3, schedule=name)
        assert all(began <= start["slot"] <= start["at"] + 2 for start in starts)
        assert all(b["slot"] - a["slot"] >= 200 for a, b in pairwise(starts))
    assert await fleet.counter("lease_lost") == 0
