"""Whatever goes wrong with an accepted job, its arq client hears, and nothing else is held up."""

import asyncio
import pickle
import random
import threading

import pytest
from arq.jobs import DeserializationError, Job, SerializationError
from arq.utils import timestamp_ms
from arq.worker import JobExecutionFailed

from dispatcher import Fail, RunFailed
from dispatcher.arq import store
from dispatcher.arq.feature import ArqBridge
from dispatcher.arq.inbound import Adoption
from dispatcher.store.scripts import load_script
from dispatcher.testing import Harness
from tests.arq.jobs import QUICKLY, reaches
from tests.support.waiting import PATIENCE, eventually


class Declined(Exception):
    pass


class Awkward(Exception):
    """Pickles, and cannot be unpickled."""

    def __init__(self, one, two):
        super().__init__(one)


def accepting(app, queue):
    app.accept_arq(queue, poll_delay="20ms")
    app.seen = []

    @app.task
    async def note(ctx, number: int) -> int:
        app.seen.append(number)
        return number

    return app


async def adopt(app, queue):
    await Adoption(app._runtime, app._runtime.feature(ArqBridge).accepted[queue]).step()


async def put(client, queue, id, payload):
    await client.set(b"arq:job:" + id, payload)
    await client.zadd(queue, {id: 2})


@pytest.mark.parametrize(
    ("raised", "kind", "text"),
    [
        (KeyError("a", 1), KeyError, "('a', 1)"),
        (Declined("card"), Declined, "card"),
        (Fail("for good"), JobExecutionFailed, "Fail: for good"),
        (RunFailed("1", "lost", "x"), JobExecutionFailed, "RunFailed: Run 1 ended lost: x"),
        (ValueError(Fail("inside")), JobExecutionFailed, "ValueError: inside"),
        (Awkward(1, 2), JobExecutionFailed, "Awkward: 1"),
        (ValueError(threading.Lock()), JobExecutionFailed, "ValueError: <unlocked"),
        (asyncio.CancelledError(), JobExecutionFailed, "CancelledError"),
        (None, TimeoutError, "still running after"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_the_client_raises_the_error_without_needing_our_package(
    app, queue, client, raised, kind, text
):
    app.accept_arq(queue)

    @app.task(retries=1, backoff=0, timeout="5m" if raised else "20ms")
    async def broken(ctx):
        raise raised or await asyncio.Event().wait()

    job = await client.enqueue_job("broken")
    await app.run_until_idle()

    with pytest.raises(kind) as caught:
        await job.result(timeout=0)
    assert str(caught.value).startswith(text)
    assert b"dispatcher" not in await client.get(f"arq:result:{job.job_id}")
    assert len(await app.runs.list(status="failed")) == 1


async def test_a_result_that_cannot_be_stored_raises_what_a_stock_worker_would(app, queue, client):
    app.accept_arq(queue)

    @app.task
    async def lock(ctx):
        return threading.Lock()

    job = await client.enqueue_job("lock")
    await app.run_until_idle()

    with pytest.raises(SerializationError, match=r"^unable to serialize result$"):
        await job.result(timeout=0)
    (failed,) = await app.runs.list(status="failed")
    assert failed.error.count("cannot be stored") == 1
    assert "lock" in failed.error


async def test_a_function_with_star_args_is_ported_by_naming_them(app, queue, client):
    app.accept_arq(queue)
    with pytest.raises(ValueError, match="Give it a name, or take a list"):
        app.task(name="total")(lambda ctx, *numbers: sum(numbers))

    @app.task
    async def total(ctx, a: int = 0, b: int = 0, c: int = 0) -> int:
        return a + b + c

    jobs = [await client.enqueue_job("total", *numbers) for numbers in ([1], [1, 2, 3])]
    await app.run_until_idle()
    assert [await job.result(timeout=0) for job in jobs] == [1, 6]


async def test_a_job_that_cannot_run_fails_on_both_sides(app, queue, client):
    accepting(app, queue)
    expected = [
        (await client.enqueue_job("notes"), "function 'notes' not found. Did you mean \"note\""),
        (await client.enqueue_job("a\n\ud800"), "not found"),
        (await client.enqueue_job("note"), "number: Field required"),
        (await client.enqueue_job("note", 1, 2), "takes 1 by position, but got 2"),
        (await client.enqueue_job("note", 1, number=1), "number: was given twice"),
    ]
    for name, payload in {"garbage": b"\x00", "shape": pickle.dumps({"f": "note"})}.items():
        await put(client, queue, f"{queue}-{name}".encode(), payload)
        expected.append((Job(f"{queue}-{name}", client, queue), "unable to deserialize job"))
    good = await client.enqueue_job("note", 7)

    await app.run_until_idle()

    errors = [run.error for run in await app.runs.list(status="failed")]
    for job, cause in expected:
        with pytest.raises((JobExecutionFailed, DeserializationError), match=cause) as caught:
            await job.result(timeout=0)
        errors.remove(str(caught.value))
    assert (errors, await good.result(timeout=0)) == ([], 7)
    events = await app.audit(event="arq_job_refused")
    assert {event["job_id"] for event in events} == {job.job_id for job, _ in expected}


async def test_any_job_gets_one_run_and_one_result(app, queue, client):
    accepting(app, queue)
    dice, count = random.Random(0), 300
    odd = [
        None,
        1,
        -1.5,
        float("nan"),
        2**70,
        "note",
        "",
        b"x",
        (),
        (1,),
        [[]],
        {},
        {1: 2},
        {"number": 1},
    ]
    for number in range(count):
        job = {"t": None, "f": "note", "a": (1,), "k": {}, "et": 1}
        job |= {name: dice.choice(odd) for name in dice.sample(list(job), dice.randint(0, 2))}
        payload = pickle.dumps(job)
        payload = payload[: dice.randrange(len(payload))] if dice.random() < 0.1 else payload
        await put(client, queue, f"{queue}{number}-".encode() + dice.randbytes(number % 3), payload)

    await app.run_until_idle()

    runs = await app.runs.list(limit=1000)
    assert {run.status for run in runs} == {"succeeded", "failed"}
    assert len(runs) == len(await client.keys(f"arq:result:{queue}*")) == count
    assert await client.zcard(queue) == 0


async def test_a_queue_of_the_wrong_type_stops_nothing_else(app, queue, client, caplog):
    accepting(app, queue)
    await client.set(queue, "text")
    await app.enqueue("note", {"number": 1})

    await app.run_until_idle()

    assert app.seen == [1]
    assert caplog.text.count("holds a string, so it is not an arq queue") == 1


async def test_a_killed_workers_jobs_run_again_or_end_lost(
    make_app, queue, client, processes, serving
):
    env = {"BRIDGE": "inbound", "QUEUE": queue, "DISPATCHER_LEASE": "1s"}
    doomed = processes.start("worker", "tests.arq.sample:app", env=env)
    again, once = await client.enqueue_job("again"), await client.enqueue_job("once")
    await reaches(again, "in_progress")
    await reaches(once, "in_progress")
    doomed.kill()

    app = accepting(make_app(lease="1s"), queue)
    app.task(name="again")(lambda ctx: ctx.attempt)
    async with serving(app):
        assert await again.result(**QUICKLY) >= 2
        with pytest.raises(JobExecutionFailed, match="its worker stopped responding"):
            await once.result(**QUICKLY)
    assert (await app.status()).runs["lost"] == 1


async def test_stock_workers_take_over_the_job_of_a_killed_worker(queue, client, processes):
    env = {"BRIDGE": "inbound", "QUEUE": queue, "DISPATCHER_LEASE": "1s", "DISPATCHER_DRAIN": "0"}
    doomed = processes.start("worker", "tests.arq.sample:app", env=env)
    job = await client.enqueue_job("echo")
    await reaches(job, "in_progress")
    doomed.kill()

    processes.python("-m", "arq", "tests.arq.stock.Settings", env={"QUEUE": queue})

    assert await job.result(**QUICKLY) == {"args": [], "kwargs": {}}


async def test_an_abort_is_found_among_thousands_of_stale_ones_and_of_jobs(app, queue, client):
    accepting(app, queue)
    job = await client.enqueue_job("note", 1)
    await adopt(app, queue)
    stale = {f"{queue}-{n}": 1 for n in range(2000)}
    await client.zadd(queue, {f"deferred-{n}": 10**14 for n in range(2000)})
    await client.zadd("arq:abort", stale | {job.job_id: 2})

    async def is_cancelled():
        await adopt(app, queue)
        return (await app.status()).runs["cancelled"]

    await eventually(is_cancelled)
    await client.zrem("arq:abort", *stale)


async def test_a_job_that_keeps_killing_workers_fails(app, queue, client, redis_url):
    app.accept_arq(queue)

    @app.task(timeout="1d")
    async def deadly(ctx):
        await clock.sleep("1d")

    async with Harness(app, url=redis_url) as clock:
        job = await client.enqueue_job("deadly")
        for _ in range(3):
            await clock.advance("5s")
            await clock.outage("1m")
        await clock.advance("5s")

    with pytest.raises(JobExecutionFailed, match="died three times"):
        await job.result(timeout=0)


async def test_a_cancel_with_no_worker_up_is_answered_despite_a_retry_by_hand(app, queue, client):
    accepting(app, queue)
    job = await client.enqueue_job("note", 1)
    await app.run_until_idle(queues=["another"])
    [waiting] = await app.runs.list(status="waiting")

    await (await app.runs.get(waiting.id)).cancel()
    run = await app.runs.retry(waiting.id)
    await app.run_until_idle()

    with pytest.raises(asyncio.CancelledError):
        await job.result(timeout=0)
    assert await run.result(PATIENCE) == 1


async def test_an_ending_is_lent_again_if_its_worker_dies_and_a_late_reply_is_ignored(
    app, queue, client, redis_url
):
    accepting(app, queue)
    async with Harness(app, url=redis_url) as clock:
        job = await client.enqueue_job("unknown")
        await adopt(app, queue)
        [ending] = await store.borrow_endings(app._runtime.store, queue)

        await clock.advance()
        assert await job.status() == "queued"
        await clock.advance(store.LOAN_MS / 1000)
        await store.reply(app._runtime.store, queue, [(ending, b"late")], None)

    with pytest.raises(JobExecutionFailed, match="not found"):
        await job.result(timeout=0)


async def test_a_job_is_due_at_once_though_its_client_rounded_the_time_up(app, queue, client):
    for _ in range(200):
        await client.zadd(queue, {"job": timestamp_ms()})
        jobs, *_ = await store.poll(app._runtime.store, queue)
        assert [job.id for job in jobs] == [b"job"]


async def test_a_worker_that_leaves_answers_for_endings_on_loan(app, queue, client, redis_url):
    accepting(app, queue)
    async with Harness(app, url=redis_url):
        job = await client.enqueue_job("unknown")
        await adopt(app, queue)
        assert len(await store.borrow_endings(app._runtime.store, queue)) == 1

    assert await job.status() == "complete"


@pytest.mark.parametrize("script", ["arq/poll", "arq/adopt", "arq/endings", "arq/reply"])
async def test_rival_workers_and_a_lost_reply_give_one_run_a_job(
    make_app, proxy, queue, client, serving, script
):
    one, two = (accepting(make_app(proxy.url), queue) for _ in range(2))
    await client.script_load(load_script(script).source)
    lost = proxy.lose_reply(load_script(script).sha)
    jobs = [await client.enqueue_job("note", number) for number in range(40)]

    async with serving(one), serving(two):
        assert [await job.result(**QUICKLY) for job in jobs] == list(range(40))
        await eventually(lost.is_set)

    assert sorted(one.seen + two.seen) == list(range(40))


async def test_a_slow_abort_that_puts_a_job_back_changes_nothing(app, queue, client):
    accepting(app, queue)
    job = await client.enqueue_job("note", 1)

    for queues in ["another"], None, None:
        await app.run_until_idle(queues=queues)
        await client.zadd(queue, {job.job_id: 1})

    assert (await job.result(timeout=0), len(await app.runs.list())) == (1, 1)
