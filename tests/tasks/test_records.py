import pytest

from dispatcher import Fail

THE_WORKERS_OWN = {"workers", "pools", "pool", "session", "members", "leases"}


async def every_page(app, **filters):
    found, cursor = [], None
    while True:
        page = await app.runs.list(limit=7, cursor=cursor, **filters)
        found += [run.id for run in page]
        if (cursor := page.cursor) is None:
            return found


async def test_pages_list_each_run_once(any_app):
    @any_app.task(queue="main")
    async def plain(ctx, fails: bool = False):
        if fails:
            raise Fail

    @any_app.task(max_concurrency=1, concurrency_key="user")
    async def keyed(ctx, user: int): ...

    ended = await plain.enqueue_many([{"fails": n % 2} for n in range(20)])
    await any_app.run_until_idle()
    waiting = await plain.enqueue_many([{}] * 14)
    limited = await keyed.enqueue_many([{"user": n % 4} for n in range(18)])

    def ids(runs):
        return sorted(run.id for run in runs)

    assert sorted(await every_page(any_app)) == ids(ended + waiting + limited)
    assert sorted(await every_page(any_app, task="keyed")) == ids(limited)
    assert sorted(await every_page(any_app, queue="main", status="waiting")) == ids(waiting)
    assert sorted(await every_page(any_app, status="failed")) == ids(ended[1::2])


@pytest.mark.parametrize("cursor", ["x", "failed.x", "failed.e30=", "waiting.W10="])
async def test_a_made_up_cursor_is_refused(app, cursor):
    with pytest.raises(ValueError, match="cursor"):
        await app.runs.list(cursor=cursor)


async def test_records_are_trimmed_by_count_and_by_age(make_app, virtual):
    app = make_app(succeeded_limit=5)

    @app.task
    async def work(ctx, fails: bool = False):
        if fails:
            raise Fail

    async def kept():
        runs = (await app.status()).runs
        return runs["succeeded"], runs["failed"]

    async with virtual(app) as clock:
        await work.enqueue_many([{}] * 1500 + [{"fails": True}])
        await clock.advance("59s")
        assert await kept() == (1500, 1)
        await clock.advance("1s")
        assert await kept() == (5, 1)
        await clock.advance("1d")
        assert await kept() == (0, 1)
        await clock.advance("29d")
        assert await kept() == (0, 0)


async def test_nothing_of_a_run_outlives_its_retention(app, virtual, redis_server):
    @app.task(max_concurrency=1, rate_limit="2/1m", concurrency_key="user", retries=1)
    async def work(ctx, user: int):
        await ctx.store.aset("seen", user, ttl="1h")
        await clock.sleep(1)
        if user == 0:
            raise OSError

    async with virtual(app) as clock:
        runs = [await work.options(key=str(n)).enqueue(n % 3) for n in range(12)]
        await runs[-1].cancel()
        await clock.advance("31d")
        prefix = app._runtime.store.key("")
        with redis_server.client(decode_responses=True) as redis:
            left = {key.removeprefix(prefix).split(":")[0] for key in redis.keys(f"{prefix}*")}
    # Receipts expire by Redis's own clock, and the rest do not grow with the number of runs.
    assert left - {"receipt", "wake"} == THE_WORKERS_OWN | {
        "schedulers",
        "meta",
        "leader",
        "tasks",
        "contracts",
        "counters",
        "audit",
    }
