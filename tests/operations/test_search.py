"""Finding runs by key, time and text."""

from datetime import UTC, datetime, timedelta

import pytest

from dispatcher import Context, Fail
from dispatcher.testing import Harness
from tests.support.waiting import eventually


def ids(runs):
    return [run.id for run in runs]


async def every_page(app, **filters):
    found, cursor = [], None
    while True:
        page = await app.runs.list(cursor=cursor, **filters)
        found.append(page)
        if (cursor := page.cursor) is None:
            return found


def declare(app, **options):
    @app.task(retries=0, **options)
    async def work(ctx: Context, note: object = "", card: str = "", error: str = "") -> None:
        if error:
            raise Fail(error[::-1])  # backwards, so that it is not in the arguments too

    return work


async def test_a_key_finds_its_runs_in_every_status_and_task(any_app):
    work = declare(any_app)
    await work.options(key="order-47").enqueue()
    await work.options(key="order-4\tx").enqueue()
    failed = await work.options(key="order-4").enqueue(error="on")
    await any_app.run_until_idle()
    succeeded = await work.options(key="order-4", key_ttl=0).enqueue()
    await any_app.run_until_idle()
    waiting = await work.options(key="order-4", delay="1h").enqueue()
    unknown = await any_app.enqueue("nobody-knows", key="order-4")

    assert ids(await any_app.runs.list(key="order-4")) == ids([unknown, waiting, failed, succeeded])
    assert ids(await any_app.runs.list(key="order-4", status="failed")) == [failed.id]
    assert ids(await any_app.runs.list(key="order-4", task="nobody-knows")) == [unknown.id]
    assert await any_app.runs.list(key="order") == []


async def test_a_key_that_many_runs_have_had_is_paged(app):
    runs = [await app.enqueue(f"task-{n}", key="feed") for n in range(450)]
    await runs[0].cancel()

    pages = await every_page(app, key="feed", limit=200)

    assert [id for page in pages for id in ids(page)] == ids(runs[::-1])


async def test_a_key_or_a_time_looks_at_no_other_run(app, virtual):
    work = declare(app)
    async with virtual(app) as clock:
        await work.enqueue_many([{}] * 1500)
        await clock.advance("1h")
        moment, wanted = clock.now, await work.options(key="k").enqueue()
        await clock.advance("1h")
        await work.enqueue_many([{}] * 1500)

        for filters in {"key": "k"}, {"since": moment, "until": moment}:
            page = await app.runs.list(**filters)
            assert (ids(page), page.looked_at) == ([wanted.id], 1)


async def test_a_trimmed_run_leaves_the_index_of_keys(make_app, virtual, redis):
    app = make_app(succeeded_retention="1h")
    work = declare(app)
    async with virtual(app) as clock:
        await work.options(key="k").enqueue()
        await clock.advance("1s")
        assert redis.zcard(app._runtime.store.key("run_keys")) == 1
        await clock.advance("2h")
        await app._runtime.store.call("trim", trimming(3_600_000))
        assert redis.zcard(app._runtime.store.key("run_keys")) == 0


def trimming(age):
    kept = {"age": age, "count": 10**6}
    return {"succeeded": kept, "failed": kept, "retired": age, "resend_for": 0}


async def test_times_are_a_runs_end_its_start_or_when_it_is_due(app, virtual):
    work = declare(app)

    @app.task(timeout="2d")
    async def slow(ctx: Context) -> None:
        await clock.sleep("1d")

    @app.task
    async def asking(ctx: Context) -> None:
        await ctx.call(work.options(delay="9d"))

    async with virtual(app) as clock:
        early = await work.enqueue()
        await clock.advance("1h")
        failed, running = await work.enqueue(error="on"), await slow.enqueue()
        in_a_wait, later = await asking.enqueue(), await work.options(delay="2h").enqueue()
        await clock.advance("30m")

        async def between(since=None, until=None):
            return set(ids(await app.runs.list(since=since, until=until)))

        assert await between(until="2027-01-01 00:59") == {early.id}
        at_one = {failed.id, running.id, in_a_wait.id}
        assert await between("2027-01-01T02:00+01:00", "2027-01-01 01:00") == at_one
        assert await between("31m", timedelta(minutes=29)) == at_one
        assert await between(datetime(2027, 1, 1, 3, tzinfo=UTC), "2027-01-02") == {later.id}


async def test_a_time_typed_as_it_is_shown_finds_its_run(make_app, redis_url):
    app = make_app(timezone="Asia/Tokyo")
    work = declare(app)
    async with Harness(app, start="2027-01-01T00:00:07.654Z", url=redis_url) as clock:
        run = await work.enqueue()
        await clock.advance()
        shown = "2027-01-01 09:00:07"
        assert ids(await app.runs.list(since=shown, until=shown)) == [run.id]
        assert await app.runs.list(until="2027-01-01 09:00:07.6") == []


@pytest.mark.parametrize(
    ("note", "typed"),
    [
        ("Ada@Example.com", "ada@example.COM"),
        ("Hauptstraße Ω", "STRASSE ω"),
        ('say "hi" \\ there', 'say "hi" \\'),
        ("50% of [a-z].*", "% of [a-z].*"),
        ({"order": [4711]}, "4711"),
    ],
)
async def test_text_is_found_in_arguments_as_it_is_typed(any_app, note, typed):
    work = declare(any_app)
    wanted = await work.enqueue(note)
    await work.enqueue("50 of abc")

    assert ids(await any_app.runs.list(search=typed)) == [wanted.id]


async def test_text_is_found_in_the_errors_of_failed_and_retrying_runs(app):
    work = declare(app)

    @app.task(retries=1, backoff="1h")
    async def flaky(ctx: Context) -> None:
        raise OSError("the card was Declined")

    failed, retrying = await work.enqueue(error="denilced"), await flaky.enqueue()
    await work.enqueue(error="rehto")
    await app.run_until_idle()

    assert ids(await app.runs.list(search="declined")) == [retrying.id, failed.id]


async def test_redacted_arguments_are_never_matched(app, make_app):
    work = declare(app, redact=["card"])

    @app.task(retries=0, redact=["card"])
    async def leak(ctx: Context, card: str) -> None:
        raise ValueError(f"bad card {card}")

    await leak.enqueue("4111-secret")
    await app.run_until_idle()
    own = await work.enqueue("visible", card="4111-secret")
    foreign = await make_app().enqueue("work", {"note": "visible", "card": "4111-secret"})

    for reader in app, make_app():
        assert await reader.runs.list(search="4111-s") == []
        assert ids(await reader.runs.list(search="redacted", task="work")) == []
        assert set(ids(await reader.runs.list(search="visible"))) == {own.id, foreign.id}


async def test_a_scan_comes_in_slices_that_add_up(app):
    work = declare(app)
    notes = [{"note": "needle" if n % 500 == 7 else "hay"} for n in range(2000)]
    runs = await work.enqueue_many(notes)

    pages = await every_page(app, search="needle", within=0)

    assert [id for page in pages for id in ids(page)] == ids(runs[7::500])
    assert sum(page.looked_at for page in pages) == 2000
    assert max(page.looked_at for page in pages) <= 600
    one_by_one = await every_page(app, search="needle", limit=1)
    assert [id for page in one_by_one for id in ids(page)] == ids(runs[7::500])
    dense = await every_page(app, search="hay", limit=333)
    assert len({id for page in dense for id in ids(page)}) == sum(map(len, dense)) == 1996


async def test_a_slice_has_a_budget_of_bytes(app):
    await declare(app).enqueue_many([{"note": "x" * 900_000}] * 7)

    pages = await every_page(app, search="needle", status="waiting", within=0)

    assert [page.looked_at for page in pages] == [3, 3, 1]


async def test_a_page_goes_on_after_a_run_that_has_gone(app):
    runs = await declare(app).enqueue_many([{}] * 9)
    first = await app.runs.list(status="waiting", limit=4)
    await runs[3].cancel()

    assert ids(await app.runs.list(status="waiting", cursor=first.cursor)) == ids(runs[4:])


async def test_running_runs_are_paged_with_their_progress(app, serving):
    @app.task
    async def count(ctx: Context, n: int) -> None:
        ctx.progress(n, 100)
        await eventually(lambda: is_over)

    async def all_report():
        pages = await every_page(app, status="running", limit=7)
        return [run for page in pages for run in page if run.progress and run.worker]

    is_over = False
    await count.enqueue_many([{"n": n} for n in range(20)])
    async with serving(app, concurrency=20):

        async def twenty():
            return len(found := await all_report()) == 20 and found

        found = await eventually(twenty)
        is_over = True
    assert sorted((run.args["n"], run.progress.done) for run in found) == [
        (n, n) for n in range(20)
    ]


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"since": "yesterdayish"}, "^since: .*Or give a time"),
        ({"until": "2027-02-30"}, "^until: .*not in the calendar"),
        ({"since": "1m", "until": "1h"}, "^since: must not be after until"),
        ({"key": 7}, "^key: must be text"),
        ({"search": "\ud800"}, "^search: must be text"),
        ({"status": "retried"}, 'Did you mean "retrying"'),
        ({"within": "soon"}, "^within: "),
        ({"cursor": "failed.e30="}, "^cursor: "),
    ],
)
async def test_a_bad_filter_is_named(app, filters, message):
    with pytest.raises(ValueError, match=message):
        await app.runs.list(**filters)


async def test_the_command_searches(command, app):
    work = declare(app)
    keyed, noted = await work.options(key="k").enqueue(), await work.enqueue("--Needle")

    async def listed(*words):
        return [run["id"] for run in (await command("runs", *words, "--json")).json]

    assert await listed("list", "--key", "k") == [keyed.id]
    assert await listed("--search=--needle", "--since", "1h") == [noted.id]
    assert await listed("list", "--search", "needle") == [noted.id]
    assert await listed("list", "--until", "1h") == []
    refused = await command("runs", "--key", "k", "cancel", "--all", "--yes")
    assert (refused.code, await keyed.status()) == (1, "waiting")
