import json
from datetime import timedelta

import pytest
from pydantic import BaseModel

from dispatcher import Budget, Cadence, Conflict, RunFailed
from dispatcher.cli.commands.why import explain
from dispatcher.health.findings import Verdict
from dispatcher.health.judgement import judge_namespace, read_snapshot
from dispatcher.model.lateness import overdue_seconds
from dispatcher.money import prices
from dispatcher.telemetry import fleet
from dispatcher.testing import Harness
from tests.cadence.virtual import START
from tests.operations.scraping import Scrape

A_CENT_A_TOKEN = {"m": {"input": 10_000, "output": 0}}


class Order(BaseModel):
    n: int


@pytest.fixture
def app(make_app):
    return make_app(prices=A_CENT_A_TOKEN)


def spend(ctx, tokens=100):
    ctx.record_usage(input_tokens=tokens, model="m")


def seconds(clock):
    return round((clock.now - START).total_seconds())


async def findings(app):
    store = app._runtime.store
    found = await judge_namespace(store, await read_snapshot(store))
    return [each for each in found if each.verdict != Verdict.OK]


@pytest.mark.parametrize("budget", [Budget(3.00, per="1h"), Budget(tokens=300, per="1h")], ids=str)
@pytest.mark.parametrize("store", ["redis", "memory"])
async def test_runs_wait_in_their_order_as_the_window_moves(app, harness, budget, store):
    ran = []

    @app.task(budget=budget, max_concurrency=1, retries=0)
    async def ask(ctx, n: int):
        ran.append((n, ctx.attempt, seconds(clock)))
        spend(ctx)

    in_time = harness(app) if store == "redis" else Harness(app, start=START)
    async with in_time as clock:
        for n in range(7):
            last = await ask.enqueue(n)
            await clock.advance("10m" if n < 2 else 1)
        assert (await last.info()).wait_reason == "over the budget of the task ask"
        (shown,) = await app.budgets()
        assert (shown.task, shown.budget, shown.share_used, shown.waiting) == ("ask", budget, 1, 4)
        assert shown.spent_until == START + timedelta(hours=1)
        await clock.advance("4h")
        (shown,) = await app.budgets(task="ask")
        assert (shown.used, shown.spent_until, shown.waiting) == (0, None, 0)
    minutes = [0, 10, 20, 60, 70, 80, 120]
    assert ran == [(n, 1, 60 * minute) for n, minute in enumerate(minutes)]


async def test_an_overshoot_is_waited_out_in_full(app, harness):
    @app.task(budget="300 tokens/1h")
    async def ask(ctx, tokens: int):
        spend(ctx, tokens)

    async with harness(app) as clock:
        for tokens in (100, 100, 50, 280):
            await ask.enqueue(tokens)
            await clock.advance("10m")
        assert (await app.budgets())[0].spent_until == START + timedelta(minutes=80)


async def test_it_covers_children_follow_ups_and_their_own_budgets(app, harness):
    ran = []

    @app.task(budget=Budget(tokens=10_000, per="1d"))
    async def leaf(ctx):
        ran.append(("leaf", seconds(clock)))

    @app.task
    async def child(ctx):
        ran.append(("child", seconds(clock)))
        spend(ctx)
        if len(ran) == 1:
            ctx.schedule_followup(1, "again")
        else:
            ctx.enqueue("leaf")

    @app.task(budget=Budget(1, per="1h"))
    async def parent(ctx):
        ctx.enqueue(child)

    async with harness(app) as clock:
        await parent.enqueue()
        await clock.advance("30m")
        await leaf.enqueue()
        await clock.advance("3h")
    assert ran == [("child", 0), ("leaf", 1800), ("child", 3600), ("leaf", 7200)]


async def test_a_retry_waits_too_and_no_retry_is_used(app, harness):
    @app.task(budget=Budget(1, per="1h"), retries=1)
    async def ask(ctx):
        spend(ctx)
        assert ctx.attempt == 2
        return seconds(clock)

    async with harness(app) as clock:
        run = await ask.enqueue()
        await clock.advance("2h")
        assert await run.result() == 3600


async def test_an_agent_loses_no_artifact(app, harness):
    seen = []

    @app.agent("clerk", budget=Budget(2, per="1h"), max_concurrency=1).consumes(Order).handler
    async def clerk(ctx):
        seen.append((ctx.artifacts[0].n, seconds(clock) // 3600))
        spend(ctx)

    async with harness(app) as clock:
        for n in range(5):
            await app.publish(Order(n=n))
        await clock.advance("3h")
    assert seen == [(0, 0), (1, 0), (2, 1), (3, 1), (4, 2)]


async def test_a_backlog_is_not_gone_through_at_every_opening(app, harness, redis):
    ran = []

    @app.task(budget=Budget(tokens=1000, per="1h"), max_concurrency=1)
    async def ask(ctx, n: int):
        ran.append(n)
        spend(ctx, 1000 if n < 2 else 1)

    async with harness(app) as clock:
        runs = await ask.enqueue_many([{"n": n} for n in range(350)])
        await clock.advance("1h30s")
        (lane,) = redis.keys(app._runtime.store.key("lane", "*"))
        untouched = redis.zcount(lane, 0, (START + timedelta(minutes=90)).timestamp() * 1000)
        assert (ran, untouched > 200) == ([0, 1], True)
        await runs[5].cancel()
        await clock.advance("59m31s")
        assert ran == [n for n in range(350) if n != 5]
        assert redis.keys(app._runtime.store.key("budget_held", "*")) == []


@pytest.mark.parametrize("raised", [Budget(10, per="1d"), None], ids=str)
async def test_deploying_a_higher_budget_or_none_lets_runs_go_at_once(make_app, raised):
    async def deploy(budget):
        app = make_app(prices=A_CENT_A_TOKEN)
        app.task(name="ask", budget=budget, max_concurrency=1)(lambda ctx: spend(ctx))
        await app.run_until_idle()
        return (await app.status()).runs["succeeded"]

    for _ in range(4):
        await make_app().enqueue("ask")
    assert [await deploy(each) for each in ("1/1d", "1/1d", raised)] == [1, 1, 4]


async def test_it_is_audited_judged_and_measured(app, harness):
    @app.task(budget=Budget(1, per="1h"), max_concurrency=1)
    async def ask(ctx, tokens: int):
        spend(ctx, tokens)

    async with harness(app) as clock:
        await ask.enqueue_many([{"tokens": 150}, {"tokens": 1}, {"tokens": 1}])
        await clock.advance("30m")
        (finding,) = [each for each in await findings(app) if each.check != "clock"]
        assert finding.detail == (
            "Budgets are spent: task 'ask' (1.00 per 1h; 2 waiting, for another 30m)."
        )
        seen = Scrape((await fleet.scrape(app)).decode())
        names = "budget_used_ratio", "budget_spent", "budget_waiting_runs"
        assert [seen(name, budget="task:ask") for name in names] == [1.5, 1, 2]
        assert seen("queue_oldest_age_seconds", task="ask") == 0
        await clock.advance("1h")
        assert [each for each in await findings(app) if each.check != "clock"] == []
        spent, available = [e for e in await app.audit() if e["event"].startswith("budget")]
    assert (spent["event"], spent["task"], spent["used"]) == ("budget_spent", "ask", 1.5)
    assert available["event"] == "budget_available"
    assert spent["spent_until"] == available["ts"] == START + timedelta(hours=1)


async def test_the_command_shows_what_is_left(app, processes):
    app.task(name="[bold]ask", budget=Budget(5, per="1d"))(lambda ctx: spend(ctx, 125))
    await app.enqueue("[bold]ask")
    await app.run_until_idle()
    row = (await processes.run("budgets")).stdout.splitlines()[2]
    assert " ".join(row.split()) == "task '[bold]ask' 5.00 per 1d 1.25 25% - 0"
    assert json.loads((await processes.run("budgets", "--json")).stdout)[0]["used"] == 1.25


async def test_each_new_step_is_checked(app, harness):
    asked = []

    @app.task(budget=Budget(2, per="1h"), retries=0)
    async def research(ctx):
        async def ask():
            asked.append(seconds(clock))
            spend(ctx)

        for _ in range(5):
            await ctx.step("ask", ask)

    async with harness(app) as clock:
        run = await research.enqueue()
        await clock.advance("30m")
        assert (await run.info()).wait_reason == "over the budget of the task research"
        await clock.advance("2h")
        assert (await run.info()).status == "succeeded"
    assert asked == [0, 0, 3600, 3600, 7200]


async def test_a_child_that_is_waited_for_is_covered(app, harness):
    @app.task(max_concurrency=1)
    async def part(ctx, n: int) -> int:
        spend(ctx)
        return seconds(clock)

    @app.task(budget=Budget(2, per="1h"))
    async def whole(ctx) -> list[int]:
        return await ctx.map(part, [{"n": n} for n in range(3)])

    async with harness(app) as clock:
        run = await whole.enqueue()
        await clock.advance("2h")
        assert await run.result() == [0, 0, 3600]


@pytest.mark.parametrize(
    ("model", "said"), [({"model": "new"}, "no price for the model 'new'"), ({}, "names no model")]
)
async def test_a_call_without_a_price_fails_its_run_and_is_reported(app, model, said):
    @app.task(budget=Budget(5, per="1d"))
    async def ask(ctx):
        ctx.record_usage(input_tokens=10, **model)

    run = await ask.enqueue()
    await app.run_until_idle()
    with pytest.raises(RunFailed, match=f"budget of the task 'ask' is in money.*{said}"):
        await run.result()
    assert (await run.info()).attempts == (await app.ledger())[0].calls == 1
    assert len(await app.audit(event="budget_unpriced")) == 1
    assert any("count against no budget: task 'ask' (1)" in x.detail for x in await findings(app))


async def test_a_budget_in_tokens_needs_no_price_but_says_what_it_cannot_count(app):
    @app.task(budget=Budget(tokens=100, per="1d"))
    async def ask(ctx):
        ctx.record_usage(input_tokens=1, cache_read_tokens=2, cache_write_tokens=4, output_tokens=8)
        ctx.record_usage(None)

    run = await ask.enqueue()
    await app.run_until_idle()
    await run.result()
    assert [(each.used, each.uncounted_calls) for each in await app.budgets()] == [(15, 1)]


async def test_money_with_no_prices_at_all_is_refused_at_the_start(make_app, monkeypatch):
    monkeypatch.setattr(prices, "_has_genai_prices", lambda: False)
    app = make_app()
    app.agent("clerk", budget=Budget(5, per="1d")).consumes(Order).handler(lambda ctx: None)
    with pytest.raises(ValueError, match=r"'clerk' is in money.*prices=.*\[prices\].*tokens="):
        await app.run_until_idle()


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"amount": 0, "per": "1d"}, "above zero.*pause"),
        ({"tokens": 0, "per": "1d"}, "above zero"),
        ({"amount": -1, "per": "1d"}, "above zero"),
        ({"amount": float("nan"), "per": "1d"}, "must be a number"),
        ({"amount": "$5", "per": "1d"}, "must be a number"),
        ({"tokens": 1.5, "per": "1d"}, "whole number"),
        ({"amount": 1, "tokens": 1, "per": "1d"}, "either an amount or tokens"),
        ({"amount": 1}, "and per"),
        ({"amount": 1, "per": "5s"}, "from 1m to 366d"),
        ({"amount": 1, "per": "daily"}, "per: "),
        ({"token": 1, "per": "1d"}, 'Did you mean "tokens"'),
        (5, "must be like Budget"),
        ("five a day", "must be like Budget"),
    ],
)
def test_a_bad_budget_is_refused(app, given, said):
    with pytest.raises(ValueError, match=f"Task 'ask': budget: .*{said}"):
        app.task(name="ask", budget=given)(lambda ctx: None)


def test_every_spelling_is_the_same_budget():
    budget = Budget(tokens=2_000_000, per="1h")
    assert Budget.read("2_000_000 tokens / h") == Budget(tokens=2_000_000, per=3600) == budget
    assert Budget.model_validate_json(budget.model_dump_json()) == budget
    assert Budget.read("0.50/1d") == Budget.read({"amount": 0.5, "per": "24h"})


async def test_it_is_refused_while_release_1_is_alive(app, old):
    await old("dispatcher", "worker", "tests.release.beside:app").logged("worker_started")
    app.task(name="ask", budget=Budget(1, per="1d"))(lambda ctx: None)
    with pytest.raises(Conflict, match="budget of the task 'ask' cannot be used yet: the worker"):
        await app.run_until_idle()


async def test_a_spent_loop_loses_no_wake_and_is_not_late(app, harness):
    seen = []

    @app.task
    async def child(ctx):
        spend(ctx)

    @app.task
    async def think(ctx):
        seen.append((seconds(clock), [wake.reason for wake in ctx.wakes]))
        ctx.enqueue(child)

    app.schedule("loop", think, cadence=Cadence(), budget=Budget(1, per="1h"))
    async with harness(app) as clock:
        await clock.advance("10m")
        await app.wake("loop", reason="a push")
        await app.wake("loop", reason="a reminder", delay="10m")
        await clock.advance("30m")
        shown = await app.schedules.get("loop")
        assert shown.wait_reason == "the budget of the schedule loop is spent"
        assert overdue_seconds(shown, clock.now) == 0
        assert [x.check for x in await findings(app) if x.check != "clock"] == ["budgets"]
        assert any("waits while the budget" in line for line in await explain(app, "loop"))
        await clock.advance("21m")
        assert len(await app.audit("loop", event="budget_spent")) == 2
    assert seen == [(0, []), (3600, ["a push", "a reminder"])]


@pytest.mark.parametrize("policy", ["run-once", "backfill"])
async def test_a_grid_goes_on_once_there_is_room(app, harness, policy):
    ran = []

    @app.task
    async def think(ctx):
        ran.append(seconds(clock) / 60)
        spend(ctx)

    app.schedule("s", think, every="7m", budget="1/1h", missed_run_policy=policy)
    async with harness(app) as clock:
        await clock.advance("150m")
        assert await app.audit("s", event="slots_missed")
    assert ran == [0, 60, 120]


async def test_each_tenants_schedule_has_its_own_which_goes_with_it(app, harness, redis):
    ran = []

    @app.task
    async def think(ctx):
        ran.append(ctx.schedule_id)
        spend(ctx)

    async with harness(app) as clock:
        await app.schedules.put("small", think, interval="1m", budget="1/1d")
        await app.schedules.put("large", think, interval="1m", budget={"tokens": 300, "per": "1d"})
        await clock.advance("10m")
        assert sorted(ran) == ["large"] * 3 + ["small"]
        await app.schedules.put("small", think, interval="1m", budget="2/1d")
        await app.schedules.delete("large")
        await clock.advance("10m")
        assert ran[4:] == ["small"]
        (left,) = await app.budgets()
        assert (left.schedule, left.declared, left.used, left.waiting) == ("small", False, 2, 1)
        await app.schedules.delete("small")
        assert redis.keys(app._runtime.store.key("budget") + "*") == []


def test_a_schedules_budget_in_a_task_file(app, tmp_path):
    app.task(name="think")(lambda ctx: None)
    (tmp_path / "tasks.yaml").write_text(
        "- {id: a, handler: think, every: 1h, budget: 5/1d}\n"
        "- {id: b, handler: think, every: 1h, budget: {amount: 5.0, per: 24h}}\n"
    )
    assert [each.budget for each in app.load(tmp_path / "tasks.yaml")] == [Budget(5, per="1d")] * 2
    with pytest.raises(ValueError, match=r"Schedule 'c': budget: .*above zero"):
        app.schedule("c", "think", every="1h", budget="0/1d")
