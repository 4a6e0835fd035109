"""What the harness promises to users' own tests."""

import asyncio
import contextlib
from datetime import UTC, datetime, timedelta

import pytest

from dispatcher import Context, RunFailed
from dispatcher.testing import Harness

START = datetime(2027, 1, 1, tzinfo=UTC)


@pytest.fixture(params=["fakeredis", "redis"])
def harness(request, app, redis_url):
    return Harness(app, start=START, url=redis_url if request.param == "redis" else None)


async def test_advance_runs_all_that_falls_due_in_order_including_the_end(app, harness):
    seen = []

    @app.task
    def note(ctx: Context, what: str) -> None:
        seen.append((what, (harness.now - START) // timedelta(hours=1)))

    app.schedule("daily", note, {"what": "daily"}, cron="@daily", after=1)
    async with harness as clock:
        await note.options(delay="30h").enqueue("late")
        await note.options(at=START + timedelta(hours=5)).enqueue("early")
        await clock.advance("2d")
    assert seen == [("early", 5), ("daily", 24), ("late", 30), ("daily", 48)]


async def test_nothing_runs_outside_advance_and_the_apps_own_store_is_untouched(app, harness):
    @app.task
    async def noop(ctx: Context) -> None: ...

    async with harness as clock:
        run = await noop.enqueue()
        await clock.outage("1h")
        assert await run.status() == "waiting"
        await clock.advance()
        assert await run.status() == "succeeded"
    assert await app.runs.list() == []


async def test_timeouts_backoff_and_retention_follow_the_clock(app, harness):
    starts = []

    @app.task(timeout="10m", retries=1, backoff=lambda failures: "1h")
    async def slow(ctx: Context) -> None:
        starts.append(harness.now - START)
        await harness.sleep("1d")

    async with harness as clock:
        run = await slow.enqueue()
        await clock.advance("80m")
        assert starts == [timedelta(), timedelta(minutes=70)]
        with pytest.raises(RunFailed, match="still running after 10m"):
            await run.result(timeout=5)
        await clock.advance("31d")
        assert await app.runs.list() == []


async def test_a_handler_may_take_time_to_clean_up_after_its_cancellation(app, harness):
    ended = []

    @app.task(timeout="1m", retries=0)
    async def tidy(ctx: Context) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(harness.sleep("1h"))
        finally:
            await harness.sleep("5s")
            ended.append(harness.now - START)

    async with harness as clock:
        await tidy.enqueue()
        await clock.advance("10m")
        await tidy.enqueue()
        await clock.advance()
        await clock.outage("1m")
    assert ended == [timedelta(seconds=65)]


async def test_real_waits_take_no_virtual_time_and_a_handler_may_await_another_run(app, harness):
    @app.task
    async def inner(ctx: Context) -> int:
        await asyncio.sleep(0.02)
        return 7

    @app.task
    async def outer(ctx: Context) -> tuple[int, datetime]:
        return await (await inner.enqueue()).result(), harness.now

    async with harness as clock:
        run = await outer.enqueue()
        await clock.advance("1h")
        assert await run.result(timeout=5) == (7, START)


@pytest.mark.parametrize(("outage", "restarts_after"), [(5, 15), (3600, 3600)])
async def test_an_outage_kills_sleeping_handlers_until_their_lease_is_over(
    app, harness, outage, restarts_after
):
    starts = []

    @app.task
    async def nap(ctx: Context) -> None:
        starts.append((harness.now - START).total_seconds())
        await harness.sleep("1m")

    async with harness as clock:
        await nap.enqueue()
        await clock.advance()
        await clock.outage(outage)
        await clock.advance("2m")
    assert starts == [0, restarts_after]


async def test_it_removes_its_own_keys_from_a_real_server_and_no_others(make_app, own_redis):
    app = make_app(own_redis.url)
    await app.enqueue("elsewhere")
    before = set(own_redis.client().keys())
    with contextlib.suppress(KeyError):
        async with Harness(app, url=own_redis.url) as clock:
            await app.schedules.put("s", "elsewhere", every=1)
            await clock.advance(3)
            raise KeyError
    assert set(own_redis.client().keys()) == before


async def test_misuse_is_named_instead_of_hanging(app):
    with pytest.raises(RuntimeError, match="async with Harness"):
        await Harness(app).advance(1)
    async with Harness(app) as clock:
        with pytest.raises(RuntimeError, match="for handlers"):
            await clock.sleep(1)
