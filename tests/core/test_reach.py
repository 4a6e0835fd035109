"""A pool pays nothing for the lanes that it cannot take."""

import pytest

from dispatcher.runtime import runtime_of
from dispatcher.store.sessions import Session


class Claimer:
    """A worker's session that claims only when it is told to."""

    def __init__(self, app, queues):
        runtime = runtime_of(app)
        self.session = Session(runtime.store, runtime.tasks.values(), queues)
        self.hint, self.calls = runtime.store.key("wake", self.session.pool), 0

    async def join(self):
        await self.session.join("worker", 8)
        return self

    async def claim(self):
        self.calls += 1
        request = {"channel": 0, "call": self.calls, "wanted": 8, "answered": self.session.answered}
        return (await self.session.exchange(request, [])).answer


def declare(app):
    @app.task
    async def gated(ctx, gate: str = "") -> None: ...

    return gated


async def test_a_claim_sends_no_more_commands_beside_lanes_of_other_queues(make_app, own_redis):
    task, redis = declare(app := make_app(own_redis.url)), own_redis.client()
    mine = await Claimer(app, ["default"]).join()
    await mine.claim()

    async def commands_of_a_claim():
        run = await task.enqueue()
        redis.config_resetstat()
        assert (await mine.claim())["ids"] == [run.id]
        return sum(each["calls"] for each in redis.info("commandstats").values())

    alone = await commands_of_a_claim()
    for n in range(300):
        await task.options(queue=f"other-{n}").enqueue()
    assert await commands_of_a_claim() == alone


@pytest.mark.parametrize("delay", [None, "1h"])
async def test_a_run_wakes_only_a_pool_that_can_take_it(app, redis, delay):
    task = declare(app)
    mail, other = [await Claimer(app, [queue]).join() for queue in ("mail", "other")]

    await task.options(queue="mail", delay=delay).enqueue()

    assert (redis.exists(mail.hint), redis.exists(other.hint)) == (1, 0)
    assert "next_due" not in await other.claim()
    answer = await mail.claim()
    assert ("next_due" in answer, len(answer["ids"])) == ((True, 0) if delay else (False, 1))


async def test_a_new_pool_finds_its_lane_among_thousands(app):
    task = declare(app)
    for n in range(2500):
        await task.options(queue=f"queue-{n}").enqueue()
    mine = await Claimer(app, ["queue-7", "queue-2007"]).join()

    found = []
    while (answer := await mine.claim()).get("next_due") or answer["ids"]:
        found += answer["ids"]
    assert len(found) == 2


async def test_what_release_1_enqueues_is_found_by_the_very_next_claim(app, old_client):
    declare(app)
    mine = await Claimer(app, None).join()
    await mine.claim()

    id = await old_client("(await app.enqueue('gated', {'gate': '/'})).id")

    assert (await mine.claim())["ids"] == [id]
