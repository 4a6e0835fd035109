"""What a run sees."""

import asyncio
import threading

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dispatcher import FilterConfig, FilteredContextProvider, RecentContextProvider
from dispatcher.board.rules import views
from dispatcher.board.rules.artifacts import START, Position
from dispatcher.board.rules.errors import TooManyArtifacts
from dispatcher.board.store import pages
from dispatcher.model.ids import new_id
from tests.board.models import Note, Reading, Seen, all_seen, readings, seen


def timer(app, name="timer", **options):
    return app.agent(name, **options).schedule(every="1m").publishes(Seen)


async def result_of(app, function):
    run = await app.task(name=new_id(), retries=0)(function).enqueue()
    await app.run_until_idle()
    return await run.result()


async def test_consumes_narrows_a_timer_agent_and_never_starts_it(app, harness):
    looks = []

    @timer(app).consumes(Reading, where=lambda reading: reading.n > 1).handler
    async def look(ctx):
        looks.append(
            (ctx.trigger_type, ctx.artifacts, ctx.get_artifacts(), ctx.get_artifacts(Note))
        )

    async with harness(app) as clock:
        await clock.advance()
        await app.publish_many([*readings(1, 2), Note()])
        await clock.advance("1m")
    assert looks == [("timer", [], [], []), ("timer", [], readings(2), [])]


async def test_an_attempt_sees_the_board_as_of_its_start_by_every_means(any_app):
    async def look(ctx):
        await any_app.publish(Reading(n=2))
        ctx.publish(Reading(n=3))
        ways = [
            ctx.get_artifacts(Reading),
            await ctx.aget_artifacts(),
            list(ctx.iter_artifacts(Reading)),
            [each async for each in ctx.iter_artifacts()],
        ]
        return [seen(way).ns for way in ways]

    await any_app.publish(Reading(n=1))
    assert await result_of(any_app, look) == [[1]] * 4


@settings(
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(kinds=st.lists(st.booleans(), max_size=25), limit=st.integers(1, 12), page=st.integers(1, 5))
def test_pages_of_several_types_merge_in_the_order_of_publishing(make_app, kinds, limit, page):
    published = [Reading(n=n) if kind else Note(text=str(n)) for n, kind in enumerate(kinds)]

    async def check():
        async with make_app(namespace=new_id()) as app:
            ids = [each.id for each in await app.publish_many(published, correlation_id="c")]
            for correlation_id in (None, "c"):
                options = {"correlation_id": correlation_id}
                assert [each async for each in app.iter_artifacts(**options)] == published
                assert await app.get_artifacts(limit=limit, **options) == published[-limit:]
                listed = found = await app.board.list(limit=limit, **options)
                while found.cursor:
                    found = await app.board.list(limit=limit, cursor=found.cursor, **options)
                    listed = listed + found
                assert [artifact.id for artifact in listed] == ids[::-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pages, "PAGE", page)
        asyncio.run(check())


async def test_large_payloads_shorten_a_page_and_lose_nothing(app):
    notes = [Note(text=f"{n}" + "x" * 100_000) for n in range(120)]
    await app.publish_many(notes, correlation_id="c")
    assert await app.get_artifacts(Note) == await app.get_artifacts(correlation_id="c") == notes


@pytest.mark.parametrize("reverse", [False, True])
async def test_pages_follow_the_size_of_payloads_as_it_changes(app, reverse):
    sizes = [1] * 500 + [50_000] * 400 + [1] * 500
    published = await app.publish_many(Note(text="x" * size) for size in sizes)
    span = views.Span("Note", START, Position.parse(published[-1].id))

    read = [page async for page in pages.scan(app._runtime.store, [span], reverse=reverse)]

    ids = [each.id for each in (published[::-1] if reverse else published)]
    assert [entry.id for page in read for entry in page] == ids
    # The second is sized by small payloads, and the third by the large ones that it met instead.
    assert [len(page) for page in read[:3]] == [500, 250, 21]
    assert max(len(page) for page in read[3:]) == 250


async def test_a_long_read_outlives_a_lost_connection(make_app, proxy):
    app = make_app(proxy.url)
    await app.publish_many(readings(*range(1200)))
    lost = proxy.lose_reply("\r\nXRANGE\r\n")
    assert await app.get_artifacts(Reading) == readings(*range(1200))
    assert lost.is_set()


async def test_past_100_000_a_read_raises_and_last_run_takes_further_runs(app):
    @timer(app).consumes(Reading, since="last_run").handler
    def ends(ctx):
        found = ctx.get_artifacts(Reading)
        return Seen(ns=[found[0].n, len(found)])

    await app.publish_many(readings(*range(100_002)))
    with pytest.raises(TooManyArtifacts, match=r"within.*since.*limit.*iter_artifacts"):
        await app.get_artifacts(Reading)
    await app.run_until_idle()
    assert await all_seen(app) == [[0, 100_000], [100_000, 2]]


async def test_a_declared_type_that_is_too_large_can_still_be_read_narrowly(app, monkeypatch):
    monkeypatch.setattr(views, "MAX_CONTEXT", 3)

    @timer(app, retries=0).consumes(Reading, Note).handler
    def look(ctx):
        with pytest.raises(TooManyArtifacts):
            ctx.get_artifacts(Reading)
        return [
            seen(ctx.get_artifacts(Reading, limit=2)),
            seen(ctx.get_artifacts(Reading, where=lambda reading: reading.n < 2)),
            Seen(ns=[getattr(each, "n", -1) for each in ctx.iter_artifacts()]),
        ]

    await app.publish_many([*readings(0, 1), Note(), *readings(2, 3), Note()])
    await app.run_until_idle()
    assert await all_seen(app) == [[2, 3], [0, 1], [0, 1, -1, 2, 3, -1]]


async def test_last_run_hands_over_again_what_a_failed_run_was_handed(app, harness):
    @timer(app, retries=0).consumes(Reading, since="last_run").handler
    async def look(ctx):
        assert (ctx.timer_iteration, ctx.attempt) != (1, 1)
        return seen(ctx.get_artifacts(Reading))

    async with harness(app) as clock:
        for n, wait in enumerate([0, "1m", "30s"]):
            await app.publish(Reading(n=n))
            await clock.advance(wait)
        (failed,) = await app.runs.list(status="failed")
        await app.runs.retry(failed.id)
        await app.enqueue("timer")
        await app.enqueue("timer")
        await app.publish(Reading(n=3))
        await clock.advance()
        assert sorted(await all_seen(app)) == [[], [], [0], [1, 2, 3]]


async def test_a_slow_filter_holds_up_no_other_run(app):
    filtering, other_ran = threading.Event(), threading.Event()

    def slow(reading):
        filtering.set()
        return other_ran.wait(30)

    @app.task
    async def other(ctx):
        await asyncio.to_thread(filtering.wait, 30)
        other_ran.set()

    @timer(app).consumes(Reading, where=slow).handler
    async def look(ctx):
        return seen(ctx.get_artifacts(Reading))

    await app.publish(Reading(n=1))
    await other.enqueue()
    await app.run_until_idle()
    assert await all_seen(app) == [[1]]


async def test_misfits_and_raising_filters_are_reported_once_while_the_rest_flow(app, harness):
    agent = timer(app).consumes(Reading, where=lambda reading: 1 / reading.n)
    agent.handler(lambda ctx: seen(ctx.get_artifacts(Reading)))

    class Older(Note):
        __artifact_name__ = "Reading"

    async with harness(app) as clock:
        _, misfit, zero, _ = await app.publish_many([Reading(n=1), Older(), *readings(0, 2)])
        await clock.advance("1m")
        assert await all_seen(app) == [[1, 2]] * 2
        events = {e["event"]: e for e in await app.audit() if e.get("agent") == "timer"}
        assert events["artifact_unreadable"]["artifact_ids"] == [misfit.id]
        assert events["predicate_failed"]["artifact_ids"] == [zero.id]
        assert "ZeroDivisionError" in events["predicate_failed"]["reason"]
        assert (await app.status()).counters["predicate_failed"] == 1


async def test_providers_intersect_with_each_other_and_with_consumes(make_app):
    app = make_app(context_provider=FilteredContextProvider(FilterConfig(tags={"ours"})))
    (
        timer(app)
        .consumes(Reading, where=lambda reading: reading.n % 2)
        .with_context(lambda artifact, request: 1 / (artifact.payload.n - 9))
        .with_context(RecentContextProvider(2))
        .handler(lambda ctx: [seen(ctx.get_artifacts()), seen(ctx.iter_artifacts(Reading))])
    )
    await app.publish_many(readings(*range(10)), tags="ours")
    await app.publish(Reading(n=11))
    await app.run_until_idle()
    assert await all_seen(app) == [[5, 7]] * 2
    (failure,) = await app.audit(event="predicate_failed")
    assert "a context provider raised" in failure["reason"]


@pytest.mark.parametrize(
    ("config", "visible"),
    [
        ({"produced_by": {"writer"}}, [2, 3]),
        ({"produced_by": {"external"}}, [1]),
        ({"produced_by": {"external", "writer"}, "tags": {"ours"}}, [1, 3]),
        ({"produced_by": {"writer"}, "type_names": {"Note"}}, []),
    ],
)
async def test_a_filter_shows_only_its_producers(app, config, visible):
    @app.task
    async def writer(ctx):
        ctx.publish(Reading(n=2))
        ctx.publish(Reading(n=3), tags="ours")

    agent = app.agent("reader").with_context(FilteredContextProvider(FilterConfig(**config)))
    agent.publishes(Seen).handler(lambda ctx: seen(ctx.get_artifacts(Reading)))
    await app.publish(Reading(n=1), tags="ours")
    for name in "writer", "reader":
        await app.enqueue(name)
        await app.run_until_idle()
    assert await all_seen(app) == [visible]


async def test_a_misspelt_option_is_named_with_the_right_one(app):
    hint = ' Did you mean "tags"?'
    with pytest.raises(ValueError, match="'tag' is not an option") as publishing:
        await app.publish(Note(), tag="x")
    with pytest.raises(ValueError, match="'tag' is not an option") as reading:
        await app.get_artifacts(Note, tag="x")
    with pytest.raises(ValueError, match="'tag' is not an option") as consuming:
        app.agent("agent").consumes(Note, tag="x")
    assert str(publishing.value).endswith(f"of publish.{hint}")
    assert str(reading.value).endswith(f"of this read.{hint}")
    assert str(consuming.value).endswith(f"of .consumes().{hint}")


async def test_providers_that_exclude_each_other_show_nothing(app):
    agent = timer(app)
    for name in "ab":
        agent.with_context(FilteredContextProvider(FilterConfig(correlation_id=name)))
        await app.publish(Reading(n=1), correlation_id=name)
    agent.handler(lambda ctx: seen(ctx.get_artifacts()))
    await app.run_until_idle()
    assert await all_seen(app) == [[]]
