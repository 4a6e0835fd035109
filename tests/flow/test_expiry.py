"""Runs that are worth nothing once they are late."""

import asyncio

import pytest

from dispatcher import RunFailed
from dispatcher.declare.startup import new_scheduler
from dispatcher.runtime import runtime_of
from dispatcher.testing import Harness
from tests.support.waiting import eventually


def declare(app, **options):
    app.seen = []

    @app.task(backoff=lambda _: "1h", **options)
    async def ping(ctx, label: str = "", fails: bool = False) -> None:
        app.seen.append(label)
        if fails and ctx.attempt == 1:
            raise ConnectionError

    return ping


@pytest.mark.parametrize("store", ["redis", "memory"])
async def test_a_late_run_is_cancelled_and_counted(app, virtual, store):
    ping = declare(app)
    async with virtual(app) if store == "redis" else Harness(app) as clock:
        late = await ping.options(expires="1m").enqueue("late")
        await ping.options(expires="1m", delay="90s").enqueue("counted from its due time")
        await clock.outage("2m")
        await clock.advance()

        assert app.seen == ["counted from its due time"]
        with pytest.raises(RunFailed) as failure:
            await late.result()
        assert (failure.value.status, failure.value.error) == ("cancelled", "expired")
        assert (await app.status()).counters["runs_expired"] == 1


async def test_it_ends_while_paused_and_frees_its_key(app, virtual):
    ping = declare(app, expires="1m").options(key="k")
    async with virtual(app) as clock:
        await app.queues.pause("default")
        run = await ping.enqueue()
        await clock.advance("59s")
        assert await run.status() == "waiting"
        await clock.advance("1s")
        assert (await run.info()).error == "expired"
        assert not (await ping.enqueue()).duplicate


async def test_an_enqueue_overrides_the_task(app, virtual):
    ping = declare(app, expires="1m")
    async with virtual(app) as clock:
        await ping.enqueue("task")
        await ping.options(expires="1h").enqueue("enqueue")
        await clock.outage("2m")
        await clock.advance()
    assert app.seen == ["enqueue"]


async def test_a_run_that_has_started_never_expires(app, virtual):
    ping = declare(app, expires="1m")
    async with virtual(app) as clock:
        run = await ping.enqueue("retried", fails=True)
        await clock.advance()
        await clock.outage("1d")
        await clock.advance()
        assert await run.status() == "succeeded"


async def test_a_retry_by_hand_gives_it_its_time_again(app, virtual):
    ping = declare(app, expires="1m")
    async with virtual(app) as clock:
        runs = [await ping.enqueue(label) for label in ("late again", "in time")]
        for run, wait in zip(runs, ("2m", "59s"), strict=True):
            await clock.outage("2m")
            await clock.advance()
            await app.runs.retry(run.id)
            await clock.outage(wait)
            await clock.advance()
    assert app.seen == ["in time"]


async def test_a_schedule_goes_on_after_its_run_has_expired(app, virtual):
    ping = declare(app, expires="1m")
    app.schedule("pings", ping, interval="10m")
    async with virtual(app) as clock:
        await clock.advance("1m")
        before = len(app.seen)
        await clock.outage("1h")
        await clock.advance()
        assert (len(app.seen), (await app.status()).counters["runs_expired"]) == (before, 1)
        await clock.advance("10m")
    assert len(app.seen) == before + 1


async def test_a_parent_hears_that_its_child_has_expired(app, virtual):
    @app.task(retries=0)
    async def parent(ctx) -> None:
        await ctx.call(ping.options(queue="stopped", expires="1m"))

    ping = declare(app)
    async with virtual(app) as clock:
        await app.queues.pause("stopped", force=True)
        run = await parent.enqueue()
        await clock.advance("2m")
        await clock.advance()
        assert "expired" in (await run.info()).error


async def test_a_scheduler_alone_ends_a_run_that_was_enqueued_by_name(app, make_app):
    declare(app, expires="50ms")
    sender = make_app()
    scheduler = asyncio.create_task(new_scheduler(runtime_of(app)).run())

    async def leads():
        return (await app.status()).leader

    await eventually(leads)
    run = await sender.enqueue("ping", queue="default", priority=0)
    with pytest.raises(RunFailed, match="expired"):
        await run.result(30)
    scheduler.cancel()
    await asyncio.wait([scheduler])


async def test_the_task_option_holds_for_a_run_from_before_it_was_published(app, make_app):
    declare(app, expires="1ms")
    run = await make_app().enqueue("ping")
    await asyncio.sleep(0.01)
    await app.run_until_idle()
    assert ((await run.info()).error, app.seen) == ("expired", [])


async def test_a_run_that_expires_while_its_claim_is_unheard_does_not_start(
    app, make_app, proxy, serving
):
    declare(worker := make_app(proxy.url))
    lost = proxy.lose_reply(b"claimed in silence", hang_up=False, in_reply=True)
    async with serving(worker):
        await (await app.enqueue("ping", {"label": "warm"})).result(30)
        run = await app.enqueue("ping", {"label": "claimed in silence"}, expires="1s")
        await eventually(lost.is_set)
        await asyncio.sleep(1)
        proxy.drop_connections()
        with pytest.raises(RunFailed, match="expired"):
            await run.result(30)
    assert worker.seen == ["warm"]
