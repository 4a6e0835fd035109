"""Finding the run that kills workers, without holding up the rest."""

import math

import pytest

FOR_EVER = 10**13


@pytest.fixture
def fleet(app, hand_worker, set_clock):
    class Fleet:
        seconds = 0

        def __init__(self):
            self.tasks = [app.task(name=name)(lambda ctx: None) for name in ("work", "other")]
            self.work = self.tasks[0]

        async def passes(self, seconds):
            self.seconds += seconds
            await set_clock(app, self.seconds)

        async def kill(self, worker):
            store = app._runtime.store
            await store.link.send(("ZADD", store.key("leases"), 0, worker.session.id))
            await store.call("recover", {"lease": FOR_EVER})

        async def make_suspects(self, count):
            await self.passes(0)
            runs = [await self.tasks[n % 2].enqueue() for n in range(count)]
            for _ in range(2):
                worker = await hand_worker(app)
                assert len(await worker.exchange()) == count
                await self.kill(worker)
            return runs

    return Fleet()


async def test_after_two_deaths_one_worker_tries_suspects_and_the_others_work(
    app, fleet, hand_worker
):
    await fleet.make_suspects(64)
    first, second, third = [await hand_worker(app) for _ in range(3)]

    assert len(await first.exchange()) == 32
    assert await second.exchange() == await third.exchange() == []
    urgent = await fleet.work.options(priority=1000).enqueue()
    assert await first.exchange() == []
    assert await second.exchange() == [urgent.id]
    later = await fleet.work.enqueue()
    assert await second.exchange() == [later.id]


@pytest.mark.parametrize("place", [None, 0, 21, 63])
async def test_a_culprit_is_found_in_about_log_n_trials(app, fleet, hand_worker, place):
    runs = await fleet.make_suspects(64)
    culprit = place is not None and runs[place]
    worker, trials, deaths = await hand_worker(app), 0, 2

    group = await worker.exchange()
    while group:
        trials += 1
        await fleet.passes(1)
        if culprit and culprit.id in group:
            await fleet.kill(worker)
            worker, group, deaths = await hand_worker(app), [], deaths + 1
        group = await worker.exchange(done=group)

    assert trials <= (3 if culprit else 1) * math.log2(64) + 1
    assert deaths <= 2 + math.log2(64)
    assert {await run.status() for run in runs if run is not culprit} == {"succeeded"}
    if culprit:
        ended = await culprit.info()
        assert (ended.status, ended.attempts) == ("failed", deaths)
        assert ended.error.endswith("times, the last time while running nothing else")
        assert ended.error.startswith(f"its worker died {'three' if deaths == 3 else deaths} ")


async def test_a_lone_worker_alternates_between_suspects_and_other_work(app, fleet, hand_worker):
    suspects = {run.id for run in await fleet.make_suspects(8)}
    await fleet.work.enqueue_many([{}] * 100)
    worker, turns, held = await hand_worker(app), [], []

    for _ in range(8):
        held = await worker.exchange(8, done=held)
        turns.append((len(suspects.intersection(held)), len(held)))

    assert turns == [(0, 8), (4, 4), (0, 8), (2, 2), (0, 8), (1, 1), (0, 8), (1, 1)]


async def test_a_long_run_holds_up_neither_other_work_nor_the_suspects(app, fleet, hand_worker):
    [suspect] = await fleet.make_suspects(1)
    long = await fleet.work.enqueue()
    worker = await hand_worker(app)
    assert await worker.exchange() == [long.id]

    for patience in (10, 20, 40):
        short = await fleet.work.enqueue()
        await fleet.passes(patience - 1)
        assert await worker.exchange() == []
        await fleet.passes(1)
        assert await worker.exchange() == [short.id]
        await worker.exchange(done=[short.id])

    assert await worker.exchange(done=[long.id]) == [suspect.id]


async def test_a_real_worker_clears_innocent_suspects_and_keeps_a_schedule_going(app, virtual):
    ticks = []

    @app.task(timeout="1h")
    async def slow(ctx):
        await clock.sleep("2s")

    app.schedule("tick", app.task(name="tick")(lambda ctx: ticks.append(1)), every="1s")
    async with virtual(app, concurrency=15) as clock:
        runs = await slow.enqueue_many([{}] * 14)
        for _ in range(2):
            await clock.advance("1s")
            await clock.outage("1m")
        ticks.clear()

        await clock.advance("9s")

        assert {await run.status() for run in runs} == {"succeeded"}
        assert len(ticks) >= 4
