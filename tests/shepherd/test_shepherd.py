import logging
import threading

import pytest

from dispatcher.cadence.simulation.outcome import simulate
from dispatcher.cadence.simulation.paces import Cache, OnChange
from dispatcher.cadence.simulation.workloads import HOUR, team_week
from dispatcher.cadence.simulation.worlds import Repository
from handlers import shepherd
from handlers.shepherd import ShepherdSettings
from tests.cadence.loopback import Reply
from tests.cadence.virtual import START, starts, virtual_time, wakeups
from tests.shepherd.github_server import TOKEN, GitHubServer
from tests.support.waiting import eventually


@pytest.fixture
def herding(app, redis_url):
    def herding(**settings):
        shepherd.register(app, ShepherdSettings(**settings))
        return virtual_time(app, redis_url)

    return herding


async def last_run(app):
    return await (await app.runs.get((await app.schedules.get("shepherd")).last_run_id)).info()


@pytest.mark.parametrize(("webhook", "times"), [(False, [0, 120]), (True, [0, 90, 180, 240])])
async def test_a_build_seen_pending_then_passing_is_merged_once(
    app, github, herding, webhook, times
):
    pull = github.open(7, "pending").review()
    async with herding(merge=True, webhook=webhook) as clock:
        await clock.advance(100)
        assert not github.merge_requests
        github.checks[pull.sha] = ["success"]
        await clock.advance("1h")
        assert await starts(app, "shepherd") == times
    assert github.merge_requests == [(7, pull.sha)]


@pytest.mark.parametrize("stale_list", [False, True])
async def test_a_worker_killed_between_merge_and_cursor_does_not_merge_again(
    app, github, processes, stale_list
):
    env = {"SHEPHERD_MERGE": "true", "SHEPHERD_WEBHOOK": "true", "DISPATCHER_LEASE": "2s"}
    pull = github.open(7, "pending").review()
    processes.start("scheduler", "tests.shepherd.deployed:app", env=env)
    victim = processes.start("worker", "tests.shepherd.deployed:app", env=env)
    await victim.logged("wakeup_scheduled", delay_seconds=90)

    killed = threading.Event()
    # GitHub has merged, and has not answered yet.
    github.after_merge = lambda _: (victim.kill(), killed.set())
    github.stale_list = [pull.json()] if stale_list else None
    github.checks[pull.sha] = ["success"]
    await app.wake("shepherd", reason="check_suite completed")
    await eventually(killed.is_set)

    heir = processes.start("worker", "tests.shepherd.deployed:app", env=env)
    await heir.logged("wakeup_scheduled")
    run = await last_run(app)
    assert (run.attempts > 1, run.result) == (True, {"#7": "merged"})
    assert github.merge_requests == [(7, pull.sha)]
    assert heir.logs(message=f"acme/api#7 at {pull.sha[:7]}: merged")
    assert TOKEN not in victim.stderr + heir.stderr


async def test_by_default_it_only_reports_each_change_once(app, github, herding, caplog):
    pull = github.open(7, "success").review()
    async with herding() as clock:
        with caplog.at_level(logging.INFO, "dispatcher.task"):
            await clock.advance("10m")
            await app.wake("shepherd")
            await clock.advance(1)
        assert await starts(app, "shepherd") == [0, 600]
    assert caplog.messages == [f"acme/api#7 at {pull.sha[:7]}: ready to merge"]
    assert not github.merge_requests
    # Only the first request for each of its five pages counts against the rate limit.
    assert len(github.requests) - github.not_modified == 5


async def test_only_what_is_green_and_approved_at_its_head_is_merged(app, github, herding):
    github.open(1, "success", "skipped", "neutral").review().review("COMMENTED")
    github.statuses[github.open(2).review().sha] = ["success"]
    github.open(3, "success").review("CHANGES_REQUESTED").review()
    github.open(4, "success").review().draft = True
    github.open(5).review()
    github.open(6, "pending", "timed_out").review()
    github.statuses[github.open(7, "success").review().sha] = ["error"]
    github.statuses[github.open(8, "success").review().sha] = ["pending"]
    github.open(9, "success").review().review("CHANGES_REQUESTED", by="ben")
    github.open(10, "success").review(association="NONE", by=None)
    github.open(11, "success").review("DISMISSED")
    github.push(github.open(12, "success").review(), "success")
    github.open(13, "success").review().conflicts = True
    async with herding(merge=True) as clock:
        await clock.advance(0)
        assert list((await last_run(app)).result.values()) == [
            *["merged"] * 3,
            *["draft", "has no checks", "failing", "failing", "building", "changes requested"],
            *["needs approval"] * 3,
            "merge refused",
        ]
    assert [number for number, pull in github.pulls.items() if pull.merged] == [1, 2, 3]


@pytest.mark.parametrize("is_told", [True, False])
async def test_a_private_members_request_for_changes_holds(app, github, herding, is_told):
    github.open(1, "success").review().review("CHANGES_REQUESTED", "ben", "CONTRIBUTOR")
    github.open(2, "success").review(by="ben", association="CONTRIBUTOR")
    github.open(3, "success").review().review("CHANGES_REQUESTED", "passer-by", "NONE")
    github.open(4, "success").review(by="passer-by", association="NONE")
    if not is_told:
        github.refusals["/permission"] = Reply(403, {"message": "Must have push access"})
    async with herding(merge=True) as clock:
        await clock.advance(0)
    merged = [number for number, pull in github.pulls.items() if pull.merged]
    assert merged == ([2, 3] if is_told else [])


async def test_the_newest_run_of_a_check_counts(app, github, herding):
    github.open(1, ("unit", "cancelled"), ("unit", "success")).review()
    github.open(2, ("unit", "success"), ("unit", "failure")).review()
    github.open(3, ("unit", "failure"), ("lint", "success")).review()
    async with herding(merge=True) as clock:
        await clock.advance(0)
        assert list((await last_run(app)).result.values()) == ["merged", "failing", "failing"]


@pytest.mark.parametrize(
    ("path", "status"), [("1/merge", 403), ("1/merge", 500), ("1/reviews", 422), ("1/reviews", 502)]
)
async def test_one_pull_request_blocks_no_other(app, github, herding, path, status):
    first, second = github.open(1, "success").review(), github.open(2, "success").review()
    github.refusals[f"/pulls/{path}"] = Reply(status, {"message": "No"})
    async with herding(merge=True) as clock:
        await clock.advance(0)
        assert (first.merged, second.merged) == (False, True)
        github.refusals.clear()
        await clock.advance("62m")
    assert first.merged


async def test_a_push_after_the_check_is_not_merged(app, github, herding):
    pull = github.open(7, "success").review()
    github.before_merge = lambda pull: github.push(pull, "failure")
    async with herding(merge=True) as clock:
        await clock.advance(60)
        assert (await last_run(app)).result == {"#7": "failing"}
    assert not pull.merged


async def test_it_backs_off_from_what_will_not_change(app, github, herding):
    github.open(1, "success").review().conflicts = True
    github.open(2)
    async with herding(merge=True, webhook=True) as clock:
        await clock.advance("30m")
        assert await wakeups(app, "shepherd") == [90, 90, 90, 90, 4 * HOUR]


async def test_pull_requests_that_are_closed_or_deleted_are_let_go(app, github, herding):
    closed, _ = github.open(1, "failure"), github.open(2, "failure")
    async with herding() as clock:
        await clock.advance(0)
        closed.state = "closed"
        del github.pulls[2]
        await clock.advance(240)
        assert await starts(app, "shepherd") == [0]
        await app.wake("shepherd")
        await clock.advance(0)
        assert (await last_run(app)).result == {"#1": "closed", "#2": "closed"}
        await app.wake("shepherd")
        await clock.advance(0)
        assert (await last_run(app)).result == {}


async def test_every_page_is_read_even_one_added_behind_an_unchanged_page(app, github, herding):
    for number in range(1, 101):
        github.open(number).draft = True
    async with herding(merge=True) as clock:
        await clock.advance(0)
        github.open(101, *["success"] * 100, "failure").review()
        objected = github.open(102, "success")
        for _ in range(100):
            objected.review()
        objected.review("CHANGES_REQUESTED")
        await clock.advance(30)
        result = (await last_run(app)).result
    assert (result["#101"], result["#102"]) == ("failing", "changes requested")


async def test_the_token_does_not_follow_a_link_to_another_server(app, github, herding):
    github.open(1, *["success"] * 101)
    with GitHubServer() as other:
        github.link_origin = other.url
        async with herding() as clock:
            await clock.advance(30)
            assert "where the token will not be sent" in (await last_run(app)).error
    assert not other.requests


PRIMARY = {
    "x-ratelimit-remaining": 0,
    "x-ratelimit-reset": 1_000_000_900,
    "Date": "Sun, 09 Sep 2001 01:46:40 GMT",
}


@pytest.mark.parametrize(
    ("replies", "seconds"),
    [
        ([Reply(403, {"message": "API rate limit exceeded"}, PRIMARY)], 901),
        ([Reply(429, {"message": "Slow down"}, {"retry-after": 30})], 30),
        ([Reply(403, {"message": "You have exceeded a secondary rate limit"})] * 2, 60 + 120),
    ],
)
async def test_a_rate_limit_is_waited_out_even_if_a_wake_arrives(
    app, github, herding, replies, seconds
):
    github.interruptions.extend(replies)
    async with herding(webhook=True) as clock:
        await clock.advance(1)
        await app.wake("shepherd", reason="push")
        await clock.advance(seconds - 2)
        assert len(github.requests) == len(replies)
        await clock.advance(1)
        assert await starts(app, "shepherd") == [0, seconds]


async def test_the_watch_waits_out_a_rate_limit_too(app, github, herding):
    async with herding() as clock:
        await clock.advance(1)
        github.interruptions.append(Reply(429, {"message": "Slow down"}, {"retry-after": 600}))
        github.open(1, "failure")
        github.requests.clear()
        await clock.advance(620)
        assert len(github.requests) == 1
        await clock.advance(10)
        assert await starts(app, "shepherd") == [0, 630]


async def test_a_server_error_is_retried(app, github, herding):
    github.interruptions.append(Reply(502, b"<html>Bad Gateway</html>"))
    async with herding(webhook=True) as clock:
        await clock.advance(60)
        run = await last_run(app)
    assert (run.status, run.attempts) == ("succeeded", 2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"token": "wrong"}, "401 .* Bad credentials"), ({"repository": "a/b"}, "404 .* Not Found")],
)
async def test_a_bad_setting_fails_at_once_and_the_loop_backs_off(app, herding, settings, message):
    async with herding(**settings) as clock:
        await clock.advance(240)
        assert await wakeups(app, "shepherd") == [24 * HOUR]
        assert "Check SHEPHERD_API_URL" in (await app.schedules.get("shepherd")).watch.error
        with pytest.raises(Exception, match=f"{message}. Check SHEPHERD_API_URL"):
            await (await app.runs.get((await last_run(app)).id)).result()


async def test_the_simulator_wakes_and_merges_as_the_real_shepherd_does(app, github, herding):
    monday = team_week(bursts_a_day=3, seed=1, seconds=24 * HOUR)
    handle, merged_at = github.handle, {}

    def seconds():
        return (clock.now - START).total_seconds()

    def catch_up_and_handle(request):
        for number, planned in enumerate(monday.pull_requests):
            if planned.opened_at <= seconds():
                build, standing = planned.seen_at(seconds())
                pull = github.pulls.get(number) or github.open(number)
                pull.sha, pull.reviews = f"{number}-{build.pushed_at}", []
                result = {"pending": "pending", "failed": "failure"}.get(standing, "success")
                github.checks[pull.sha] = [result]
                if standing == "ready":
                    pull.review()
        return handle(request)

    github.handle = catch_up_and_handle
    github.after_merge = lambda pull: merged_at.update({pull.number: seconds()})
    async with herding(merge=True) as clock:
        await clock.advance(monday.seconds - 1)
        wakes = await starts(app, "shepherd")

    # It calls no model, so it has no cache to keep warm.
    expected = simulate(OnChange(30), world := Repository(monday), Cache(300))
    reactions = [at - monday.pull_requests[number].ready_at for number, at in merged_at.items()]
    assert (len(wakes), sorted(reactions)) == (expected.wakes, sorted(world.reactions))
    assert reactions
