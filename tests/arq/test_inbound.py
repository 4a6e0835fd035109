"""`app.accept_arq`, as an unmodified arq client sees it."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest
from arq.jobs import ResultNotFound, SerializationError, deserialize_result, serialize_job
from pydantic import BaseModel

from dispatcher import Retry
from dispatcher.arq import job_id
from dispatcher.testing import Harness
from tests.arq.jobs import QUICKLY, reaches
from tests.support.waiting import eventually


class Box(BaseModel):
    made: datetime


class Tasks:
    def __init__(self, app):
        self.started, self.gate = [], asyncio.Event()

        @app.task
        async def add(ctx, a: int, b: int = 0) -> int:
            self.started.append(job_id(ctx))
            return a + b

        @app.task
        async def box(ctx, made: datetime) -> Box:
            return Box(made=made)

        @app.task(max_concurrency=1, concurrency_key="tenant")
        async def gated(ctx, tenant: str = "") -> str:
            self.started.append(job_id(ctx))
            await self.gate.wait()
            return tenant


@pytest.fixture
def tasks(app, queue):
    app.accept_arq(queue, poll_delay="20ms")
    return Tasks(app)


async def has_runs(app, count):
    async def counted():
        return sum((await app.status()).runs.values()) == count

    await eventually(counted)


async def test_status_result_and_info_follow_the_run(app, tasks, client, queue, serving):
    first, held = [await client.enqueue_job("gated", "a") for _ in range(2)]
    assert await first.status() == "queued"

    async with serving(app):
        await eventually(lambda: tasks.started)
        if tasks.started != [first.job_id]:  # enqueued in one millisecond
            first, held = held, first
        assert (await first.status(), await held.status()) == ("in_progress", "queued")
        assert (await held.info()).args == ("a",)
        with pytest.raises(TimeoutError):
            await held.result(timeout=0.02, poll_delay=0.01)

        tasks.gate.set()
        assert [await job.result(**QUICKLY) for job in (first, held)] == ["a", "a"]

    info = await first.info()
    assert (await first.status(), info.success, info.job_try) == ("complete", True, 1)
    assert (info.function, info.args, info.kwargs) == ("gated", ("a",), {})
    assert (info.job_id, info.queue_name, info.score) == (first.job_id, queue, None)
    assert info.start_time <= info.finish_time
    assert 3500 < await client.ttl(f"arq:result:{first.job_id}") <= 3600
    assert await client.keys(f"arq:*:{first.job_id}") == [f"arq:result:{first.job_id}".encode()]
    assert await client.keys(f"dispatcher:{{{app.namespace}}}:arq*") == []


async def test_arguments_and_results_keep_their_types(app, tasks, client):
    made = datetime(2027, 1, 1, tzinfo=UTC)
    boxed, summed = await client.enqueue_job("box", made), await client.enqueue_job("add", 1, b=2)
    await app.enqueue("add", {"a": 1})

    await app.run_until_idle()

    assert (await boxed.result(timeout=0), await summed.result(timeout=0)) == (Box(made=made), 3)
    assert set(tasks.started) == {summed.job_id, None}


async def test_a_job_id_is_taken_until_its_result_has_gone(app, tasks, client, queue, serving):
    id = f"{queue} é\n1"
    job = await client.enqueue_job("gated", "first", _job_id=id)

    async with serving(app):
        await reaches(job, "in_progress")
        assert await client.enqueue_job("gated", "during", _job_id=id) is None
        tasks.gate.set()
        assert await job.result(**QUICKLY) == "first"
        assert await client.enqueue_job("gated", "after", _job_id=id) is None

        await client.delete(f"arq:result:{id}")
        again = await client.enqueue_job("gated", "again", _job_id=id)
        assert await again.result(**QUICKLY) == "again"
    assert tasks.started == [id, id]


async def test_deferred_jobs_start_at_their_time(app, tasks, client, serving):
    async with serving(app):
        until = datetime.now(UTC) + timedelta(milliseconds=400)
        timed = await client.enqueue_job("add", 1, _defer_until=until)
        delayed = await client.enqueue_job("add", 2, _defer_by=0.3)
        far = await client.enqueue_job("add", 3, _defer_by=timedelta(days=1))
        past = await client.enqueue_job(
            "add", 4, _defer_until=datetime(1960, 1, 1, tzinfo=UTC), _expires=600
        )

        assert [await job.result(**QUICKLY) for job in (timed, delayed, past)] == [1, 2, 4]

    info = await delayed.info()
    assert info.start_time - info.enqueue_time >= timedelta(milliseconds=300)
    assert (await timed.info()).start_time >= until - timedelta(milliseconds=1)
    assert await far.status() == "deferred"


async def test_abort_stops_a_job_wherever_it_is(app, tasks, client, serving):
    async with serving(app):
        running = await client.enqueue_job("gated")
        await reaches(running, "in_progress")
        waiting = await client.enqueue_job("gated")
        await has_runs(app, 2)
        deferred = await client.enqueue_job("add", 1, _defer_by=3600)

        for job in deferred, waiting, running:
            assert await job.abort(**QUICKLY) is True
        assert tasks.started == [running.job_id]

        done = await client.enqueue_job("add", 1)
        await done.result(**QUICKLY)
        assert await done.abort(**QUICKLY) is False
    assert (await app.status()).runs["cancelled"] == 3


async def test_a_job_aborted_before_any_worker_was_up_never_starts(app, tasks, client):
    job = await client.enqueue_job("add", 1)
    with pytest.raises(TimeoutError):
        await job.abort(timeout=0, poll_delay=0)

    await app.run_until_idle()

    assert (await job.abort(timeout=0), tasks.started) == (True, [])


async def test_retries_are_the_tasks_and_the_job_is_queued_between_them(
    app, queue, client, redis_url
):
    app.accept_arq(queue)

    @app.task(retries=2, backoff="1m")
    async def third_time(ctx):
        if ctx.attempt < 3:
            raise Retry
        return "lucky"

    async with Harness(app, url=redis_url) as clock:
        job = await client.enqueue_job("third_time")
        await clock.advance()
        assert await job.status() == "queued"
        await clock.advance("10m")

    assert (await job.result(timeout=0), (await job.info()).job_try) == ("lucky", 3)


async def test_expiry_stops_a_start_or_a_retry_but_not_an_attempt(app, queue, client, redis_url):
    app.accept_arq(queue)
    attempts = []

    @app.task(timeout="1d")
    async def work(ctx, retry: bool):
        attempts.append(retry)
        if retry:
            raise Retry(after="2h")
        await clock.sleep("2h")

    gone = await client.enqueue_job("work", False, _expires=0.001)
    await eventually(lambda: _is_gone(gone))
    retried, slow = [await client.enqueue_job("work", x, _expires=3600) for x in (True, False)]
    async with Harness(app, url=redis_url) as clock:
        await clock.advance("3h")

    for job in gone, retried:
        with pytest.raises(RuntimeError, match=r"^job expired$"):
            await job.result(timeout=0)
    assert (await slow.result(timeout=0), sorted(attempts)) == (None, [False, True])


async def _is_gone(job):
    return await job.info() is None


async def test_a_json_fleet_gets_plain_results_and_error_texts(app, queue, make_client):
    formats = {"job_serializer": json.dumps, "job_deserializer": json.loads}
    app.accept_arq(queue, **formats)
    Tasks(app)
    app.task(name="broken", retries=0)(lambda ctx: 1 / 0)
    client = await make_client(**formats)
    boxed = await client.enqueue_job("box", "2027-01-01T00:00:00Z")
    broken = await client.enqueue_job("broken")

    await app.run_until_idle()

    assert await boxed.result(timeout=0) == {"made": "2027-01-01T00:00:00Z"}
    with pytest.raises(SerializationError, match="ZeroDivisionError: division by zero"):
        await broken.result(timeout=0)


async def test_each_queue_keeps_results_for_its_own_time(app, queue, client):
    Tasks(app)
    app.accept_arq(f"{queue}:never", keep_result=0)
    app.accept_arq(f"{queue}:ever", keep_result=None)
    never = await client.enqueue_job("add", 1, _queue_name=f"{queue}:never")
    ever = await client.enqueue_job("add", 2, _queue_name=f"{queue}:ever")
    other = await client.enqueue_job("add", 3)

    await app.run_until_idle()

    with pytest.raises(ResultNotFound):
        await never.result(timeout=0)
    assert (await ever.result(timeout=0), await client.ttl(f"arq:result:{ever.job_id}")) == (2, -1)
    assert (await other.status(), (await app.status()).runs["succeeded"]) == ("queued", 2)


async def test_a_job_that_a_stock_worker_is_finishing_is_left_to_it(app, tasks, client):
    theirs, ours = await client.enqueue_job("add", 1), await client.enqueue_job("add", 2)
    await client.set(f"arq:in-progress:{theirs.job_id}", 1)

    await app.run_until_idle()
    assert tasks.started == [ours.job_id]

    await client.delete(f"arq:in-progress:{theirs.job_id}")
    await app.run_until_idle()
    assert await theirs.result(timeout=0) == 1


async def test_a_draining_worker_still_answers_for_its_last_runs(app, tasks, client, serving):
    job = await client.enqueue_job("gated", "last")

    async with serving(app):
        await reaches(job, "in_progress")
        asyncio.get_running_loop().call_later(0.1, tasks.gate.set)

    assert await job.result(timeout=0) == "last"


async def put_jobs(app, queue, numbers):
    """As arq's client would, which cannot reach the harness's own store."""
    for number in numbers:
        id, job = f"{queue}-{number}", serialize_job("add", (number,), {}, None, 1)
        await app._runtime.store.link.send(("SET", f"arq:job:{id}", job, "PX", 10**8))
        await app._runtime.store.link.send(("ZADD", queue, 2 + number, id))


async def test_a_backlog_of_several_batches_starts_in_order(app, tasks, client, queue):
    await put_jobs(app, queue, range(1100))

    await app.run_until_idle(concurrency=4000)

    ids = [f"{queue}-{number}" for number in range(1100)]
    results = await client.mget([f"arq:result:{id}" for id in ids])
    assert [deserialize_result(each).result for each in results] == list(range(1100))
    assert (tasks.started, await client.zcard(queue)) == (ids, 0)


async def test_the_harness_takes_jobs_on_fakeredis(app, tasks, queue):
    async with Harness(app) as clock:
        await put_jobs(app, queue, [7, 8])
        await app._runtime.store.link.send(("ZADD", "arq:abort", 1, f"{queue}-8"))
        await clock.advance()

        keys = [f"arq:result:{queue}-{number}" for number in (7, 8)]
        done, aborted = map(deserialize_result, await app._runtime.store.link.send(("MGET", *keys)))
    assert (done.result, type(aborted.result)) == (7, asyncio.CancelledError)
