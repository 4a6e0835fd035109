"""The pages show what has happened, and are green only when all is well."""

import asyncio
import re

from playwright.async_api import expect

from dispatcher import Budget, Cadence, Client, Context
from dispatcher.testing import Harness
from tests.dashboard import shop
from tests.dashboard.browser.looking import (
    ONE_LOOP,
    START,
    button,
    card,
    field,
    link,
    refresh,
    rows,
)
from tests.dashboard.shop import MARKUP, Order

pytestmark = ONE_LOOP


def attention(page):
    return page.get_by_role("list", name="Needs attention")


async def test_the_overview_is_green_until_runs_wait_to_retry(page, own_redis):
    app = shop.build(own_redis.url, "shop", drain=0)
    async with shop.dashboard_of(app) as address, shop.running(app.serve()):
        await page.goto(address)
        await expect(attention(page)).to_contain_text("The append-only file is off")
        with own_redis.client() as redis:
            redis.config_set("appendonly", "yes")
        await expect(attention(page)).to_have_text("Nothing needs attention.")
        await shop.enqueue_many(app, "mail", [{"to": n} for n in range(200)])
        await expect(card(page, "Failures")).to_contain_text("200 retrying")
        await expect(attention(page).locator(".good")).to_have_count(0)
        await expect(attention(page)).to_contain_text("mail")
        await link(page, "200 retrying").click()
        await expect(rows(page).first).to_contain_text("the relay refused message")
        await expect(rows(page).first).to_contain_text("waiting to retry")


async def test_failures_of_six_minutes_ago_still_need_attention(page, app, redis_url):
    async with Harness(app, start=START, url=redis_url) as clock:
        await app.enqueue("charge", {"note": "declined"})
        await clock.advance("6m")
        await page.goto(app.address)
        await expect(attention(page).locator('a[href="#/failures"]')).to_be_visible()
        await expect(card(page, "Failures")).to_contain_text(re.compile("declined.*6m"))
        await page.goto("about:blank")


async def test_the_wait_behind_a_concurrency_key_shows(page, app, redis_url):
    @app.task(concurrency_key="tenant", max_concurrency=1)
    async def report(ctx: Context, tenant: str) -> None:
        await clock.sleep("1h")

    async with Harness(app, start=START, url=redis_url) as clock:
        await report.enqueue_many([{"tenant": "a"}] * 621)
        await clock.advance("75s")
        await page.goto(app.address)
        await expect(page.locator(".tile", has_text="Longest wait")).to_contain_text("1m 15s")
        await expect(rows(card(page, "Queues")).first).to_contain_text("620")
        await expect(attention(page)).to_contain_text("report")
        await page.goto("about:blank")


async def test_failures_and_backlogs_come_largest_first_with_a_way_to_the_rest(page, app):
    await shop.enqueue_many(app, "charge", [{"note": f"card {n} declined"} for n in range(520)])
    await app.run_until_idle()
    for _ in range(7):
        await app.publish(Order(note="unbillable"))
    await app.run_until_idle()
    for number in range(16):
        for _ in range(9 if number == 15 else 2):
            await app.enqueue(f"unserved-{number:02}")
    await page.goto(app.address)

    groups = rows(card(page, "Failures"))
    await expect(groups).to_have_text([re.compile("charge.*520"), re.compile("billing.*7 failed")])
    await expect(rows(card(page, "Queues")).first).to_contain_text("unserved-15")
    await button(page, "Retry these failed runs of billing").click()
    await expect(page.get_by_role("dialog")).to_contain_text("no such customer")
    await button(page, "Retry 7 runs").click()
    await expect(groups.filter(has_text="520 failed")).to_have_count(1)
    await expect(page.get_by_text("Put 7 runs back in the queue.")).to_be_visible()
    assert (await app.status()).runs["failed"] == 520

    await card(page, "Queues").get_by_role("link", name="All").click()
    await expect(rows(card(page, "Tasks")).filter(has_text="unserved")).to_have_count(16)


async def test_cadence_shows_the_sleeps_that_a_webhook_cut_short(page, app, redis_url):
    async with Harness(app, start=START, url=redis_url) as clock:
        await clock.advance("7m")  # a sleep of 90 s, and one of 330 s
        for _ in range(20):
            await clock.advance("1s")
            await app.wake("watch", reason=MARKUP)
            await clock.advance()
        await page.goto(f"{app.address}#/cadence")

        latest = rows(card(page, "Latest sleeps")).first.locator("td")
        await expect(latest).to_contain_text(["05:37:20 +05:30", "1s", "5m 30s", "warm", MARKUP])
        await expect(page.locator(".tile", has_text="warm cache")).to_contain_text("95%")
        chart = card(page, "Sleep before each wake")
        await expect(chart.locator("circle.good")).to_have_count(21)
        await expect(chart.locator("circle.bad")).to_contain_text("5m 30s until its own timer")
        costly, lifetime, warm = [
            float((await chart.locator(shape).first.get_attribute(name)).rstrip("%"))
            for shape, name in [("circle.bad", "cy"), (".rule", "y1"), ("circle.good", "cy")]
        ]
        assert costly < lifetime < warm  # 330 s, 300 s and 90 s, from the top
        await page.goto("about:blank")


async def test_a_short_sleep_is_cold_if_the_last_model_call_is_old(page, app, redis_url):
    @app.task
    async def poll(ctx: Context) -> None:
        if ctx.timer_iteration == 0:
            ctx.record_usage({"input_tokens": 1, "output_tokens": 1}, model="small")
        ctx.schedule_followup("4m", reason="again")

    app.schedule("poll", poll, cadence=Cadence())
    async with Harness(app, start=START, url=redis_url) as clock:
        await clock.advance("13m")
        await page.goto(f"{app.address}#/cadence?id=poll")
        badges = card(page, "Latest sleeps").locator(".badge")
        await expect(badges).to_have_text(["cold", "costly", "warm"])
        await page.goto("about:blank")


async def test_the_ledger_has_money_totals_and_budgets_without_the_apps_code(
    page, redis_url, namespace
):
    app = shop.build(redis_url, namespace, prices={"small": {"input": 1000, "output": 4000}})

    @app.task(budget=Budget(5, per="1d"))
    async def draft(ctx: Context) -> None:
        ctx.record_usage({"input_tokens": 2000, "output_tokens": 1000}, model="small")

    async with app, shop.dashboard_of(Client(redis_url, namespace=namespace)) as address:
        for _ in range(2):
            await draft.enqueue()
            await app.run_until_idle()
        await page.goto(f"{address}#/cadence?scope=all")

        money = sum(row.cost for row in await app.ledger())
        total = card(page, "Ledger").locator("tfoot")
        await expect(total.locator('[data-label="Money"]')).to_have_text(f"{money:.2f}")
        await expect(total.locator('[data-label="Output tokens"]')).to_have_text("1,050")
        await expect(total.locator('[data-label="Prompt tokens"]')).to_have_text("3,000")
        budget = rows(card(page, "Budgets")).locator("td")
        await expect(budget).to_contain_text(["draft", "6.00 of 5.00", "1d", "spent", "1"])


async def test_a_consumer_whose_own_worker_is_down_shows_its_lag(page, app):
    async with shop.running(app.serve(queues=["post"])):
        for _ in range(3):
            await app.publish(Order(note="plain"))
        await page.goto(f"{app.address}#/blackboard")
        lag = re.compile("3 runs waiting, the oldest for .*: no live worker takes its task")
        await expect(card(page, "Types")).to_contain_text(lag)
        await expect(card(page, "Types")).not_to_contain_text("up to date")


async def test_a_correlations_trail_has_the_run_that_failed_and_no_other(page, app):
    for correlation_id in 'order "7"', 'order "7" again':
        await app.publish(Order(note="unbillable"), correlation_id=correlation_id)
    await app.run_until_idle()
    await page.goto(f"{app.address}#/blackboard")
    await expect(card(page, "Types")).to_contain_text("2 runs failed")
    await link(page, 'order "7"').click()
    trail = rows(card(page, "Unfinished runs of this correlation"))
    await expect(trail).to_have_text([re.compile("billing.*failed.*no such customer")])


async def test_the_blackboard_says_when_it_has_not_counted_every_failure(page, app):
    await app.publish_many([Order(note="unbillable")] * 3)
    await app.run_until_idle()

    async def read_fewer(route):
        await route.continue_(url=route.request.url.replace("most=5000", "most=2"))

    await page.route(re.compile("v1/failures"), read_fewer)
    await page.goto(f"{app.address}#/blackboard")
    await expect(page.locator(".callout")).to_contain_text("among the newest 2 runs only")


async def test_a_failing_watch_and_a_reminder_show_on_their_schedule(page, app):
    await app.schedules.put(
        "guard", "ship", {"parcel": 1, "secret": "s"}, cron="@yearly", watch="charge"
    )
    await app.run_until_idle()
    await page.goto(f"{app.address}#/schedule?id=guard")
    await expect(page.locator(".heading .badge")).to_have_text("watch failing")
    await expect(card(page, "Watch")).to_contain_text("1 look in a row")
    await button(page, "Wake guard").click()
    await field(page, "Reason").fill(MARKUP)
    await field(page, "Delay").fill("soon")
    await button(page, "Wake").click()
    await expect(field(page, "Delay")).to_have_attribute("aria-invalid", "true")
    await field(page, "Delay").fill("20m")
    await button(page, "Wake").click()
    await expect(card(page, "Reminders")).to_contain_text(MARKUP)


async def test_a_server_that_hangs_does_not_leave_the_page_looking_fresh(page, app):
    await page.goto(app.address)
    await expect(attention(page)).to_be_visible()
    may_answer = asyncio.Event()

    async def hang(route):
        await may_answer.wait()
        await route.continue_()

    await page.route("**/v1/health", hang)
    await refresh(page)
    note = page.get_by_text("Waiting for the server. What you see is from")
    await expect(note).to_be_visible()
    may_answer.set()
    await expect(note).to_be_hidden()
    await page.unroute_all(behavior="wait")
