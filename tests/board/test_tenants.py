"""One agent under many schedules, and timer agents that artifacts wake."""

import pytest
from pydantic import BaseModel

from dispatcher import Cadence, ContextProvider, ContextScope, RecentContextProvider
from dispatcher.declare.registry import compile_all
from dispatcher.runtime import runtime_of

ASLEEP = Cadence.economical(max_sleep="1d")


class Order(BaseModel):
    n: int


class Report(BaseModel):
    pass


class OwnOnly(ContextProvider):
    def scope(self, request):
        return ContextScope(correlation_id=request.schedule_id)


def clerk(app, provider=None, **consuming):
    seen = {}
    agent = app.agent("clerk").schedule(cadence=ASLEEP).publishes(Report)
    agent.consumes(Order, since="last_run", **consuming)

    @(agent.with_context(provider) if provider else agent).handler
    def read(ctx):
        seen.setdefault(ctx.schedule_id, []).append([x.n for x in ctx.get_artifacts(Order)])

    return seen


async def test_each_schedule_has_a_position_which_goes_with_it(app, virtual, redis):
    seen = clerk(app)
    async with virtual(app) as clock:
        await app.publish(Order(n=1))
        await clock.advance(1)
        for id in "ab":
            await app.schedules.put(id, "clerk", interval="1h")
        await clock.advance(1)
        await app.publish(Order(n=2))
        await clock.advance("2h")
        assert seen == {"clerk": [[1]], "a": [[1], [2], []], "b": [[1], [2], []]}
        await app.schedules.delete("a")
        assert not redis.exists(runtime_of(app).store.key("schedule_positions", "a"))
        await app.schedules.put("a", "clerk", interval="1h")
        await clock.advance(1)
    assert seen["a"][-1] == [1, 2]


async def test_a_schedule_starts_where_release_1_had_got_to(app, virtual, redis):
    seen = clerk(app)
    async with virtual(app) as clock:
        read = await app.publish(Order(n=1))
        redis.hset(runtime_of(app).store.key("board_positions", "Order"), "clerk", read.id)
        await app.publish(Order(n=2))
        await clock.advance(1)
        await app.schedules.put("a", "clerk", interval="1h")
        await clock.advance(1)
    assert seen == {"clerk": [[2]], "a": [[2]]}


async def test_a_tenant_that_retention_has_overtaken_says_so(app, virtual, caplog):
    clerk(app)
    app.retain(Order, age="1h")
    async with virtual(app) as clock:
        await app.publish(Order(n=1))
        await app.schedules.put("a", "clerk", interval="3h")
        await clock.advance(1)
        await app.publish(Order(n=2))
        await clock.advance("2h")
        await clock.advance("5h")
    assert sum("unread_trimmed" in x and '"schedule":"a"' in x for x in caplog.messages) == 1


async def test_an_artifact_wakes_the_agent_and_the_tenant_that_it_names(app, virtual):
    seen = clerk(app, OwnOnly(), wake=True, where=lambda order: order.n > 0)
    app.task(name="other")(lambda ctx: seen.update(other=ctx.wakes))
    async with virtual(app) as clock:
        for id in "ab":
            await app.schedules.put(id, "clerk", cadence=ASLEEP)
        await app.schedules.put("c", "other", cadence=ASLEEP)
        await clock.advance(1)
        await app.publish(Order(n=0), correlation_id="b")
        await clock.advance(1)
        assert seen == {"clerk": [[]], "a": [[]], "b": [[]], "other": []}
        first = await app.publish(Order(n=1), correlation_id="a")
        await app.publish(Order(n=2), correlation_id="c")
        await clock.advance(1)
        (woken,) = await app.audit("a", event="woken")
    assert seen == {"clerk": [[], []], "a": [[], [1]], "b": [[]], "other": []}
    assert woken["reason"] == f"external published the Order {first.id}"


async def test_a_wake_is_not_lost_while_nothing_runs_and_its_own_output_is_none(app, virtual):
    seen = []
    agent = app.agent("echo").schedule(interval="1d").publishes(Order)

    @agent.consumes(Order, Report, within="1h", wake=True).handler
    def echo(ctx):
        seen.append(len(ctx.wakes))
        return Order(n=0)

    async with virtual(app) as clock:
        await clock.advance(1)
        await app.publish_many([Order(n=1), Order(n=2)])
        await clock.outage("1h")
        await clock.advance("1h")
    assert seen == [0, 1]


def test_only_a_timer_agent_is_woken(app):
    app.agent("a").consumes(Order, wake=True).handler(lambda ctx: None)
    with pytest.raises(ValueError, match=r"wake=True ends a timer agent's sleep. Add a .schedule"):
        compile_all(runtime_of(app))


async def test_a_keep_warm_wake_consumes_nothing(app, virtual):
    seen = []
    agent = app.agent("clerk").schedule(cadence=Cadence.economical(max_sleep="10m"))

    @agent.consumes(Order, since="last_run").publishes(Report).handler
    def read(ctx):
        ctx.record_usage(cache_read_tokens=100)
        seen.append((ctx.keep_warm, [x.n for x in ctx.get_artifacts(Order)]))

    async with virtual(app) as clock:
        await clock.advance(1)
        await app.publish(Order(n=1))
        await clock.advance("10m")
    assert seen == [(False, []), (True, []), (True, []), (False, [1])]


@pytest.mark.parametrize("how", ["task", "read ahead", "newest"])
async def test_reads_on_ctx_take_the_apps_filters(app, how):
    seen = []

    async def read(ctx):
        for options in {"correlation_id": "a"}, {"tags": "red"}, {"from_agents": "nobody"}:
            streamed = [x async for x in ctx.iter_artifacts(Order, **options)]
            assert streamed == ctx.get_artifacts(Order, **options)
            assert streamed[-1:] == await ctx.aget_artifacts(Order, limit=1, **options)
            seen.append([x.n for x in streamed])
        with pytest.raises(ValueError, match="Did you mean"):
            ctx.get_artifacts(Order, tag="red")

    agent = app.agent("reader").publishes(Report)
    if how == "read ahead":
        agent.schedule(interval="1d", after="1d").consumes(Order)
    (agent.with_context(RecentContextProvider(2)) if how == "newest" else agent).handler(read)
    for n, (id, tag) in enumerate([("a", "red"), ("b", "red"), ("a", "blue")]):
        await app.publish(Order(n=n), correlation_id=id, tags=tag)
    run = await app.enqueue("reader")
    await app.run_until_idle()
    await run.result(0)
    assert seen == ([[2], [1], []] if how == "newest" else [[0, 2], [0, 1], []])


async def test_a_schedules_store_is_its_own_and_goes_with_it(app, virtual, redis):
    seen = []

    @app.task
    async def child(ctx):
        await ctx.schedule_store.aset("brief", 1, ttl="10m")

    @app.task
    def count(ctx):
        store = ctx.schedule_store
        seen.append((ctx.schedule_id, n := store.get("n", 0), store.get("brief")))
        assert store.compare_and_set("n", n or None, n + 1)
        if n == 0:
            ctx.enqueue(child)

    async with virtual(app) as clock:
        await app.schedules.put("a", count, every="6m")
        await clock.advance("12m")
        await app.schedules.put("b", count, every="1d")
        await clock.advance(1)
        assert seen == [("a", 0, None), ("a", 1, 1), ("a", 2, None), ("b", 0, None)]
        await clock.advance("11m")
        key = runtime_of(app).store.key
        assert redis.hkeys(key("schedule_values", "b")) == [b"n"]
        for id in "ab":
            await app.schedules.delete(id)
        assert redis.keys(key("schedule_values") + "*") == []


@pytest.mark.parametrize("is_made_again", [False, True])
async def test_a_run_that_outlives_its_schedule_leaves_no_value(app, virtual, redis, is_made_again):
    @app.task
    async def slow(ctx):
        await clock.sleep(100)
        await ctx.schedule_store.aset("secret", 1)

    async with virtual(app) as clock:
        await app.schedules.put("a", slow, every="1d")
        await clock.advance(1)
        await app.schedules.delete("a")
        if is_made_again:
            await app.schedules.put("a", slow, every="1d", after="1h")
        await clock.advance(200)
        assert (await app.status()).runs["succeeded"] == 1
    assert redis.keys(runtime_of(app).store.key("schedule_values") + "*") == []


async def test_a_run_with_no_schedule_is_told(app):
    app.task(name="lone", retries=0)(lambda ctx: ctx.schedule_store)
    run = await app.enqueue("lone")
    await app.run_until_idle()
    assert "belongs to no schedule" in (await run.info()).error
