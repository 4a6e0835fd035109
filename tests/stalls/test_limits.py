"""Limits keep priority across workers, and follow a deploy."""

import pytest

from dispatcher.scheduler.upkeep import Reopening


@pytest.fixture(params=[{}, {"concurrency_key": "tenant"}], ids=["whole task", "keyed"])
def call(app, request):
    @app.task(max_concurrency=2, **request.param)
    async def call(ctx, tenant: str = "a"): ...

    return call


async def fill(app, call, hand_worker, set_clock, concurrency=64):
    await set_clock(app, 0)
    bulk = await hand_worker(app, ["bulk"])
    other = await hand_worker(app, ["other"], concurrency)
    await call.options(queue="bulk").enqueue_many([{}] * 300)
    return bulk, other, await bulk.exchange()


async def test_a_run_of_higher_priority_in_another_queue_takes_the_next_place(
    app, call, hand_worker, set_clock
):
    bulk, other, running = await fill(app, call, hand_worker, set_clock)
    urgent = await call.options(queue="other", priority=1000).enqueue()
    assert await other.exchange() == []

    assert await bulk.exchange(done=running[:1]) == []
    assert await other.exchange() == [urgent.id]

    await other.exchange(done=[urgent.id])
    assert len(await bulk.exchange()) == 1


async def test_equal_priorities_in_two_queues_go_by_how_long_they_have_waited(
    app, call, hand_worker, set_clock
):
    await set_clock(app, 0)
    busy, other = await hand_worker(app, ["busy"]), await hand_worker(app, ["other"])
    await call.options(queue="busy").enqueue_many([{}] * 2)
    running = await busy.exchange()
    older = await call.options(queue="other").enqueue()
    await set_clock(app, 1)
    await call.options(queue="busy").enqueue_many([{}] * 5)

    assert len(await busy.exchange(done=running)) == 1
    assert await other.exchange() == [older.id]


async def test_a_place_is_not_kept_for_a_run_that_is_cancelled(app, call, hand_worker, set_clock):
    bulk, _, running = await fill(app, call, hand_worker, set_clock)
    urgent = await call.options(queue="other", priority=1000).enqueue()
    await bulk.exchange(done=running[:1])

    await urgent.cancel()
    await set_clock(app, 1)

    assert len(await bulk.exchange()) == 1


async def test_a_place_is_not_kept_for_a_run_whose_worker_is_full(
    app, call, hand_worker, set_clock
):
    long = app.task(name="long")(lambda ctx: None)
    bulk, other, running = await fill(app, call, hand_worker, set_clock, concurrency=1)
    await long.options(queue="other").enqueue()
    await other.exchange(1)
    await call.options(queue="other", priority=1000).enqueue()
    await call.options(queue="unserved", priority=1000).enqueue()
    await set_clock(app, 5)

    assert len(await bulk.exchange(done=running)) == 2


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"rate_limit": "2/1d"}, {"rate_limit": "1000/1s"}),
        ({"max_concurrency": 2}, {"max_concurrency": 10}),
        ({"rate_limit": "2/1d"}, {}),
    ],
)
async def test_runs_that_are_held_back_follow_a_changed_limit(make_app, hand_worker, before, after):
    def release(limits):
        app = make_app()

        @app.task(**limits, concurrency_key="tenant" if limits else None)
        async def call(ctx, tenant: int): ...

        return app, call

    async def reopen():
        while await Reopening(old._runtime.store).step():
            pass

    async def claim_all(worker):
        return sum([len(await worker.exchange(1000)) for _ in range(20)])

    (old, call), (new, _) = release(before), release(after)
    await call.enqueue_many([{"tenant": n // 3} for n in range(3600)])
    old_worker = await hand_worker(old)
    await reopen()
    assert await claim_all(old_worker) == 2400

    new_worker = await hand_worker(new)
    await reopen()

    assert await claim_all(new_worker) == 1200
