"""Two versions of a task side by side, and a task under a new name."""

import asyncio

import pytest
from pydantic import BaseModel

from dispatcher import Client, InvalidArguments, RunFailed
from dispatcher.declare.startup import new_worker
from tests.support.waiting import eventually

OTHER_VERSION = "needs a worker with another version of its task"


class Note(BaseModel):
    n: int


@pytest.fixture
def versions(make_app):
    def make(**options):
        one, two = make_app(), make_app()

        @one.task(**options)
        async def greet(ctx, name: str) -> str:
            return f"1 {name}"

        @two.task(name="greet", **options)
        async def greet_in(ctx, name: str, locale: str = "en") -> str:
            return f"2 {name} {locale}"

        return one, two

    return make


@pytest.fixture
async def client(redis_url, namespace):
    async with Client(redis_url, namespace=namespace) as client:
        yield client


@pytest.mark.parametrize(
    "options",
    [{}, {"delivery": "at-most-once"}, {"concurrency_key": "name", "max_concurrency": 1}],
    ids=["plain", "at most once", "keyed"],
)
async def test_a_run_waits_visibly_for_a_worker_that_it_fits(versions, options):
    one, two = versions(**options)
    newer = await two.enqueue("greet", {"name": "a", "locale": "de"})
    fitting = await two.enqueue("greet", {"name": "a"})

    await one.run_until_idle()

    info = await newer.info()
    assert (info.status, info.attempts, info.wait_reason) == ("waiting", 0, OTHER_VERSION)
    assert [(q.waiting, q.has_worker) for q in (await one.status()).queues] == [(1, False)]
    assert [run.id for run in await one.runs.list(status="waiting")] == [newer.id]
    await two.run_until_idle()
    assert [await newer.result(0), await fitting.result(0)] == ["2 a de", "1 a"]


async def test_all_succeed_while_both_versions_work(versions, serving, client):
    one, two = versions()
    async with serving(one, concurrency=2), serving(two, concurrency=2):

        async def both_have_joined():
            return len((await client.status()).workers) == 2

        await eventually(both_have_joined)
        arguments = {"name": "a", "locale": "de"}
        runs = [await each.enqueue("greet", arguments) for each in (two, client) * 20]

        assert [await run.result(60) for run in runs] == ["2 a de"] * 40


async def test_only_live_workers_decide_what_a_client_accepts(versions, client):
    one, two = versions()
    newer = {"name": "a", "locale": "de"}
    async with new_worker(two._runtime).opened():
        async with new_worker(one._runtime).opened():
            await client.enqueue("greet", newer)
        # A refusal makes the client forget what it knew.
        with pytest.raises(InvalidArguments, match="colour"):
            await client.enqueue("greet", {"name": "a", "colour": "red"})
        await client.enqueue("greet", newer)
    async with new_worker(one._runtime).opened():
        with pytest.raises(InvalidArguments):
            await client.enqueue("greet", {})
        with pytest.raises(InvalidArguments, match="locale"):
            await client.enqueue("greet", newer)


async def test_a_run_that_fits_no_version_can_be_cancelled_and_retried(versions):
    one, two = versions()
    run = await two.enqueue("greet", {"name": "a", "locale": "de"})
    await one.run_until_idle()

    assert await run.cancel()
    assert (await one.status()).queues == []
    await one.runs.retry(run.id)
    await two.run_until_idle()
    assert await run.result(0) == "2 a de"


async def test_a_schedules_run_waits_for_its_version_too(versions):
    one, two = versions()
    await two.schedules.put("s", "greet", {"name": "a", "locale": "de"}, at="2020-01-01T00:00Z")

    await one.run_until_idle()
    (run,) = await one.runs.list()
    await two.run_until_idle()

    assert run.wait_reason == OTHER_VERSION
    assert (await two.schedules.get("s")).last_status == "succeeded"


async def test_arguments_that_their_own_version_refuses_fail(app):
    class Changeable(BaseModel):
        def model_post_init(self, context):
            assert not refusing

    @app.task
    async def work(ctx, value: Changeable): ...

    refusing = False
    run = await work.enqueue(Changeable())
    refusing = True
    await app.run_until_idle()

    with pytest.raises(RunFailed, match="Bad arguments"):
        await run.result(0)


async def test_a_renamed_task_keeps_its_runs_keys_values_and_limits(make_app, client):
    before, after, running = make_app(), make_app(), []

    @before.task
    async def make_pdf(ctx, page: int = 0):
        await ctx.store.aset("pages", 10)

    @after.task(aliases=["make_pdf"], max_concurrency=1)
    async def render(ctx, page: int = 0):
        running.append(page)
        await ctx.store.aset("pages", await ctx.store.aget("pages") + 1)
        await asyncio.sleep(0)
        return ctx.task_name, len(running), running.pop()

    await make_pdf.enqueue()
    await before.run_until_idle()
    runs = [await make_pdf.options(key="k").enqueue(1), await render.enqueue(2)]
    runs += [await client.enqueue("make_pdf", {"page": 3})]
    assert (await render.options(key="k").enqueue(4)).id == runs[0].id
    await after.run_until_idle()

    assert [await run.result(0) for run in runs] == [["render", 1, page] for page in (1, 2, 3)]
    store = after._runtime.store
    assert await store.read(("HGETALL", store.key("values"))) == [b"make_pdf\tpages", b"13"]


async def test_a_renamed_agent_reads_on_from_where_it_was(make_app):
    before, after, seen = make_app(), make_app(), []
    before.agent("old").consumes(Note).handler(lambda ctx: seen.extend(ctx.artifacts))
    after.agent("new", aliases=["old"]).consumes(Note).handler(
        lambda ctx: seen.extend(ctx.artifacts)
    )

    await before.publish(Note(n=1))
    await before.run_until_idle()
    await before.publish(Note(n=2))
    await after.run_until_idle()

    assert seen == [Note(n=1), Note(n=2)]


@pytest.mark.parametrize(("fields", "version"), [({"currency": "JPY"}, 2), ({}, 1)])
async def test_no_worker_drops_a_field_that_a_model_has_gained(make_app, fields, version):
    class Order(BaseModel):
        cents: int

    class NewOrder(Order):
        currency: str = "USD"

    one, two = make_app(), make_app()

    @one.task
    async def charge(ctx, orders: list[Order]):
        return 1

    @two.task(name="charge")
    async def charge_in(ctx, orders: list[NewOrder]):
        return 2

    run = await charge_in.enqueue([NewOrder(cents=5, **fields)])
    await one.run_until_idle()
    await two.run_until_idle()

    assert await run.result(0) == version


async def test_both_names_share_keys_and_values_whoever_comes_first(make_app, client):
    def count(ctx):
        ctx.store.set("count", counted := ctx.store.get("count", 0) + 1)
        return counted

    before, after, counts = make_app(), make_app(), []
    old = before.task(name="old")(count)
    new = after.task(name="new", aliases=["old"])(count)
    for app, task in ((after, new), (before, old)) * 2:
        run = await task.enqueue()
        await app.run_until_idle()
        counts.append(await run.result(0))

    assert counts == [1, 2, 3, 4]
    for key, names in ("a", ("old", "new")), ("b", ("new", "old")):
        assert [(await client.enqueue(name, key=key)).duplicate for name in names] == [False, True]
