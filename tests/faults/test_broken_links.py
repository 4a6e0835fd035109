"""Replies that are lost, connections that drop, and links that go silent."""

import asyncio
import contextlib
import time

import httpx
import pytest
from pydantic import BaseModel

from dispatcher import OutcomeUnknown, RedisFull, RedisUnavailable
from tests.support.proxy import Proxy
from tests.support.servers import HOST, free_port
from tests.support.waiting import PATIENCE, eventually


class Note(BaseModel):
    text: str


@pytest.fixture
async def linked(make_app, proxy):
    """An app behind the proxy, already connected."""
    app = make_app(proxy.url)
    app.seen = []

    @app.task
    async def note(ctx, text: str) -> str:
        app.seen.append((text, ctx.attempt))
        return text

    @app.task
    async def parent(ctx) -> int:
        ctx.enqueue(note, "child")
        ctx.publish(Note(text="output"))
        return ctx.attempt

    app.note, app.parent = note, parent
    await app.status()
    return app


@pytest.mark.parametrize("options", [{}, {"key": "k"}, {"delay": 0}])
async def test_an_enqueue_whose_reply_is_lost_makes_one_run(linked, proxy, options):
    lost = proxy.lose_reply(b"only once")

    run = await linked.note.options(**options).enqueue("only once")

    assert lost.is_set()
    assert not run.duplicate
    await linked.run_until_idle()
    assert linked.seen == [("only once", 1)]


@pytest.mark.parametrize("options", [{}, {"delay": 0}])
async def test_an_enqueue_sent_again_after_its_run_ended_does_not_repeat_it(
    make_app, proxy, app, options
):
    seen = []

    @app.task
    async def note(ctx):
        seen.append(ctx.attempt)

    sender = make_app(proxy.url)
    sent = sender.task(name="note")(note.handler).options(**options)
    await sent.enqueue()
    lost = proxy.lose_reply(b'"task":"note"', hang_up=False)
    enqueue = asyncio.create_task(sent.enqueue())
    await eventually(lost.is_set)
    await app.run_until_idle()

    proxy.drop_connections()

    assert await (await enqueue).status() == "succeeded"
    assert (await app.status()).runs["waiting"] == 0
    assert seen == [1, 1]


async def test_a_publish_whose_reply_is_lost_stores_one_artifact(linked, proxy):
    lost = proxy.lose_reply(b"only once")

    await linked.publish(Note(text="only once"))

    assert lost.is_set()
    assert await linked.get_artifacts(Note) == [Note(text="only once")]


async def test_a_claim_whose_reply_is_lost_strands_nothing(linked, proxy):
    await linked.note.enqueue("a")
    lost = proxy.lose_reply(b'"wanted"')

    await linked.run_until_idle(concurrency=1)

    assert lost.is_set()
    assert linked.seen == [("a", 1)]


@pytest.mark.parametrize("marker", [b'"writes"', b'"done"'])
async def test_a_finish_whose_reply_is_lost_commits_once(linked, proxy, marker):
    run = await linked.parent.enqueue()
    lost = proxy.lose_reply(marker)

    await linked.run_until_idle()

    assert lost.is_set()
    assert await run.result(timeout=0) == 1
    assert linked.seen == [("child", 1)]
    assert await linked.get_artifacts(Note) == [Note(text="output")]
    assert (await linked.status()).counters["runs_succeeded"] == 2


async def test_fires_whose_replies_are_lost_run_each_slot_once(linked, proxy, serving):
    slots = []

    @linked.task
    async def tick(ctx):
        slots.append(ctx.fire_time)

    linked.schedule("grid", tick, every="50ms")
    lost = [proxy.lose_reply(b'"plans"') for _ in range(3)]

    async with serving(linked):
        await eventually(lambda: all(each.is_set() for each in lost))
        count = len(slots)
        await eventually(lambda: len(slots) >= count + 3)

    assert len(set(slots)) == len(slots)


async def test_a_compare_and_set_whose_reply_is_lost_still_reports_success(linked, proxy):
    @linked.task
    async def swap(ctx) -> bool:
        return await ctx.store.acompare_and_set("turn", None, 1)

    run = await swap.enqueue()
    lost = proxy.lose_reply(b'"compare":true')

    await linked.run_until_idle()

    assert lost.is_set()
    assert await run.result(timeout=0) is True


async def test_a_write_that_is_never_answered_raises_with_its_id(make_app, app, proxy):
    sender = make_app(proxy.url, resend_for="200ms")
    await sender.status()
    lost = proxy.lose_reply(b'"task":"note"', hang_up=False)
    enqueue = asyncio.create_task(sender.enqueue("note"))
    await eventually(lost.is_set)

    proxy.refuse()

    with pytest.raises(OutcomeUnknown) as error:
        await enqueue
    assert await (await app.runs.get(error.value.id)).status() == "waiting"


@pytest.mark.parametrize("meanwhile", [("SCRIPT", "FLUSH"), ("PING",)])
async def test_a_write_in_doubt_is_never_reported_as_refused(make_app, own_redis, meanwhile):
    with Proxy(own_redis.port) as proxy, own_redis.client() as redis:
        sender = make_app(proxy.url, resend_for="200ms")
        await sender.enqueue("note")
        lost = proxy.lose_reply(b'"task":"note"', hang_up=False)
        enqueue = asyncio.create_task(sender.enqueue("note"))
        await eventually(lost.is_set)

        redis.config_set("maxmemory", 1)
        redis.execute_command(*meanwhile)
        proxy.drop_connections()

        with pytest.raises(RedisUnavailable) as error:
            await enqueue
        assert isinstance(error.value, OutcomeUnknown)
        assert not isinstance(error.value, RedisFull)


async def test_long_runs_outlive_an_outage_of_two_leases_and_run_once(fleet, sample, proxy):
    await asyncio.gather(*(start(url=proxy.url) for start in (fleet.scheduler, fleet.worker)))
    runs = await sample.work.enqueue_many([{"gate": str(fleet.gate)}] * 5)
    await fleet.saw(5)

    proxy.refuse()
    await asyncio.sleep(2 * fleet.lease)
    healed_at = (await fleet.client.status()).now
    proxy.heal()

    async def has_renewed_for_a_lease():
        [worker] = (await fleet.client.status()).workers
        return (worker.renewed_at - healed_at).total_seconds() > 1.5 * fleet.lease

    await eventually(has_renewed_for_a_lease)
    fleet.gate.touch()
    assert [await run.result(timeout=PATIENCE) for run in runs] == [1] * 5
    assert len(fleet.events()) == 5


async def test_a_standby_that_cannot_campaign_fires_nothing_and_keeps_trying(fleet, proxy):
    schedules = {"grid": {"every": "100ms"}}
    leader = await fleet.scheduler(schedules, leads=True)
    standby = await fleet.scheduler(schedules, url=proxy.url)
    proxy.refuse()
    await standby.logged("redis_unavailable")
    leader.kill()
    await fleet.worker()

    async def nobody_leads():
        return (await fleet.client.status()).leader is None

    await eventually(nobody_leads)
    await fleet.idle()
    assert len(fleet.events()) <= 1  # what the dead leader had written ahead
    assert not standby.logs("leading")

    proxy.heal()

    await standby.logged("leading")
    await fleet.saw(3, schedule="grid")


async def test_a_link_that_goes_silent_is_noticed_and_replaced(fleet, proxy):
    port = free_port()
    fleet.start("web", "--host", HOST, "--port", port, url=proxy.url)
    worker = await fleet.worker(url=proxy.url)

    async def readiness_is(code):
        async with httpx.AsyncClient(trust_env=False, timeout=PATIENCE) as http:
            with contextlib.suppress(httpx.ConnectError):
                return (await http.get(f"http://{HOST}:{port}/readyz")).status_code == code

    await eventually(lambda: readiness_is(200))

    proxy.go_silent()

    await worker.logged("redis_unavailable")
    await eventually(lambda: readiness_is(503))
    run = await fleet.client.enqueue("work")
    proxy.heal()
    await run.result(timeout=PATIENCE)
    await eventually(lambda: readiness_is(200))


async def test_a_call_that_needs_longer_than_its_timeout_gets_through_in_the_end(app):
    slow = ("BLPOP", app._runtime.store.key("absent"), 0.6)

    assert await app._runtime.store.link.send(slow, timeout=0.2, patience=PATIENCE) is None


async def test_a_blocked_event_loop_is_not_taken_for_a_silent_link(app):
    call = asyncio.create_task(app._runtime.store.link.send(("PING",), timeout=2))
    await asyncio.sleep(0)

    time.sleep(2.1)  # noqa: ASYNC251

    assert await call == b"PONG"
