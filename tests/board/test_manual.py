"""Runs the examples of docs/blackboard.md and docs/agents.md, as they are printed."""

import json
import re
import shlex
from datetime import timedelta
from typing import Any

import pytest

from tests.support.pages import OPENING, examples, run
from tests.support.programs import ROOT

BOARD, AGENTS = examples("blackboard.md"), examples("agents.md")
TYPES = "".join(re.findall(r"(?m)^(?:from pydantic .*|class .*(?:\n    .*)+)\n", AGENTS[OPENING]))


@pytest.fixture
async def example(app):
    """Runs the code under a heading of either page, after the types that the pages define."""
    names = vars(await run(TYPES, app=app, Any=Any))

    async def run_under(heading):
        made = await run((BOARD | AGENTS)[heading], **names)
        names.update(vars(made))
        return made

    return run_under


async def outputs(app, type_name, field):
    by_producer = {}
    for artifact in reversed(await app.board.list(type_name)):
        by_producer.setdefault(artifact.producer, []).append(artifact.payload[field])
    return by_producer


def test_every_example_is_run_here():
    source = (ROOT / __file__).read_text()
    named = re.findall(r'await example\("([^"]+)"\)', source)
    assert {*BOARD, *AGENTS} == {OPENING, "Chain agents", *named}


async def test_publishing_and_reading(app, example):
    m = await example("Publish")
    assert (m.first.duplicate, m.again.duplicate, m.again.id) == (False, True, m.first.id)
    m = await example("Publish from a handler")
    await m.count_orders.enqueue()
    await app.run_until_idle()
    assert await app.get_artifacts(tags="orders", from_agents="count_orders") == [m.Report(count=3)]

    await app.publish(m.LogEntry(level="WARNING"))
    await app.publish(m.Order(order_id=4, amount=9.5))
    m = await example("Read")
    assert [entry.level for entry in m.errors + m.latest] == ["ERROR", "INFO", "WARNING"]
    assert (m.basket, m.total) == ([m.Order(order_id=1), m.Order(order_id=2)], 9.5)


async def test_retention(app, example, harness):
    m = await example("Keep artifacts for longer or shorter")
    async with harness(app) as clock:
        await app.publish_many(m.LogEntry(level=str(n)) for n in range(1600))
        await clock.advance("59s")
        assert len(await app.get_artifacts()) == 1600
        await clock.advance("2s")
        assert [e.level for e in await app.get_artifacts()] == [str(n) for n in range(600, 1600)]
        await clock.advance("1d")
        assert await app.get_artifacts() == []


async def test_commands(processes):
    lines = re.findall(r"(?m)^\$ dispatcher (.*)", *examples("blackboard.md", "console").values())
    ran = [await processes.run(*shlex.split(line)) for line in lines]
    assert [(each.returncode, each.stderr) for each in ran] == [(0, "")] * 4
    published, types, listed, correlated = (each.stdout for each in ran)
    assert re.search(r"LogEntry +1 .* 7d +1,000,000", types)
    (artifact,) = json.loads(listed)
    assert (artifact["id"], artifact["tags"]) == (published.strip(), ["critical"])
    assert (artifact["payload"], correlated) == ({"level": "ERROR"}, "No artifacts.\n")
    misspelt = await processes.run("artifacts", "LogEntri")
    assert (misspelt.returncode, 'Did you mean "LogEntry"' in misspelt.stderr) == (1, True)


async def test_a_timer_agent_with_a_window(app, example, harness):
    m = await example("Run on a timer")
    async with harness(app) as clock:
        await clock.advance("1m")
        await app.publish_many(m.LogEntry(level=level) for level in ("ERROR", "INFO", "ERROR"))
        await clock.advance("2h")
        assert await app.get_artifacts(m.Report, tags="errors") == [m.Report(count=2)] * 12


async def test_filters(app, example):
    m = await example("React only to some artifacts")

    @app.task
    async def importer(ctx):
        ctx.publish(m.Order(order_id=1), correlation_id="imported")

    await importer.enqueue()
    await app.publish(m.Order(order_id=2))
    for level, tag in [("ERROR", "db"), ("ERROR", "web"), ("INFO", "db")]:
        await app.publish(m.LogEntry(level=level), tags={tag}, correlation_id=f"{level} {tag}")
    await app.run_until_idle()
    assert {a.correlation_id for a in await app.board.list("Report")} == {"imported", "ERROR db"}


async def test_matching_by_meaning(app, example):
    m = await example("Match by meaning")
    about_money = ["My credit card was declined at checkout", "Please give me my money back"]
    others = ["The app crashes when I rotate my phone", "How do I turn on dark mode?"]
    await app.publish_many(m.LogEntry(level="INFO", message=text) for text in about_money + others)
    await app.run_until_idle()
    assert await outputs(app, "LogEntry", "message") == {
        "external": about_money + others,
        "billing": about_money,
    }


async def test_each_kind_of_schedule(app, example, harness):
    await example("Run at other times")
    async with harness(app) as clock:
        start, hours = clock.now, {}
        await clock.advance("2d")
        for report in reversed(await app.board.list("Report")):
            times = hours.setdefault(report.producer, [])
            assert report.payload == {"count": len(times)}
            times.append((report.created_at - start) / timedelta(hours=1))
    assert hours == {
        "fixed_rate": [0, 12, 24, 36, 48],
        "fixed_delay": [0, 20, 40],
        "daily": [16, 40],
        "once": [33],
        "weekdays": [8],
        "twice_later": [0.5, 1.5],
        "self_paced": [0],
    }


async def test_since_the_last_run(app, example, harness):
    m = await example("Handle each artifact once")
    async with harness(app) as clock:
        await clock.advance()
        for count in (3, 0, 2):
            await app.publish_many(m.Order(order_id=n) for n in range(count))
            await clock.advance("1m")
        assert await outputs(app, "Report", "count") == {"tally": [0, 3, 0, 2]}


async def test_a_cascade(app):
    m = await run(AGENTS[OPENING] + AGENTS["Chain agents"], Dispatcher=lambda: app)
    await app.publish(m.Payment(order_id=0))
    await app.publish(m.Order(order_id=1), correlation_id="one")
    await app.run_until_idle()
    assert await app.get_artifacts(m.Receipt) == [m.Receipt(order_id=1)]
    chain = await app.board.list(correlation_id="one")
    assert [artifact.type for artifact in chain] == ["Receipt", "Payment", "Order"]
    (backlog,) = await app.audit(event="agent_backlog")
    assert (backlog["agent"], backlog["count"]) == ("biller", 1)


async def test_one_of_each_type(app, example):
    m = await example("Wait for one artifact of each type")
    await app.publish_many([m.Order(order_id=1), m.Order(order_id=2), m.Payment(order_id=9)])
    await app.run_until_idle()
    assert await app.get_artifacts(m.Receipt) == [m.Receipt(order_id=1)]


async def test_batches(app, example, harness):
    m = await example("Collect artifacts into batches")
    async with harness(app) as clock:
        await app.publish_many(m.Order(order_id=n) for n in range(205))
        await clock.advance("20s")
        await app.publish(m.Order(order_id=205))
        await clock.advance("9999ms")
        assert await outputs(app, "Report", "count") == {"loader": [100, 100]}
        await clock.advance("1ms")
        assert await outputs(app, "Report", "count") == {"loader": [100, 100, 6]}


async def test_joins(app, example, harness):
    m = await example("Pair artifacts that belong together")
    async with harness(app) as clock:
        dear = await app.publish(m.Order(order_id=1, amount=50))
        cheap = await app.publish(m.Order(order_id=2, amount=5))
        await clock.advance("59m")
        await app.publish(m.Payment(order_id=1, amount=10))
        await clock.advance("1m")
        joined = await outputs(app, "Receipt", "order_id")
        expired = {e["agent"]: e["artifact_ids"] for e in await app.audit(event="join_expired")}
        assert joined == {"by_key": [1], "by_predicate": [2]}
        assert expired == {"by_key": [cheap.id], "by_predicate": [dear.id]}
        assert (await app.status()).counters["join_expired"] == 2
        assert [agent.waiting for agent in (await app.board.overview()).agents] == [0, 0]


async def test_context_providers(app, example):
    m = await example("Limit what an agent can read")
    await app.publish(m.LogEntry(level="DEBUG"), tags="db")
    await app.publish_many([m.LogEntry(level="INFO")] * 3, correlation_id="mine")
    await app.publish(m.LogEntry(level="ERROR"))
    await app.publish(m.Order(order_id=1), correlation_id="mine")
    await app.run_until_idle()
    seen = await outputs(app, "Report", "count")
    assert seen == {"filtered": [1], "recent": [2], "correlated": [3], "custom": [4]}
