import json
from datetime import timedelta

import anthropic.types
import pytest
from pydantic import BaseModel

from dispatcher import Cadence
from dispatcher.money import store as ledger
from tests.cadence.virtual import START

WARM = anthropic.types.Usage(input_tokens=0, cache_read_input_tokens=1000, output_tokens=10)
COLD = anthropic.types.Usage(input_tokens=0, cache_creation_input_tokens=1000, output_tokens=10)


async def test_a_loop_is_accounted_for_by_category(make_app, harness):
    app = make_app(prices={"m": {"input": 2, "output": 10}}, cache_write_multiplier=2)

    @app.task
    async def tick(ctx):
        step = ["work", "poll", "poll", "idle", "idle", "work"][ctx.timer_iteration]
        ctx.record_usage(COLD if ctx.timer_iteration in (0, 5) else WARM, model="m")
        if step == "work":
            ctx.worked()
        elif step == "poll":
            ctx.waiting_for("ci", "a build")

    app.schedule("loop", tick, cadence=Cadence(), max_repeats=6)
    async with harness(app) as clock:
        await clock.advance("1h")
        rows = await app.ledger(schedule="loop")
    assert [
        (r.category, r.wakes, r.mean_tokens, r.cache_hit_rate, r.relative_cost) for r in rows
    ] == [
        ("active-polling", 2, 1010, 1, 200),
        ("idle-backoff", 2, 1010, 1, 200),
        ("post-idle", 1, 1010, 0, 2000),
        ("work", 1, 1010, 0, 2000),
    ]
    assert rows[-1].cost == pytest.approx(0.0041)


async def test_failed_attempts_and_descendants_count_for_the_schedule(app, harness):
    @app.task
    async def child(ctx, depth: int):
        ctx.record_usage(input_tokens=1)
        if depth:
            ctx.enqueue(child, depth - 1)

    @app.task(timeout=10)
    async def parent(ctx):
        ctx.record_usage(input_tokens=100)
        if ctx.attempt == 1:
            raise RuntimeError("after the call")
        if ctx.attempt == 2:
            await clock.sleep(60)
        ctx.enqueue(child, 1)

    app.schedule("nightly", parent, every="1d")
    async with harness(app) as clock:
        await clock.advance("1h")
        (row,) = await app.ledger()
    assert (row.schedule, row.wakes, row.calls, row.input_tokens) == ("nightly", 1, 5, 302)


async def test_wakes_without_usage_are_counted_and_cost_unknown(app, harness):
    @app.task
    async def tick(ctx):
        if ctx.timer_iteration:
            ctx.record_usage(None)

    app.schedule("loop", tick, cadence=Cadence())
    async with harness(app) as clock:
        await clock.advance(240)
        (row,) = await app.ledger()
    assert (row.wakes, row.unknown_calls, row.mean_tokens, row.relative_cost) == (2, 1, None, None)


async def test_since_and_retention_bound_the_ledger(make_app, harness):
    app = make_app(ledger_retention="150m")

    @app.task
    async def tick(ctx):
        ctx.record_usage(WARM)

    app.schedule("hourly", tick, every="1h")
    async with harness(app) as clock:
        await clock.advance("5h")
        times = [None, "90m", START + timedelta(hours=5), "2027-01-04 04:00:01"]
        assert [(await app.ledger(since=since))[0].wakes for since in times] == [3, 2, 1, 1]
        assert await app.ledger(since=START + timedelta(days=1)) == []


async def test_runs_without_a_schedule_are_summed_under_their_task(any_app):
    @any_app.task
    async def ask(ctx):
        ctx.record_usage(input_tokens=10**12 - 1, model="a:b")

    await ask.enqueue_many([{}] * 20)
    await any_app.run_until_idle()
    (row,) = await any_app.ledger()
    assert (row.schedule, row.task, row.input_tokens) == (None, "ask", 20 * (10**12 - 1))


@pytest.mark.parametrize("page", [1, 2, 7, 2000])
async def test_reading_in_pages_counts_everything_once(app, harness, monkeypatch, page):
    monkeypatch.setattr(ledger, "PAGE", page)

    @app.task
    async def tick(ctx):
        for model in "abc":
            ctx.record_usage(input_tokens=1, model=model)

    for id in ("x", "y:z", "task:w"):
        app.schedule(id, tick, every=20)
    async with harness(app) as clock:
        await clock.advance(180)
        rows = await app.ledger()
        assert (
            await app._runtime.store.link.send(
                ("ZCARD", app._runtime.store.key("ledger", "schedule:x"))
            )
            == 12
        )
    assert [(row.schedule, row.wakes, row.input_tokens) for row in rows] == [
        (id, 10, 30) for id in ("task:w", "x", "y:z")
    ]


async def test_the_command_prints_the_ledger(app, processes):
    @app.task
    async def tick(ctx):
        ctx.record_usage(WARM, model="m")
        ctx.record_usage(None, model="m")

    app.schedule("[bold]loop", tick, cadence=Cadence())
    await app.run_until_idle()
    table = await processes.run("ledger", "--since", "1h", "--price", "m=1000,0")
    row = table.stdout.splitlines()[2].split()
    assert row == ["[bold]loop", "idle-backoff", "1", "2", "1,010", "100%", "100", "0.1000"]
    assert "reported no usage" in table.stdout
    data = await processes.run("ledger", "--schedule", "[bold]loop", "--json")
    assert json.loads(data.stdout)[0]["cache_read_tokens"] == 1000
    misspelt = await processes.run("ledger", "--schedule", "[bold]lop")
    assert (misspelt.returncode, "Did you mean" in misspelt.stderr) == (1, True)


async def test_a_lost_reply_does_not_count_usage_twice(make_app, proxy):
    app = make_app(proxy.url)

    @app.task
    async def ask(ctx):
        ctx.record_usage(input_tokens=10)

    lost = proxy.lose_reply('"payer"')
    await ask.enqueue()
    await app.run_until_idle()
    assert lost.is_set()
    assert (await app.ledger())[0].input_tokens == 10


async def test_an_agent_that_an_artifact_triggers_pays_for_itself(app):
    class Note(BaseModel):
        pass

    @app.agent("writer").schedule(every="1d").publishes(Note).handler
    async def write(ctx):
        return Note()

    @app.agent("reader").consumes(Note).handler
    async def read(ctx):
        ctx.record_usage(input_tokens=10)

    await app.run_until_idle()
    assert [(row.schedule, row.task) for row in await app.ledger()] == [(None, "reader")]


async def test_a_replay_adds_only_the_calls_that_it_has_made_again(app, harness):
    made = []

    async def ask() -> dict[str, int]:
        made.append(tokens := 10 ** len(made))
        return {"input_tokens": tokens, "output_tokens": 0}

    @app.task
    async def think(ctx):
        ctx.record_usage(await ask())
        ctx.record_usage(input_tokens=0, output_tokens=5)
        for _ in range(2):
            ctx.record_usage(await ctx.step("ask", ask))
            await ctx.sleep("1h")

    async with harness(app) as clock:
        await think.enqueue()
        await clock.advance("3h")
        rows = await app.ledger()
    assert (len(made), sum(row.input_tokens for row in rows)) == (5, sum(made))
    assert sum(row.output_tokens for row in rows) == 5
