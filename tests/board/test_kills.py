"""Exactly once, on real processes that are killed."""

import pytest

from tests.board.models import Reading, Seen, readings
from tests.board.pipeline import Joined, Tally
from tests.support.waiting import eventually

APP = "tests.board.pipeline:app"
INPUTS = 10_240
ROUNDS = 4
SHORT_LEASES = {"DISPATCHER_LEASE": "2s", "DISPATCHER_LEADER_LEASE": "1s"}


@pytest.mark.timeout(400)
async def test_each_input_is_counted_once_while_workers_and_leaders_are_killed(app, processes):
    def start(*command):
        return processes.start(*command, APP, env=SHORT_LEASES)

    async def published(model):
        types = (await app.board.overview()).types
        return sum(each.published for each in types if each.name == model.__name__)

    async def counted(model):
        return sorted(n for each in await app.get_artifacts(model) for n in each.ns)

    workers, schedulers = [start("worker"), start("worker")], [start("scheduler")]
    share = INPUTS // ROUNDS
    for done in range(0, INPUTS, share):
        await schedulers[0].logged("leader_changed")

        # No run may be killed three times, which by design would end it as failed.
        async def recovered(done=done):
            return await published(Joined) >= done

        await eventually(recovered)
        schedulers.append(start("scheduler"))
        await app.publish_many(readings(*range(done, done + share)))

        async def under_way(done=done):
            return await published(Joined) > done and (await app.status()).runs["running"] > 1

        await eventually(under_way, every=0.005)
        # Both, so that whichever was routing is among the dead.
        for victim in [*workers, schedulers.pop(0)]:
            victim.kill()
        workers = [start("worker"), start("worker")]

    async def finished():
        return min(len(await counted(Seen)), len(await counted(Tally))) >= INPUTS

    await eventually(finished, every=0.2, timeout=120)
    await app.schedules.pause("tally")

    async def quiet():
        status, board = await app.status(), await app.board.overview()
        unfinished = status.runs["running"] + status.runs["waiting"]
        return not unfinished and not any(agent.waiting for agent in board.agents)

    await eventually(quiet)
    assert await published(Reading) == await published(Joined) == INPUTS
    assert await counted(Seen) == await counted(Tally) == list(range(INPUTS))
    assert {run.task for run in await app.runs.list(status="failed")} == {"tally"}
    assert (await app.status()).counters["lease_lost"] > 0
