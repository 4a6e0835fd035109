from datetime import timedelta

import pytest

from dispatcher import Cadence, Fail
from dispatcher.declare.registry import compile_all
from dispatcher.health.watches import examine_watches
from dispatcher.runtime import runtime_of
from tests.cadence.virtual import START, starts

QUIET = Cadence.economical(max_sleep="24h")


class Watched:
    """A loop, and the world that its watch looks at."""

    def __init__(self, app, world, then=None, **options):
        self.world, self.seen, self.reasons, self.looks = world, [], [], 0

        @app.task(retries=0)
        async def look(ctx):
            self.looks += 1
            if isinstance(self.world, Exception):
                raise self.world
            return self.world

        @app.task(retries=0)
        async def think(ctx):
            self.seen.append(ctx.watched)
            self.reasons.append([wake.reason for wake in ctx.wakes])
            if then:
                await then(ctx)

        app.schedule("s", think, watch=look, **options or {"cadence": QUIET})


async def test_it_runs_at_the_first_look_and_on_each_change_and_says_what_changed(app, harness):
    loop = Watched(app, {"#1": "building", "#2": "draft"})
    async with harness(app) as clock:
        await clock.advance(100)
        loop.world = {"#2": "draft", "#1": "building"}
        await clock.advance(100)
        loop.world = {"#1": "green", "#3": "building"}
        await clock.advance(100)
        assert await starts(app, "s") == [0, 210]
    assert loop.looks == 11
    assert loop.seen[1] == loop.world
    assert loop.reasons == [
        ["look has looked for the first time"],
        ['look changed: #1: "building" -> "green"; #3 is new: "building"; #2 is gone'],
    ]


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (1, True, "1 -> true"),
        ([], {}, "[] -> {}"),
        (None, 0, "null -> 0"),
        (2**70, 2**70 + 1, f"{2**70} -> {2**70 + 1}"),
        ([1, 2], [2, 1], "the order or number of the items"),
        ({"a": ["é"]}, {"a": ["é", "\n"]}, r'a: "\n" is new'),
    ],
)
async def test_results_are_compared_as_json(app, harness, before, after, said):
    loop = Watched(app, before)
    async with harness(app) as clock:
        await clock.advance(40)
        loop.world = after
        await clock.advance(100)
    assert loop.seen == [before, after]
    assert loop.reasons[1] == [f"look changed: {said}"]


async def test_quiet_looks_leave_nothing(app, harness):
    loop = Watched(app, "calm")

    async def records():
        return await app.audit(), await app.ledger(), (await app.status()).runs

    async with harness(app) as clock:
        await clock.advance(60)
        before = await records()
        await clock.advance("1h")
        assert await records() == before
    assert loop.looks == 123


async def test_a_change_during_a_run_a_pause_or_an_outage_is_not_lost(app, harness):
    loop = Watched(app, 0, lambda ctx: clock.sleep(100))
    async with harness(app) as clock:
        await clock.advance(10)
        loop.world = 1
        await clock.advance(200)
        await app.schedules.pause("s")
        loop.world, looks = 2, loop.looks
        await clock.advance("1h")
        assert loop.looks == looks
        await app.schedules.resume("s")
        await clock.advance(10)
        loop.world = 3
        await clock.outage("1h")
        await clock.advance("10m")
    assert loop.seen == [0, 1, 2, 2, 3]


async def test_a_change_whose_run_fails_wakes_it_again_ever_more_seldom(app, harness):
    async def fail_thrice(ctx):
        if len(loop.seen) <= 3:
            raise Fail("overloaded")

    loop = Watched(app, "news", fail_thrice)
    async with harness(app) as clock:
        await clock.advance("1h")
        assert await starts(app, "s") == [0, 30, 90, 210]
    assert loop.reasons == [["look has looked for the first time"]] * 4


async def test_a_replay_sees_what_the_first_pass_saw(app, harness):
    async def nap(ctx):
        await ctx.sleep("5m")

    loop = Watched(app, "old", nap)
    async with harness(app) as clock:
        await clock.advance(10)
        loop.world = "new"
        await clock.advance("20m")
    assert loop.seen == ["old", "old", "new", "new"]
    assert loop.reasons[0] == loop.reasons[1] != loop.reasons[2] == loop.reasons[3]


@pytest.mark.parametrize(
    ("broken", "error"),
    [(OSError("no route"), "OSError: no route"), ("x" * 200_000, "Return ids, versions")],
    ids=["raises", "too large"],
)
async def test_a_failing_watch_is_loud_and_bounded_and_catches_up(app, harness, broken, error):
    loop = Watched(app, "before")

    async def findings():
        return await examine_watches(runtime_of(app).store, await app.status())

    async with harness(app) as clock:
        await clock.advance(10)
        loop.world = broken
        await clock.advance("10m")
        events = await app.audit("s", event="watch_failed")
        assert [event["in_a_row"] for event in events] == [1, 2, 4, 8, 16]
        assert error in events[0]["reason"]
        assert (await app.schedules.get("s")).watch.failures == 20
        assert (await app.status()).runs["failed"] <= 2
        assert error in (await findings())[0].detail
        loop.world = "after"
        await clock.advance(30)
        assert not await findings()
        assert await app.audit("s", event="watch_recovered")
    assert loop.seen == ["before", "after"]


@pytest.mark.parametrize(("world", "times"), [(1, [0]), (OSError(), [0, 90, 180])])
async def test_a_wait_adds_polls_only_if_the_watch_does_not_work(app, harness, world, times):
    async def wait(ctx):
        ctx.waiting_for("ci", "a build")

    Watched(app, world, wait)
    async with harness(app) as clock:
        await clock.advance(200)
        assert await starts(app, "s") == times


@pytest.mark.parametrize("trigger", ["every", "interval"])
async def test_a_timer_can_have_a_watch(app, harness, trigger):
    loop = Watched(app, 0, **{trigger: "1h", "watch_every": "1m"})
    async with harness(app) as clock:
        await clock.advance(90)
        loop.world = 1
        await clock.advance(90)
        assert (await starts(app, "s"))[-1] == 120
    assert loop.seen[-1] == 1


async def test_it_gets_the_arguments_that_it_takes_and_shows_no_secret(app, harness):
    calls = []

    @app.task(concurrency_key="repo", max_concurrency=1)
    def look(ctx, repo: str, token: str) -> set[str]:
        calls.append(repo)
        return {"a", "b", "c"} | ({token} if len(calls) > 2 else set())

    @app.task(redact=["token"])
    async def think(ctx, repo: str, token: str, merge: bool): ...

    async with harness(app) as clock:
        args = {"repo": "acme/api", "token": "hunter2-hunter2", "merge": True}
        await app.schedules.put("s", think, args, cadence=QUIET, watch=look)
        await clock.advance(100)
        assert calls == ["acme/api"] * 4
        assert await starts(app, "s") == [0, 60]
        assert "hunter2" not in repr(await app.audit())


async def test_deleting_or_editing_away_a_watch_leaves_no_look(app, harness):
    loop = Watched(app, 0)
    async with harness(app) as clock:
        for id in "ab":
            await app.schedules.put(id, "think", interval="1d", watch="look")
        await clock.advance(10)
        await app.schedules.pause("s")
        await app.schedules.delete("a")
        await app.schedules.put("b", "think", interval="1d")
        await clock.advance(100)
        assert loop.looks == 3
        assert not await app.runs.list(status="waiting", task="look")


async def test_cancelling_a_look_does_not_end_the_watch(app, harness):
    loop = Watched(app, 0)
    async with harness(app) as clock:
        await clock.advance(10)
        (waiting,) = await app.runs.list(status="waiting", task="look")
        await (await app.runs.get(waiting.id)).cancel()
        loop.world = 1
        await clock.advance(60)
    assert loop.seen == [0, 1]


async def test_a_watch_that_no_worker_takes_does_not_hold_the_loop_up(app, harness):
    Watched(app, 0)
    async with harness(app) as clock:
        await app.schedules.put("t", "elsewhere", cadence=QUIET, watch="nobody")
        await clock.advance(1)
        (event,) = await app.runs.list(status="waiting", task="elsewhere")
        assert event.due_at == START + timedelta(seconds=30)
        assert "nobody" in [q.task for q in (await app.status()).queues if not q.has_worker]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"watch": "lok"}, "there is no task 'lok'.*look"),
        ({"watch": "think"}, "the schedule's own task"),
        ({"watch": "look"}, "args that it takes.*repo"),
        ({"watch": print}, "Put @app.task on it"),
        ({"watch_every": "1m"}, "there is no watch"),
        ({"watch": "look", "watch_every": 0}, "watch_every: must be positive"),
    ],
)
async def test_a_watch_that_cannot_run_is_refused(app, options, error):
    @app.task
    async def look(ctx, repo: str): ...

    @app.task
    async def think(ctx): ...

    with pytest.raises(ValueError, match=error):
        await app.schedules.put("s", think, cadence=QUIET, **options)
    with pytest.raises(ValueError, match=error):  # noqa: PT012
        app.schedule("s", think, cadence=QUIET, **options)
        compile_all(runtime_of(app))


def test_a_watched_economical_loop_in_a_task_file(app, tmp_path):
    app.task(name="think")(lambda ctx: None)
    app.task(name="look")(lambda ctx: None)
    (tmp_path / "tasks.yaml").write_text(
        "- id: s\n  handler: think\n  watch: look\n  watch_every: 1m\n"
        "  cadence: {policy: economical, max_sleep: 24h}\n"
    )

    (loop,) = app.load(tmp_path / "tasks.yaml")

    assert loop.cadence == Cadence.economical(max_sleep="24h")
    assert (loop.watch, loop.watch_every_ms) == ("look", 60_000)
