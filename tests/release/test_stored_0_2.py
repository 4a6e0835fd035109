"""The records that release 0.2 added open whole, and work goes on from them."""

import json
from types import SimpleNamespace

import pytest

from dispatcher.testing import Harness
from tests.release import fixture
from tests.release.fixture import AWKWARD
from tests.release.stored_0_2 import PATH, Approval, build


@pytest.fixture
async def stored(redis, redis_url):
    """In virtual time from where the fixture stopped, since its waits and budgets would run out."""
    saved = json.loads(PATH.read_text())

    class Resumed(Harness):
        def _new_store(self):
            store = super()._new_store()
            fixture.load(redis, store.settings.namespace, saved["keys"])
            return store

    done, world = [], {"head": "abc", "is_shipping_down": False}
    app = build(done, world)
    # With one slot, the order of starts is that of claims.
    async with Resumed(app, start=saved["now"], url=redis_url, concurrency=1) as clock:
        runs = {name: await app.runs.get(id) for name, id in saved["runs"].items()}
        yield SimpleNamespace(app=app, clock=clock, runs=runs, done=done, world=world)


async def test_it_opens_whole(stored):
    app = stored.app
    await stored.clock.advance()  # a scheduler's start has a budget's runs looked at again
    runs = {name: await run.info() for name, run in stored.runs.items()}

    assert {name for name, run in runs.items() if run.status != "waiting"} == {"spent"}
    reasons = {
        "asking": "waiting for Approval on answered",
        "second in order": f"behind the earlier run {runs['first in order'].id}",
        "over budget": "over the budget of the task spend",
    }
    assert {name: runs[name].wait_reason for name in reasons} == reasons
    assert [step.kind for step in runs["asking"].steps] == ["step", "wait_for"]
    assert runs["debounced"].args == {"text": "second edit"}
    assert "pause" in runs["paused"].wait_reason
    assert "pause" in runs["fair"].wait_reason
    assert (await app.status()).waits == {"answer": 2, "sleep": 2, "children": 1}
    (budget,) = await app.budgets()
    assert (budget.task, budget.used, budget.waiting) == ("spend", 1, 1)
    assert [x.reason for x in (await app.schedules.get("watched")).reminders] == ["a reminder"]


async def test_durable_runs_go_on_and_repeat_nothing(stored):
    await stored.app.publish(Approval(by="ann"), correlation_id="answered")
    await stored.clock.advance("5h")

    results = {
        "asking": [AWKWARD, "ann"],
        "timing out": [AWKWARD, None],
        "sleeping": "2h",
        "parent": ["1m", "2h"],
        "redoing a step": [AWKWARD, "shipped"],
    }
    assert {name: await stored.runs[name].result(0) for name in results} == results
    assert [each for each in stored.done if each.startswith(("quote", "asked"))] == []


async def test_flow_control_goes_on(stored):
    app, clock, done = stored.app, stored.clock, stored.done

    edit = await app.enqueue("note", {"text": "third edit"}, key="doc", debounce="10m")
    await clock.advance("15m")
    assert (edit.id, done) == (stored.runs["debounced"].id, ["third edit"])
    assert (await stored.runs["expiring"].info()).error == "expired"

    await app.queues.resume("mail")
    await clock.advance()
    await app.queues.resume(task="export")
    await clock.advance("1h")
    assert done[1:6] == ["paused", "export a", "export b", "export a", "export a"]
    assert [each for each in done if each.startswith("book")] == ["book 1", "book 2"]


async def test_a_budget_stays_spent_until_its_window_has_passed(stored):
    await stored.clock.advance("54m")
    assert "spend" not in stored.done

    await stored.clock.advance("2m")
    assert await stored.runs["over budget"].status() == "succeeded"


async def test_a_watch_remembers_its_last_look_and_a_reminder_comes(stored):
    def wakes():
        return [each for each in stored.done if each.startswith("woken")]

    await stored.clock.advance("30m")
    assert wakes() == []

    stored.world["head"] = "def"
    await stored.clock.advance("2h")
    assert wakes() == ['woken: look changed: "abc" -> "def"', "woken: a reminder"]
    assert stored.world["thoughts"] == 3  # the first is in the fixture
    assert await stored.app.audit(event="schedule_edited") == []
