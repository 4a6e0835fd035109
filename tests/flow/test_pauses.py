"""Pausing a queue or a task."""

import asyncio

import httpx
import pytest

from dispatcher import BlockingClient, Client, Conflict
from dispatcher.web import create_app
from tests.support.waiting import eventually


def declare(app, **options):
    app.seen = []

    @app.task(queue="mail", **options)
    async def send(ctx, to: str = "") -> None:
        app.seen.append(to)

    @app.task
    async def charge(ctx) -> None:
        app.seen.append("charge")

    return send, charge


async def test_a_paused_queue_accepts_runs_and_starts_them_once_resumed(any_app):
    app = any_app
    send, charge = declare(app)
    assert await app.queues.pause("mail", reason="the provider is down")
    assert not await app.queues.pause("mail")
    held = await send.enqueue("held")
    await send.options(queue="urgent").enqueue("elsewhere")
    await charge.enqueue()

    await app.run_until_idle()

    assert sorted(app.seen) == ["charge", "elsewhere"]
    assert (await held.info()).wait_reason == "its queue is paused"
    assert [(x.queue, x.waiting, x.ready, x.paused) for x in await app.queues.list()] == [
        ("mail", 1, 0, True)
    ]
    assert await app.queues.resume("mail")
    assert not await app.queues.resume("mail")
    await app.run_until_idle()
    assert app.seen[-1] == "held"
    events = [event for event in await app.audit() if "queue" in event]
    assert [(x["event"], x["queue"], x.get("reason")) for x in events] == [
        ("queue_paused", "mail", "the provider is down"),
        ("queue_resumed", "mail", None),
    ]


async def test_a_paused_task_stops_in_every_queue_and_under_every_name(app, redis_url, namespace):
    send, _ = declare(app, aliases=["mail_out"])
    await app.run_until_idle()
    async with Client(redis_url, namespace=namespace) as client:
        await client.queues.pause(task="send")
        by_old_name = await client.enqueue("mail_out")
        await send.options(queue="urgent").enqueue()

        await app.run_until_idle()

        assert app.seen == []
        assert (await by_old_name.info()).wait_reason == "its task is paused"
        assert await client.queues.resume(task="mail_out")
    await app.run_until_idle()
    assert len(app.seen) == 2


async def test_running_work_ends_and_its_retry_waits(app, serving):
    started, go_on = asyncio.Event(), asyncio.Event()

    @app.task(backoff=0)
    async def flaky(ctx) -> int:
        started.set()
        await go_on.wait()
        assert ctx.attempt > 1
        return ctx.attempt

    async def is_held():
        return (await run.info()).wait_reason == "its task is paused"

    async with serving(app):
        run = await flaky.enqueue()
        await started.wait()
        await app.queues.pause(task="flaky")
        go_on.set()
        await eventually(is_held)
        await app.queues.resume(task="flaky")
        assert await run.result(30) == 2


async def test_a_claim_whose_reply_was_lost_does_not_start_after_the_pause(
    app, make_app, proxy, serving
):
    worker = make_app(proxy.url)
    declare(worker)
    run = await declare(app)[0].enqueue("claimed in silence")
    lost = proxy.lose_reply(b"claimed in silence", hang_up=False, in_reply=True)

    async def is_handed_back():
        return (await run.info()).wait_reason == "its queue is paused"

    async with serving(worker):
        await eventually(lost.is_set)
        await app.queues.pause("mail")
        proxy.drop_connections()
        await eventually(is_handed_back)
        assert worker.seen == []
        await app.queues.resume("mail")
        await run.result(30)
    assert (await run.info()).attempts == 1


async def test_a_paused_lane_is_owed_no_place_under_a_shared_limit(app, virtual):
    send, _ = declare(app, max_concurrency=1)
    async with virtual(app) as clock:
        await app.queues.pause("mail")
        await send.options(priority=9).enqueue("held")
        await send.options(queue="other").enqueue("free")
        await clock.advance()
    assert app.seen == ["free"]


async def test_a_name_that_nothing_uses_is_questioned(app):
    declare(app)
    with pytest.raises(ValueError, match=r"queue 'mial'.* not paused. Did you mean \"mail\"\?"):
        await app.queues.pause("mial")
    with pytest.raises(ValueError, match=r'Did you mean "charge"\?'):
        await app.queues.resume(task="chrage")
    for act in app.queues.pause, app.queues.resume:
        with pytest.raises(ValueError, match="For the task of that name, give task= or --task"):
            await act("charge")
    with pytest.raises(ValueError, match="either a queue or a task"):
        await app.queues.pause("mail", task="send")
    assert (await app.status()).pauses == []

    await app.queues.pause("tomorrow", force=True)
    assert [(x.queue, x.paused) for x in await app.queues.list()] == [("tomorrow", True)]


async def test_over_http_and_without_an_event_loop(app, redis_url, namespace):
    declare(app)
    await app.run_until_idle()
    transport = httpx.ASGITransport(create_app(app))
    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as http:
        assert (await http.post("/v1/tasks/send/pause", json={"reason": "x"})).json()["changed"]
        assert (await http.post("/v1/queues/default/pause")).json() == {"changed": True}
        mistake = await http.post("/v1/queues/mial/pause")
        pauses = (await http.get("/v1/pauses")).json()["items"]
        queues = (await http.get("/v1/queues")).json()["items"]
        assert (await http.post("/v1/queues/default/resume")).json() == {"changed": True}

    assert (mistake.status_code, "mail" in mistake.json()["fields"]["name"]) == (422, True)
    assert [(x["queue"], x["task"]) for x in pauses] == [("default", None), (None, "send")]
    assert [(x["task"], x["paused"]) for x in queues] == [("charge", True), ("send", True)]
    with BlockingClient(redis_url, namespace=namespace) as client:
        assert await asyncio.to_thread(client.queues.resume, task="send")


async def test_a_burst_worker_does_not_wait_for_paused_work(app, processes):
    run = await app.enqueue("gated", {"gate": "/"})
    await app.queues.pause("default")

    assert (await processes.run("worker", "tests.release.beside:app", "--burst")).returncode == 0
    assert await run.status() == "waiting"


async def test_a_pause_is_refused_while_release_1_would_ignore_it(app, old, command):
    await app.queues.pause("mail", force=True)
    worker = old("dispatcher", "worker", "tests.release.beside:app")
    await worker.logged("worker_started")

    with pytest.raises(Conflict, match=rf"the worker .*:{worker.pid} runs an earlier release"):
        await app.queues.pause("default")
    assert "ignore every pause" in (await command("status")).out


async def test_ready_runs_leave_out_what_limits_hold_back(app):
    @app.task(max_concurrency=2, concurrency_key="tenant")
    async def by_tenant(ctx, tenant: str) -> None: ...

    @app.task(rate_limit="3/1h")
    async def slow(ctx) -> None: ...

    await slow.enqueue()
    await app.run_until_idle()
    await by_tenant.enqueue_many([{"tenant": tenant} for tenant in "aaaaab"])
    await by_tenant.options(delay="1h").enqueue("c")
    for priority in range(4):
        await slow.options(priority=priority).enqueue()

    assert {x.task: x.ready for x in await app.queues.list()} == {"by_tenant": 3, "slow": 2}
