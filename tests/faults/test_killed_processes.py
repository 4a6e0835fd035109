"""Workers and leaders that die, or are told to stop."""

import asyncio
import os
import signal
from collections import Counter
from itertools import pairwise

import psutil
import pytest

from chaos.history import true_time
from dispatcher import RunFailed
from tests.faults.sample import APP
from tests.support.waiting import PATIENCE, eventually


async def test_killing_the_leader_and_a_worker_mid_load_loses_and_doubles_nothing(fleet, sample):
    schedules = {"grid": {"every": "100ms"}, "loop": {"interval": "50ms"}}
    leader = await fleet.scheduler(schedules, leads=True)
    standby, victim, *_ = await asyncio.gather(
        fleet.scheduler(schedules), fleet.worker(), fleet.worker(), fleet.worker()
    )
    await fleet.saw(schedule="grid")
    runs = await sample.parent.enqueue_many([{}] * 1000)
    # These fill every slot until the gate opens, so the kill is sure to land in mid-run.
    runs += await sample.parent.enqueue_many([{"gate": str(fleet.gate)}] * 1500)
    await eventually(lambda: _all_slots_taken(fleet, victim))

    leader.kill()
    victim.kill()
    killed_at = true_time()
    fleet.gate.touch()

    await standby.logged("leading")
    await fleet.saw(len(runs), task="child")
    for name in schedules:
        await eventually(lambda n=name: fleet.events(schedule=n)[-1]["slot"] > killed_at + 2500)
        await fleet.client.schedules.pause(name)
    await fleet.idle()

    committed = {run.id: await run.result(timeout=0) for run in runs}
    children = {start["run"]: start for start in fleet.events(task="child")}.values()
    assert sorted((x["of"], x["of_attempt"]) for x in children) == sorted(committed.items())
    assert max(committed.values()) > 1
    status = await fleet.client.status()
    assert status.counters["runs_succeeded"] == status.runs["succeeded"]
    for name in schedules:
        starts = fleet.events(schedule=name)
        assert max(Counter((x["slot"], x["attempt"]) for x in starts).values()) == 1
        assert len({x["slot"] for x in starts}) == len({x["run"] for x in starts})
        assert all(x["at"] + 2 >= x["slot"] for x in starts)


async def _all_slots_taken(fleet, worker):
    workers = (await fleet.client.status()).workers
    gated = len(fleet.events(task="parent")) > 1000 + 64
    return gated and any(x.name.endswith(f":{worker.pid}") and x.running == 64 for x in workers)


async def test_a_slot_does_not_wait_for_the_takeover_of_a_killed_leader(fleet):
    """The takeover is made to last for ever, and the slot that was written ahead fires anyway."""
    await fleet.worker()
    leader = await fleet.scheduler({"grid": {"every": "3s"}}, leads=True, leader_lease="1h")

    async def next_slot_is_written():
        ran = fleet.events(schedule="grid")
        waiting = await fleet.client.runs.list(status="waiting", schedule="grid")
        return ran and waiting and waiting[0].id != ran[-1]["run"] and waiting[0].id

    written = await eventually(next_slot_is_written)
    leader.kill()

    await fleet.saw(run=written)
    assert (await fleet.client.status()).term == 1


async def test_a_period_longer_than_the_takeover_misses_no_slot_when_the_leader_is_killed(fleet):
    schedules = {"grid": {"every": "4s"}}
    await fleet.worker()
    leader = await fleet.scheduler(schedules, leads=True, leader_lease="1s")
    standby = await fleet.scheduler(schedules, leader_lease="1s")
    before = len(await fleet.saw(len(fleet.events(schedule="grid")) + 1, schedule="grid"))

    leader.kill()

    starts = await fleet.saw(before + 2, schedule="grid")
    assert standby.logs("leading")
    assert {b["slot"] - a["slot"] for a, b in pairwise(starts)} == {4000}
    dispatched = await fleet.client.audit("grid", event="dispatched")
    assert {event["reason"] for event in dispatched[before:]} == {"due"}


async def test_an_interval_goes_on_after_its_worker_is_killed_in_either_delivery_mode(fleet):
    arguments = {"args": {"gate": str(fleet.gate)}, "interval": "50ms"}
    schedules = {"again": arguments, "once": arguments | {"task": "fragile"}}
    _, victim = await asyncio.gather(fleet.scheduler(schedules), fleet.worker())
    [again], [once] = await fleet.saw(schedule="again"), await fleet.saw(schedule="once")

    victim.kill()
    fleet.gate.touch()
    await fleet.worker()

    await fleet.saw(3, schedule="again")
    await fleet.saw(2, schedule="once")
    assert [start["attempt"] for start in fleet.events(run=again["run"])] == [1, 2]
    assert [start["attempt"] for start in fleet.events(run=once["run"])] == [1]
    assert await (await fleet.client.runs.get(once["run"])).status() == "lost"
    assert [x["run_id"] for x in await fleet.client.audit(event="run_lost")] == [once["run"]]


async def test_a_run_that_kills_every_worker_fails_and_fifty_beside_it_succeed(fleet, sample):
    innocents = await sample.work.enqueue_many([{"seconds": 0.3}] * 50)
    poison = await fleet.client.enqueue("poison")
    worker = fleet.start("worker", APP)

    async def replace_until_all_have_ended():
        nonlocal worker
        if worker.returncode is not None:
            worker = fleet.start("worker", APP)
        runs = (await fleet.client.status()).runs
        return runs["waiting"] == runs["running"] == 0

    await eventually(replace_until_all_have_ended, timeout=2 * PATIENCE)

    with pytest.raises(RunFailed, match="the last time while running nothing else") as failure:
        await poison.result(timeout=0)
    assert failure.value.status == "failed"
    # Two deaths among all, one for each halving of the 51, and one alone.
    assert 3 <= len(fleet.events(task="poison")) <= 2 + 5 + 1
    assert {await run.status() for run in innocents} == {"succeeded"}


async def test_sigterm_between_claim_and_start_uses_no_attempt(fleet, sample, proxy):
    worker = await fleet.worker(url=proxy.url)
    # The claim takes effect, but its answer is held up until after the signal.
    claimed = proxy.lose_reply("claimed but not started", hang_up=False, in_reply=True)
    run = await sample.work.enqueue(version="claimed but not started")
    await eventually(claimed.is_set)
    assert await run.status() == "running"

    worker.terminate()
    await worker.logged("worker_draining")
    proxy.drop_connections()

    assert await worker.wait() == 0
    assert await run.status() in ("waiting", "succeeded")
    await fleet.worker()
    assert await run.result(timeout=PATIENCE) == 1
    assert len(fleet.events()) == 1


async def test_sigterm_lets_running_work_finish(fleet):
    worker = await fleet.worker()
    run = await fleet.client.enqueue("work", {"gate": str(fleet.gate)})
    await fleet.saw(run=run.id)

    worker.terminate()
    await worker.logged("worker_draining")
    late = await fleet.client.enqueue("work")
    fleet.gate.touch()

    assert await worker.wait() == 0
    assert await run.result(timeout=0) == 1
    assert await late.status() == "waiting"


async def test_a_worker_exits_non_zero_when_one_of_its_child_processes_dies(fleet):
    parent = fleet.start("worker", APP, "--processes", "2")
    await eventually(lambda: len(parent.logs("worker_started")) == 2)
    first, second = (int(x["worker"].rpartition(":")[2]) for x in parent.logs("worker_started"))

    os.kill(first, signal.SIGKILL)

    assert await parent.wait() != 0
    assert str(first) in parent.stderr
    assert not psutil.pid_exists(second)


@pytest.mark.parametrize(("command", "key"), [("worker", "leases"), ("scheduler", "agenda")])
async def test_a_process_exits_non_zero_when_an_essential_loop_dies(
    fleet, redis_server, namespace, command, key
):
    process = await getattr(fleet, command)()

    with redis_server.client() as redis:
        redis.set(f"dispatcher:{{{namespace}}}:{key}", "not a sorted set")

    assert await process.wait() != 0
    assert "WRONGTYPE" in process.stderr
