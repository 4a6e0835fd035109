"""Runs that wait outside a lane are listed, counted and cancelled like any other."""

import pytest

A_DAY = "2026-06-01T00:00Z", "2026-06-01T23:00Z"
BEHIND = "behind an earlier run of its schedule"


@pytest.fixture
async def backfilled(any_app, redis_url):
    ran = []

    @any_app.task(queue="reports")
    async def report(ctx):
        ran.append(ctx.fire_time.hour)

    await any_app.run_until_idle()
    await any_app.schedules.put("hourly", report, cron="0 * * * *")
    await any_app.schedules.pause("hourly")
    return await any_app.schedules.backfill("hourly", *A_DAY), ran


@pytest.mark.parametrize("limit", [1, 5, 100])
@pytest.mark.parametrize("only", [{}, {"task": "report"}, {"queue": "reports"}])
async def test_all_are_listed_in_their_order(any_app, backfilled, limit, only):
    listed, cursor = [], None
    while True:
        page = await any_app.runs.list(status="waiting", limit=limit, cursor=cursor, **only)
        listed += page
        if (cursor := page.cursor) is None:
            break

    assert [run.id for run in listed] == [run.id for run in backfilled[0]]
    assert [run.wait_reason for run in listed] == [None] + [BEHIND] * 23
    assert await any_app.runs.list(status="waiting", task="other") == []


async def test_all_are_counted(any_app, backfilled):
    status = await any_app.status()

    assert status.runs["waiting"] == 24
    (queue,) = status.queues
    assert (queue.queue, queue.waiting, queue.due, queue.waiting_in_line) == ("reports", 24, 1, 23)


async def test_cancelling_all_that_is_listed_leaves_none_to_run(any_app, backfilled):
    for run in await any_app.runs.list(status="waiting"):
        assert await (await any_app.runs.get(run.id)).cancel()
    await any_app.run_until_idle()

    assert backfilled[1] == []
    assert (await any_app.status()).runs["waiting"] == 0


async def test_the_others_run_in_order_and_leave_no_index(any_app, backfilled):
    runs, ran = backfilled
    await runs[7].cancel()

    await any_app.run_until_idle()

    assert ran == [hour for hour in range(24) if hour != 7]
    store = any_app._runtime.store
    assert await store.read(("EXISTS", store.key("lines"))) == 0


async def test_a_waiting_run_says_why(app, virtual):
    @app.task(max_concurrency=1, backoff="1h")
    async def work(ctx, fails: bool = False):
        assert not fails
        await clock.sleep("1m")

    async with virtual(app) as clock:
        runs = [await work.enqueue(True), await work.enqueue(), await work.enqueue()]
        runs += [await work.options(delay="1h").enqueue(), await app.enqueue("unserved")]
        await clock.advance()

        assert [(await run.info()).wait_reason for run in runs] == [
            "waiting to retry",
            None,
            "held back by its limit",
            "not due yet",
            None,
        ]
