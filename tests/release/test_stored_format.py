"""What each release stored opens whole, and work goes on from it."""

import asyncio
import json
import re
from datetime import UTC, datetime

import pytest

from dispatcher import RunFailed
from dispatcher.model.header import Header
from dispatcher.store.scripts import FORMAT_VERSION
from tests.release import fixture
from tests.release.fixture import AWKWARD
from tests.release.stored_app import Order, Payment, Summary, build
from tests.support.programs import ROOT
from tests.support.waiting import eventually

ITERATIONS = {"every": 3, "interval": 3, "cron": 3, "daily": 1, "unfired": 0, "paced": 3}


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
async def stored(request, redis_server, namespace):
    """An app on a namespace of that format, and its runs by what they were doing."""
    saved = json.loads(fixture.path_of(request.param).read_text())
    with redis_server.client() as redis:
        fixture.load(redis, namespace, saved["keys"])
    async with build(redis_server.url, namespace, hold=lambda: asyncio.sleep(0)) as app:
        yield app, {name: await app.runs.get(id) for name, id in saved["runs"].items()}


async def test_it_opens_whole(stored):
    app, runs = stored

    assert {name: await run.status() for name, run in runs.items()} == {
        **dict.fromkeys(["waiting", "delayed", "retrying", "held back"], "waiting"),
        **dict.fromkeys(["running", "running once"], "running"),
        **dict.fromkeys(["succeeded", "cursor"], "succeeded"),
        "failed": "failed",
        "cancelled": "cancelled",
    }
    assert await runs["succeeded"].result() == AWKWARD
    with pytest.raises(RunFailed, match="the first attempt fails"):
        await runs["failed"].result()
    assert (await app.enqueue("echo", key="later")).id == runs["delayed"].id

    schedules = {schedule.id: schedule for schedule in await app.schedules.list()}
    assert {id: schedules[id].iteration for id in ITERATIONS} == ITERATIONS
    assert (schedules["fired"].status, schedules["paused"].status) == ("finished", "paused")
    assert schedules["daily"].next_fire_time == datetime(2026, 1, 2, 0, 5, tzinfo=UTC)
    assert schedules["run-time"].definition.args == {"value": AWKWARD}
    assert schedules["paced"].consecutive_idle == 3

    assert await app.get_artifacts(Order) == [Order(order_id=1), Order(order_id=2)]
    wakeups = await app.audit("paced", event="wakeup_scheduled")
    assert [event["delay_seconds"] for event in wakeups] == [240, 600, 1200]
    (row,) = await app.ledger(schedule="paced", since=datetime(2026, 1, 1, tzinfo=UTC))
    assert (row.wakes, row.cache_hit_rate) == (3, 0.9)


async def test_work_goes_on_from_it(stored, serving):
    app, runs = stored

    async def every_schedule_has_run_again():
        iterations = {schedule.id: schedule.iteration for schedule in await app.schedules.list()}
        return all(iterations[id] > before for id, before in ITERATIONS.items())

    async def summaries():
        agents = ("batcher", "joiner", "reader")
        found = {agent: await app.get_artifacts(Summary, from_agents=agent) for agent in agents}
        ids = {agent: [each.order_ids for each in found[agent]] for agent in agents}
        return sum(map(len, ids.values())) == 4 and ids

    await app.publish_many([Order(order_id=3), Payment(order_id=2)])
    await app.runs.retry(runs["failed"].id)
    poll = await app.enqueue("poll", {"head": "def"})
    async with serving(app):
        names = ("waiting", "delayed", "retrying", "failed", "running", "held back")
        assert [await runs[name].result(60) for name in names] == [AWKWARD, "later", 2, 2, 2, 1]
        with pytest.raises(RunFailed, match="ended lost"):
            await runs["running once"].result(60)
        assert await poll.result(60) == "abc"
        await eventually(every_schedule_has_run_again)
        assert await eventually(summaries) == {
            "batcher": [[1, 2, 3]],
            "joiner": [[2, 2]],
            "reader": [[1], [2, 3]],
        }

    assert await app.audit(event="schedule_edited") == []
    assert [(await app.schedules.get(id)).iteration for id in ("fired", "paused")] == [1, 0]


def test_every_key_is_documented():
    sources = [*ROOT.glob("dispatcher/**/*.lua"), *ROOT.glob("dispatcher/**/*.py")]
    used = {name for path in sources for name in re.findall(r"\bkey\(['\"](\w+)", path.read_text())}
    page = (ROOT / "docs/storage-format.md").read_text()
    listed = set(re.findall(r"(?m)^\| `(\w+)` \|", page.partition("### Keys")[2]))

    assert used - listed == set(), "add them to docs/storage-format.md"
    assert listed - used == {"manual"}  # It is a line, whose name reaches `key` in a variable.


def test_every_stored_field_is_typed_and_documented():
    lua = "".join(path.read_text() for path in ROOT.glob("dispatcher/**/*.lua"))
    lua = re.sub("--.*", "", lua)
    page = (ROOT / "docs/storage-format.md").read_text()

    def documented(title):
        section = page.partition(f"### {title}\n")[2].partition("\n#")[0]
        return {
            x for row in re.findall(r"(?m)^\| (`.*?) \|", section) for x in row.split("`")[1::2]
        }

    typed = {name for kind in (Header, *Header.__subclasses__()) for name in kind.__annotations__}
    assert set(re.findall(r"\brun\.(\w+)", lua)) <= typed
    assert documented("Run header") == typed
    assert set(re.findall(r"\bs\.(\w+)", lua)) <= documented("Schedule state")
