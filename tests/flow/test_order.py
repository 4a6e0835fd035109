"""One run of each value at a time, in the order of enqueueing."""

import pytest

from dispatcher import Budget, Fail, RunFailed
from dispatcher.runtime import runtime_of
from dispatcher.testing import Harness
from tests.support.waiting import eventually

COMBINED = [{}, {"fair": True}, {"max_concurrency": 1}, {"rate_limit": "1000/1s"}]


def declare(app, clock=None, **options):
    app.seen = []

    @app.task(backoff=lambda _: "1m", **{"concurrency_key": "account", "ordered": True, **options})
    async def book(ctx, account: str, n: int, does: str = "") -> None:
        if does == "wait":
            await ctx.sleep("1h")
        if does == "retry" and ctx.attempt == 1:
            raise ConnectionError
        if does == "linger" and ctx.attempt == 1:
            await clock.sleep("1m")
        app.seen.append(f"{account}{n}")
        if does == "fail" and ctx.attempt == 1:
            raise Fail("as planned")

    return book


@pytest.mark.parametrize("options", COMBINED, ids=str)
@pytest.mark.parametrize("does", ["retry", "wait", "linger"])
async def test_order_holds_through_retries_waits_and_dead_workers(app, virtual, does, options):
    book = declare(app, clock := virtual(app), **options)
    async with clock:
        first = await book.enqueue("a", 1, does)
        second, _ = await book.enqueue_many([{"account": "a", "n": n} for n in (2, 3)])
        await book.enqueue("b", 1)
        await clock.advance("1s")
        assert app.seen == ["b1"]
        assert (await second.info()).wait_reason == f"behind the earlier run {first.id}"
        assert sum(row.ready for row in await app.queues.list()) == 0
        await clock.outage("1s")
        await clock.advance("2h")
    assert app.seen == ["b1", "a1", "a2", "a3"]


@pytest.mark.parametrize("store", ["redis", "memory"])
async def test_it_outranks_priority_delay_and_queue(app, virtual, store):
    book = declare(app)
    async with virtual(app) if store == "redis" else Harness(app) as clock:
        await book.options(delay="1h").enqueue("a", 1)
        await book.options(priority=9, queue="other").enqueue("a", 2)
        await book.options(delay="2h").enqueue("a", 3)
        await clock.advance("59m")
        assert app.seen == []
        await clock.advance("1m")
        assert app.seen == ["a1", "a2"]
        await clock.advance("1h")
    assert app.seen == ["a1", "a2", "a3"]


async def test_any_ending_lets_the_next_go_and_a_retry_by_hand_joins_the_back(app, virtual):
    book = declare(app)
    async with virtual(app) as clock:
        failed = await book.enqueue("a", 1, "fail")
        head = await book.options(delay="1h").enqueue("a", 2)
        await book.options(expires="1s").enqueue("a", 3)
        middle = await book.enqueue("a", 4)
        await book.enqueue("a", 5)
        await clock.advance("1m")
        await app.runs.retry(failed.id)
        await middle.cancel()
        await clock.advance()
        assert app.seen == ["a1"]
        await head.cancel()
        await clock.advance()
    assert app.seen == ["a1", "a5", "a1"]


@pytest.mark.parametrize("options", COMBINED, ids=str)
@pytest.mark.parametrize("is_published", [True, False])
async def test_runs_by_name_and_by_task_share_one_order(app, make_app, options, is_published):
    book, sender = declare(app, **options), make_app()
    if is_published:
        await app.run_until_idle()
    for n in range(300):
        if n % 3 == 2:
            await book.options(priority=5).enqueue("a", n)
        else:
            await sender.enqueue("book", {"account": "a", "n": n}, priority=n % 4)
        if not is_published:  # Its order is then known only to the millisecond.
            began = await runtime_of(app).store.now()
            while await runtime_of(app).store.now() == began:
                pass

    await app.run_until_idle()

    assert app.seen == [f"a{n}" for n in range(300)]


async def test_a_delayed_run_by_name_is_not_passed(app, make_app):
    book = declare(app)
    await app.run_until_idle()
    first = await make_app().enqueue("book", {"account": "a", "n": 1}, delay="1h")
    second = await book.enqueue("a", 2)

    await app.run_until_idle()

    assert (await second.info()).wait_reason == f"behind the earlier run {first.id}"


@pytest.mark.parametrize("before", [{"concurrency_key": None}, {"max_concurrency": 4}], ids=str)
async def test_a_backlog_from_before_the_option_is_put_in_order(app, make_app, before):
    earlier = declare(make_app(), ordered=False, **before)
    await earlier.enqueue_many([{"account": "ab"[n % 2], "n": n} for n in range(500)])
    await declare(app).options(priority=9).enqueue("a", 500)

    await app.run_until_idle()

    assert [x for x in app.seen if x[0] == "a"] == [f"a{n}" for n in range(0, 501, 2)]
    assert len(app.seen) == 501


async def test_an_order_outlives_the_renaming_of_its_task(app, make_app):
    old_version = make_app()
    declare(old_version)
    await old_version.run_until_idle()
    first = await old_version.enqueue("book", {"account": "a", "n": 1}, delay="1h")
    renamed = declare(app, name="post", aliases=["book"])
    await app.run_until_idle()
    second = await renamed.enqueue("a", 2)
    await app.run_until_idle()
    assert await second.status() == "waiting"

    await first.cancel()
    await app.run_until_idle()

    assert app.seen == ["a2"]


async def test_a_worker_from_before_a_renaming_keeps_the_order_of_the_new_name(app, make_app):
    declare(old_version := make_app())
    declare(app, name="post", aliases=["book"])
    await app.run_until_idle()
    await old_version.enqueue("post", {"account": "a", "n": 1})
    await old_version.enqueue_many("book", [{"account": x, "n": 2} for x in "ab"])

    await old_version.run_until_idle()
    assert old_version.seen == ["b2"]
    await app.run_until_idle()
    assert app.seen == ["a1", "a2"]


async def test_a_deleted_schedules_run_that_is_retried_joins_at_the_back(app, virtual):
    book = declare(app)
    async with virtual(app) as clock:
        arguments = {"account": "a", "n": 1, "does": "fail"}
        await app.schedules.put("hourly", "book", args=arguments, cron="30 * * * *")
        await clock.advance("1h")
        await app.schedules.delete("hourly")
        (failed,) = await app.runs.list(status="failed")
        await book.options(delay="1h").enqueue("a", 2)

        await app.runs.retry(failed.id)
        await clock.advance("2h")
    assert app.seen == ["a1", "a2", "a1"]


async def test_a_schedule_takes_its_turn_when_due_and_not_before(app, virtual):
    book = declare(app, clock := virtual(app))
    app.schedule("hourly", book, args={"account": "a", "n": 0}, cron="30 * * * *")
    async with clock:
        await clock.advance("29m30s")
        await book.enqueue("a", 1, "linger")
        await clock.advance("40s")
        await book.enqueue("a", 2)
        await clock.advance("61m")
    assert app.seen == ["a1", "a0", "a2", "a0"]


async def test_a_child_may_not_wait_behind_its_ancestor(app, virtual):
    @app.task(concurrency_key="account", ordered=True, retries=0)
    async def outer(ctx, account: str, other: str = "") -> None:
        if other:
            await ctx.call(inner, other)

    @app.task(retries=0)
    async def inner(ctx, account: str) -> None:
        await ctx.call(outer, account)

    async with virtual(app) as clock:
        fine, stuck = await outer.enqueue("a", "b"), await outer.enqueue("c", "c")
        await clock.advance("1s")
        assert await fine.status() == "succeeded"
        with pytest.raises(RunFailed, match=f'ordered value "c" is held by run {stuck.id}'):
            await stuck.result()


@pytest.mark.parametrize("options", COMBINED[:2], ids=str)
@pytest.mark.parametrize("gone", ["corrupt", "cancelled by release 1"])
async def test_a_first_run_that_goes_without_a_word_blocks_nothing(
    app, serving, redis, old_client, gone, options
):
    book = declare(app, **options)
    first = await book.options(delay="1h").enqueue("a", 1)
    second = await book.enqueue("a", 2)
    if gone == "corrupt":
        redis.hset(runtime_of(app).store.key("runs"), first.id, "{")
    else:
        await old_client(f"await (await app.runs.get('{first.id}')).cancel()")

    async with serving(app):
        await second.result(30)
    assert app.seen == ["a2"]


async def test_nothing_is_left_once_all_have_run(app, redis, serving):
    book = declare(app, fair=True, expires="1h")
    runs = await book.enqueue_many([{"account": str(n % 20), "n": n} for n in range(200)])
    key = runtime_of(app).store.key
    async with serving(app):
        for run in runs:
            await run.result(30)
        await eventually(lambda: not redis.exists(key("parked")))
    assert [*redis.scan_iter(key("order:*")), *redis.scan_iter(key("lane*:*"))] == []
    assert not redis.exists(key("expiry"), key("keyed_depth"))


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"concurrency_key": None}, 'ordered=True goes by .* concurrency_key="tenant"'),
        ({"concurrency_key": None, "ordered": False, "fair": True}, "fair=True goes by"),
        ({"max_concurrency": 2}, "Leave out max_concurrency"),
        ({"ordered": "yes"}, "must be True or False"),
    ],
)
def test_options_that_cannot_work_are_refused(app, options, problem):
    with pytest.raises(ValueError, match=problem):
        declare(app, **options)


async def test_a_run_that_its_budget_once_held_still_gets_its_turn(app, virtual):
    seen = []

    @app.task(concurrency_key="account", ordered=True, budget=Budget(tokens=10, per="10m"))
    async def book(ctx, account: str, n: int) -> None:
        seen.append(n)
        if n == 0:
            ctx.record_usage(input_tokens=100)

    edit = book.options(key="k", debounce="1s")
    async with virtual(app) as clock:
        await book.enqueue("a", 0)
        await edit.enqueue("a", 1)
        await book.enqueue("a", 2)
        await clock.advance("5s")
        await edit.enqueue("a", 3)  # It was first and held back, and now moves to the back.
        await clock.advance("1h")
    assert seen == [0, 2, 3]
