"""Concurrent enqueues, publishes and waits for results share their calls to Redis."""

import asyncio

import pytest
from pydantic import BaseModel

from dispatcher import InvalidArguments, OutcomeUnknown, RedisUnusable, TooLarge
from dispatcher.runtime import runtime_of
from dispatcher.store import notices, sharing
from dispatcher.store.link import MAX_CONNECTIONS
from tests.support.waiting import eventually


class Note(BaseModel):
    n: int


def declare(app):
    @app.task
    async def echo(ctx, n: int, padding: str = "") -> int:
        return n

    return echo


def record_calls(app, monkeypatch):
    """The name of each script that the app calls from now on, with the bytes of its blobs."""
    store, calls = runtime_of(app).store, []

    def call(name, request=None, blobs=(), call=store.call, **options):
        calls.append((name, sum(map(len, blobs))))
        return call(name, request, blobs, **options)

    monkeypatch.setattr(store, "call", call)
    return calls


async def stored(app):
    return sorted(run.args["n"] for run in await app.runs.list(limit=1000))


async def test_each_caller_gets_its_own_answer_from_a_shared_call(app, monkeypatch):
    echo, calls = declare(app), record_calls(app, monkeypatch)

    runs = await asyncio.gather(*(echo.options(key=str(n % 40)).enqueue(n) for n in range(64)))

    assert len(calls) == 2
    assert [run.id for run in runs[40:]] == [run.id for run in runs[:24]]
    assert sum(run.duplicate for run in runs) == 24
    assert len(await stored(app)) == 40


async def test_callers_that_keep_enqueueing_do_not_all_wait_for_one_call(app, monkeypatch):
    echo, calls = declare(app), record_calls(app, monkeypatch)
    await echo.enqueue(0)
    bytes_of_one = len(b'{"n":100}')

    # Only twice: halves whose answers happen to come together share the next call, and part again.
    async def keep_enqueueing(caller):
        return [(await echo.enqueue(caller)).id for _ in range(2)]

    ids = await asyncio.gather(*map(keep_enqueueing, range(100, 164)))

    assert len({id for each in ids for id in each}) == 2 * 64
    assert [size for _, size in calls if size > 33 * bytes_of_one] == [63 * bytes_of_one]


async def test_publishes_share_a_call_and_keep_their_own_keys(app, monkeypatch):
    await app.publish(Note(n=0), key="0")
    calls = record_calls(app, monkeypatch)

    published = await asyncio.gather(*(app.publish(Note(n=n), key=str(n // 2)) for n in range(8)))

    assert len(calls) == 2
    assert [each.duplicate for each in published] == [True, True] + [False, True] * 3
    assert [note.n for note in await app.get_artifacts(Note)] == [0, 2, 4, 6]


async def test_one_that_is_refused_fails_only_its_own_caller(make_app, redis):
    echo = declare(app := make_app(max_payload_bytes=2000))
    redis.set(runtime_of(app).store.key("lane", "0\tbroken\techo\t"), "not a sorted set")
    broken = echo.options(queue="broken")
    calls = [echo.enqueue(0), echo.enqueue(1), echo.enqueue("x"), echo.enqueue(9, "x" * 3000)]

    answers = await asyncio.gather(
        *calls, broken.enqueue(9), echo.enqueue(2), return_exceptions=True
    )

    assert [type(x) for x in answers[2:5]] == [InvalidArguments, TooLarge, RedisUnusable]
    assert [(await answers[i].info()).args["n"] for i in (0, 1, 5)] == [0, 1, 2]


@pytest.mark.parametrize("is_sent", [False, True])
async def test_a_cancelled_caller_and_a_lost_reply_leave_the_others_one_run_each(
    app, make_app, proxy, is_sent
):
    echo = declare(make_app(proxy.url))
    await asyncio.gather(*(echo.enqueue(-1) for _ in range(3)))
    lost = proxy.lose_reply(b'"groups"', hang_up=False)
    callers = [asyncio.create_task(echo.enqueue(n)) for n in range(10)]
    await (eventually(lost.is_set) if is_sent else asyncio.sleep(0))

    callers.pop(1).cancel()
    await eventually(lost.is_set)
    proxy.drop_connections()

    assert not any(run.duplicate for run in await asyncio.gather(*callers))
    assert (await stored(app))[3:] == [n for n in range(10) if is_sent or n != 1]


async def test_an_unknown_outcome_names_each_callers_own_run(app, make_app, proxy):
    echo = declare(make_app(proxy.url, resend_for="100ms"))
    await asyncio.gather(*(echo.enqueue(-1) for _ in range(3)))
    lost = proxy.lose_reply(b'"groups"', hang_up=False)
    callers = asyncio.gather(*(echo.enqueue(n) for n in range(5)), return_exceptions=True)
    await eventually(lost.is_set)

    proxy.refuse()

    for n, error in list(enumerate(await callers))[1:]:
        assert isinstance(error, OutcomeUnknown)
        assert str(error).endswith(f"Its id is {error.id}.")
        assert (await (await app.runs.get(error.id)).info()).args["n"] == n


async def test_a_shared_call_has_a_budget_of_bytes(app, monkeypatch):
    monkeypatch.setattr(sharing, "BATCH_BYTES", 50_000)
    echo, calls = declare(app), record_calls(app, monkeypatch)

    await asyncio.gather(*(echo.enqueue(n, "x" * 10_000) for n in range(40)))

    assert max(size for _, size in calls) < 70_000
    assert await stored(app) == list(range(40))


async def test_waiters_are_not_polled_for_one_by_one(app, make_app, monkeypatch):
    monkeypatch.setattr(notices, "_ASK_AGAIN_SECONDS", 0.01)
    runs = await declare(app).enqueue_many({"n": n} for n in range(3000))
    calls = record_calls(app, monkeypatch)
    results = asyncio.gather(*(run.result(60) for run in runs))
    await eventually(lambda: len(calls) >= 10)
    declare(worker := make_app())

    await worker.run_until_idle()

    assert await results == list(range(3000))
    assert len(calls) < 1000


async def test_a_lost_notice_only_delays_the_result(app, make_app, proxy, monkeypatch):
    monkeypatch.setattr(notices, "_ASK_AGAIN_SECONDS", 0.5)
    declare(app)
    run = await declare(waiter := make_app(proxy.url)).enqueue(7)
    result = asyncio.create_task(run.result(60))
    await eventually(lambda: any(x.tasks for x in runtime_of(waiter).notices._listeners.values()))
    lost = proxy.lose_reply(run.id, in_reply=True)

    await app.run_until_idle()

    assert await result == 7
    assert lost.is_set()


async def test_few_of_many_concurrent_calls_send_a_script_that_redis_lacks(make_app, own_redis):
    store = runtime_of(make_app(own_redis.url)).store

    await asyncio.gather(*(store.now() for _ in range(500)))

    assert own_redis.client().info("commandstats")["cmdstat_eval"]["calls"] <= MAX_CONNECTIONS
