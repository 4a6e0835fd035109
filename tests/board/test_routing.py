"""How artifacts become runs, across workers, restarts and deploys."""

import asyncio
import threading

import pytest

from dispatcher import BatchSpec, JoinSpec
from dispatcher.board import router
from dispatcher.declare import registry
from dispatcher.declare.registry import compile_all
from dispatcher.declare.startup import new_worker
from tests.board.models import Note, Reading, Seen, all_seen, readings, seen
from tests.support.waiting import eventually


def echo(app, name="echo", **options):
    agent = app.agent(name).consumes(Reading, **options).publishes(Seen)
    agent.handler(lambda ctx: seen(ctx.artifacts))
    return agent


async def sees(app, expected):
    async def has_all():
        assert sorted(await all_seen(app)) == expected
        return True

    await eventually(has_all)


async def test_an_artifact_that_matches_twice_starts_one_run(app):
    echo(app, where=lambda reading: reading.n < 2).consumes(Reading, where=lambda r: r.n > 0)
    await app.publish_many(readings(0, 1, 2))
    await app.run_until_idle()
    assert sorted(await all_seen(app)) == [[0], [1], [2]]


async def test_a_router_that_was_overtaken_stores_nothing(make_app):
    stalled, go_on = threading.Event(), threading.Event()
    slow, quick = make_app(leader_lease="100ms"), make_app(leader_lease="100ms")
    echo(slow, where=lambda reading: stalled.set() or go_on.wait(60))
    echo(quick)
    await quick.publish(Reading(n=1))
    compile_all(slow._runtime)
    (slow_router,) = (
        duty
        for duty in new_worker(slow._runtime, alone=False).duties
        if isinstance(duty, router.Router)
    )
    step = asyncio.create_task(slow_router.step())
    await eventually(stalled.is_set)
    await quick.run_until_idle()
    assert await all_seen(quick) == [[1]]
    go_on.set()
    await step
    await quick.run_until_idle()
    assert await all_seen(quick) == [[1]]


async def test_a_step_whose_reply_is_lost_is_stored_once(make_app, proxy, serving):
    app = make_app(proxy.url)
    echo(app, batch=BatchSpec(size=2))
    await app.publish_many(readings(1, 2, 3))
    lost = proxy.lose_reply("next_version")
    async with serving(app):
        await eventually(lost.is_set)
        await app.publish(Reading(n=4))
        await sees(app, [[1, 2], [3, 4]])


async def test_a_publish_and_a_timeout_each_wake_an_idle_router(make_app, serving):
    app = make_app(leader_lease="1h")  # Its own polls are then 24 minutes apart.
    echo(app, batch=BatchSpec(size=5, timeout="50ms"))
    async with serving(app):
        for count in range(1, 4):
            await app.publish(Reading(n=count))
            await sees(app, [[n] for n in range(1, count + 1)])


async def test_a_slow_filter_holds_up_no_other_agent(app, serving):
    go_on = threading.Event()
    echo(app, "slow", where=lambda reading: go_on.wait(60))
    echo(app, "quick")
    async with serving(app):
        for n in (1, 2):
            await app.publish(Reading(n=n))
            await sees(app, [[1], [2]][:n])
        go_on.set()
        await sees(app, [[1], [1], [2], [2]])


async def test_half_filled_batches_and_joins_survive_restarts_and_trimming(make_app):
    def start():
        app = make_app()
        pairs = JoinSpec(by="correlation_id")
        agent = app.agent("agent").consumes(Reading, Note, join=pairs, batch=BatchSpec(size=2))
        agent.publishes(Seen).handler(lambda ctx: seen(ctx.artifacts[::2]))
        app.retain(Reading, age="1ms")
        return app

    for artifact, id in [(Reading(n=1), "a"), (Reading(n=2), "b"), (Note(), "b"), (Note(), "a")]:
        app = start()
        await app.publish(artifact, correlation_id=id)
        compile_all(app._runtime)
        for duty in new_worker(app._runtime, alone=False).duties:
            while await duty.step():
                pass
            await duty.aclose()
        await app.run_until_idle()
    assert (await all_seen(app), await app.get_artifacts(Reading)) == ([[2, 1]], [])


async def test_since_now_skips_the_past_only_once(make_app):
    for n in (1, 2):
        app = make_app()
        echo(app, since="now")
        await app.publish(Reading(n=n))
        await app.run_until_idle()
    assert await all_seen(app) == [[2]]


async def test_a_removed_agent_goes_on_where_it_was_after_a_rollback(make_app):
    before, without, after = make_app(), make_app(), make_app()
    echo(before)
    echo(after)
    await before.publish(Reading(n=1))
    await before.run_until_idle()
    await registry.declare(without._runtime, None)
    await without.publish(Reading(n=2))
    assert [each.consumers for each in (await without.board.overview()).types] == [[], []]
    compile_all(after._runtime)
    await registry.declare(after._runtime, None)
    assert [agent.unread for agent in (await after.board.overview()).agents] == [1]
    await after.run_until_idle()
    assert await all_seen(after) == [[1], [2]]


async def test_own_output_starts_nothing_but_is_there_to_read(app):
    agent = app.agent("agent").consumes(Reading).publishes(Reading)
    agent.handler(lambda ctx: Reading(n=len(ctx.get_artifacts())))
    for _ in range(2):
        await app.publish(Reading(n=0))
        await app.run_until_idle()
    assert await app.get_artifacts() == readings(0, 1, 0, 3)


async def test_a_cycle_is_stopped_after_100_runs(app, harness):
    for name in ("ping", "pong"):
        agent = app.agent(name).consumes(Reading, tags=name)
        agent.publishes(Reading, tags={"ping", "pong"})
        agent.handler(lambda ctx: Reading(n=ctx.artifacts[0].n + 1))
    async with harness(app) as clock:
        await app.publish(Reading(n=0), tags="ping")
        await clock.advance()
        assert await app.get_artifacts() == readings(*range(101))
        (stopped,) = await app.audit(event="cascade_stopped")
        assert stopped["artifact_ids"] == [(await app.board.list())[0].id]


async def test_misfits_and_raising_filters_are_logged_by_id_while_the_rest_flow(app, caplog):
    class Older(Note):
        __artifact_name__ = "Reading"

    echo(app, where=lambda reading: 1 / reading.n)
    bad = await app.publish_many([Older(), *readings(*[0] * 150)])
    await app.publish(Reading(n=1))
    await app.run_until_idle()
    assert await all_seen(app) == [[1]]
    assert all(f'"{each.id}"' in caplog.text for each in bad)
    counters = (await app.status()).counters
    assert (counters["artifact_unreadable"], counters["predicate_failed"]) == (1, 150)


async def test_a_run_whose_artifact_no_longer_fits_fails_with_its_id(make_app):
    class Newer(Reading):
        __artifact_name__ = "Reading"
        unit: str

    old, new = make_app(), make_app()
    echo(old)
    new.agent("echo").consumes(Newer).handler(lambda ctx: None)
    published = await old.publish(Reading(n=1))
    await old.run_until_idle(queues=["elsewhere"])
    await new.run_until_idle()
    (failed,) = await new.runs.list(status="failed")
    assert published.id in failed.error
    await old.runs.retry(failed.id)
    await old.run_until_idle()
    assert await all_seen(old) == [[1]]


@pytest.mark.parametrize("damage", [b"", b"[]", b'{"artifacts":[5]}', b'{"artifacts":[{"id":"1'])
async def test_a_routed_run_with_damaged_arguments_fails_alone_and_at_once(app, redis, damage):
    echo(app)
    await app.publish_many(readings(0, 1, 2))
    await app.run_until_idle(queues=["elsewhere"])
    _, broken, _ = sorted(run.id for run in await app.runs.list(status="waiting"))
    redis.hset(app._runtime.store.key("args"), broken, damage)
    await app.run_until_idle()
    assert sorted(await all_seen(app)) == [[0], [2]]
    (failed,) = await app.runs.list(status="failed")
    assert (failed.id, failed.attempts) == (broken, 1)
    assert "Bad arguments" in failed.error


async def test_a_routed_run_whose_agent_became_a_task_names_the_argument(make_app):
    old, new = make_app(), make_app()
    echo(old)
    new.task(name="echo")(lambda ctx: None)
    await old.publish(Reading(n=1))
    await old.run_until_idle(queues=["elsewhere"])
    await new.run_until_idle()
    (failed,) = await new.runs.list(status="failed")
    assert "Bad arguments" in failed.error
    assert "artifacts" in failed.error


async def test_a_backlog_stays_on_the_board_while_many_runs_wait(app, monkeypatch):
    monkeypatch.setattr(router, "MAX_QUEUED", 500)
    app.agent("agent").consumes(Reading).handler(lambda ctx: None)
    await app.publish_many(readings(*range(1200)))
    await app.run_until_idle(queues=["elsewhere"])
    (consumer,) = (await app.board.overview()).types[0].consumers
    assert ((await app.status()).runs["waiting"], consumer.unread) == (500, 700)
    await app.run_until_idle()
    assert (await app.status()).runs["succeeded"] == 1200


async def test_agents_work_again_when_redis_comes_back_empty(make_app, own_redis, serving):
    app = make_app(own_redis.url, leader_lease="500ms")
    echo(app, batch=BatchSpec(size=2))
    async with serving(app):
        await app.publish_many(readings(1, 2, 3))
        await sees(app, [[1, 2]])
        own_redis.restart()
        await app.publish_many(readings(4, 5))
        await sees(app, [[4, 5]])

        async def declared():
            return (await app.board.overview()).agents

        await eventually(declared)
