"""Each page's everyday use."""

import re
from datetime import UTC, datetime

import pytest
from playwright.async_api import expect
from pydantic_ai import ModelResponse, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from dispatcher.llm import needs_approval
from dispatcher.testing import Harness
from tests.dashboard import shop
from tests.dashboard.browser.looking import ONE_LOOP, button, card, refreshed
from tests.dashboard.shop import MARKUP, Order

pytestmark = ONE_LOOP


async def test_the_overview_says_what_is_late_by_the_clock_of_redis(page, app, redis_url):
    async with Harness(app, start=datetime(2031, 1, 1, tzinfo=UTC), url=redis_url) as clock:
        await app.enqueue("unheard-of")
        await clock.advance("3h")
        await page.goto(app.address)
        await expect(page.locator(".tile", has_text="Longest wait")).to_contain_text("3h")
        await expect(card(page, "Queues")).to_contain_text(re.compile("unheard-of.*no worker"))
        await expect(card(page, "Lateness").locator("line.dashed")).to_have_count(1)
        await page.goto("about:blank")


async def test_a_schedule_is_paused_and_resumed_by_keyboard_alone(page, app):
    await app.schedules.put("eu/close #1?", "charge", cron="0 2 * * *")
    await app.schedules.put("other", "charge", cron="0 2 * * *")
    await page.goto(app.address)
    await expect(page.locator(".attention .bad").first).to_be_visible()

    await page.keyboard.press("5")
    await expect(page.get_by_role("link", name="other")).to_be_visible()
    await page.keyboard.press("/")
    await page.keyboard.type("eu/")
    await refreshed(page)  # which must take neither the text nor the focus
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("link", name="other")).to_be_hidden()
    for _ in "Search", "Clear", "the schedule", "Pause":
        await page.keyboard.press("Tab")
    await page.keyboard.press("Enter")

    await expect(button(page, "Resume eu/close #1?")).to_be_focused()
    assert [each.paused for each in await app.schedules.list()] == [True, False]
    await page.keyboard.press("Enter")
    await expect(button(page, "Pause eu/close #1?")).to_be_focused()
    assert not (await app.schedules.get("eu/close #1?")).paused


async def test_triggered_and_backfilled_runs_reach_the_timeline(page, app):
    app.is_broken = False
    await app.schedules.put("nightly", "charge", cron="0 2 * * *", after="1d")
    await page.goto(f"{app.address}#/schedule?id=nightly")
    await button(page, "Trigger nightly").click()
    await button(page, "Trigger").dblclick()
    await expect(page.get_by_text("Queued a run of nightly.")).to_be_visible()
    await button(page, "Backfill nightly").click()
    await page.get_by_label("From (UTC)").fill("2020-01-01T02:00")
    await page.get_by_label("To (UTC)").fill("2020-01-03T01:59")
    await button(page, "Run 2 slots").click()
    await expect(page.get_by_text("Queued 2 runs of nightly.")).to_be_visible()
    await app.run_until_idle()

    await expect(page.get_by_role("img", name="3 succeeded; 5 slots ahead")).to_be_visible()
    await expect(card(page, "Next slots").get_by_text("07:30:00 +05:30")).to_have_count(5)
    await button(page, "Local time").click()
    await expect(card(page, "Next slots").get_by_text("07:30:00")).to_have_count(0)
    await expect(card(page, "Next slots").get_by_text("02:00:00 UTC")).to_have_count(5)
    fired = [str(run.fire_time) for run in await app.runs.list(schedule="nightly")]
    assert sorted(fired)[:2] == ["2020-01-01 02:00:00+00:00", "2020-01-02 02:00:00+00:00"]


async def test_a_failed_run_shows_markup_as_text_and_is_retried(page, app):
    run = await app.enqueue("charge", {"note": MARKUP, "card": 2**63 - 1})
    await app.run_until_idle()
    await page.goto(app.address)
    await expect(card(page, "Failures")).to_contain_text(MARKUP)
    await page.get_by_role("link", name="1 failed", exact=True).click()
    await page.get_by_role("link", name=run.id).click()

    await expect(card(page, "Arguments")).to_contain_text(f'"note": "{MARKUP}"')
    await expect(card(page, "Arguments")).to_contain_text('"card": 9223372036854775807')
    await expect(card(page, "Error")).to_contain_text("raise Fail(note)")
    await expect(page.locator("main img, main b")).to_have_count(0)

    app.is_broken = False
    await button(page, f"Retry run {run.id}").click()
    await expect(page.locator(".heading .badge")).to_have_text("waiting")
    await app.run_until_idle()
    assert await run.result() == MARKUP
    await expect(card(page, "Result")).to_contain_text(MARKUP)
    await expect(page.locator("summary")).to_contain_text("Attempt 1")


async def test_bulk_acts_ask_first_and_touch_only_the_chosen_runs(page, app):
    async def totals():
        return (await app.status()).runs

    runs = await shop.enqueue_many(app, "charge", [{"card": n} for n in range(520)])
    spared = await app.enqueue("export")
    await page.goto(f"{app.address}#/runs?status=waiting&task=charge")
    await button(page, "Cancel all that match").click()
    await expect(button(page, "Cancel 520 runs")).to_be_visible()
    await page.keyboard.press("Escape")
    await refreshed(page)
    assert (await totals())["cancelled"] == 0

    await button(page, "Cancel all that match").click()
    await button(page, "Cancel 520 runs").click()
    await expect(page.get_by_text("Cancelled 520 runs.")).to_be_visible()
    assert (await totals())["cancelled"] == 520
    assert await spared.status() == "waiting"

    await page.get_by_role("link", name="cancelled 520").click()
    await page.get_by_role("link", name="Next page").click()
    await expect(page.get_by_role("link", name="First page")).to_be_visible()
    ids = (await page.locator("td a.id").all_text_contents())[:3]
    for id in ids:
        await page.get_by_label(f"Select run {id}").check()
    await app.runs.retry(ids[0])  # someone else is quicker
    await button(page, "Retry selected").click()
    await button(page, "Retry 3 runs").click()
    await expect(page.get_by_text(f"back in the queue. Run {ids[0]} is waiting.")).to_be_visible()
    assert {run.id for run in runs if await run.status() == "waiting"} == set(ids)


async def test_a_running_run_shows_its_progress_and_is_cancelled(page, app):
    run = await app.enqueue("export")
    async with shop.running(app.serve()):
        await page.goto(f"{app.address}#/run?id={run.id}")
        await expect(card(page, "Run")).to_contain_text("3 of 8")
        await button(page, f"Cancel run {run.id}").click()
        await button(page, "Cancel 1 run").click()
        await expect(page.locator(".heading .badge")).to_have_text("cancelled")


async def test_a_durable_run_shows_its_timeline_and_leads_to_its_children(page, app, redis_url):
    app.is_broken = False
    async with Harness(app, start=datetime(2031, 1, 1, tzinfo=UTC), url=redis_url) as clock:
        await app.enqueue("charge")
        run = await app.enqueue("refund", {"note": MARKUP})
        await clock.advance("4h")
        await page.goto(f"{app.address}#/run?id={run.id}")

        rows = card(page, "Steps and waits").locator("tbody tr")
        await expect(rows.locator(".badge")).to_have_text(["succeeded"] * 3 + ["waiting"])
        await expect(rows.first).to_contain_text(MARKUP)
        await expect(rows.last).to_contain_text("ends in 2d 21h")
        await expect(card(page, "Run")).to_contain_text(f"waiting for Invoice on {MARKUP}")
        await expect(page.locator("main img, main b")).to_have_count(0)
        bars = [
            [round(float((await bar.get_attribute(name)).rstrip("%"))) for name in ("x", "width")]
            for bar in await rows.locator("rect").all()
        ]
        assert bars == [[0, 0], [0, 25], [25, 0], [25, 75]]

        await rows.get_by_role("link", name="charge").click()
        await expect(page.get_by_label("Parent")).to_have_value(run.id)
        await expect(page.locator("td a.id")).to_have_count(2)
        await page.goto("about:blank")


async def test_tool_calls_are_approved_and_refused_on_the_runs_page(page, app):
    sent, told = [], []

    def send(text: str) -> None:
        sent.append(text)

    def model(messages, info):
        if len(messages) == 1:
            calls = [ToolCallPart("send", {"text": text}) for text in (MARKUP, "second")]
            return ModelResponse(calls)
        told.extend(part.content for part in messages[-1].parts)
        return ModelResponse([ToolCallPart(info.output_tools[0].name, {"note": "done"})])

    app.agent("clerk").publishes(Order).model(FunctionModel(model)).tools(needs_approval(send))
    run = await app.enqueue("clerk")
    await app.run_until_idle()
    await page.goto(f"{app.address}#/run?id={run.id}")

    waiting = card(page, "Waiting for approval")
    await waiting.locator("[data-key]", has_text="second").get_by_text("Deny").click()
    await page.get_by_label("What to tell the model").fill("too rude")
    await button(page, "Deny").click()
    await expect(waiting.locator("[data-key]")).to_have_count(1)
    await expect(page.locator("main img, main b")).to_have_count(0)
    await button(page, "Approve send").click()
    await button(page, "Approve").click()
    await expect(waiting).to_have_count(0)
    await app.run_until_idle()
    assert (sent, told) == ([MARKUP], [None, "too rude"])


async def test_a_long_record_shows_its_latest_steps(page, app):
    run = await app.enqueue("refund", {"note": "check", "checks": 300})
    await app.run_until_idle()
    await page.set_viewport_size({"width": 340, "height": 700})
    await page.goto(f"{app.address}#/run?id={run.id}")

    steps = card(page, "Steps and waits")
    await expect(steps).to_contain_text("The first 101 are not shown.")
    await expect(steps.locator("tbody tr").last).to_contain_text("sleep")
    assert await page.evaluate("document.documentElement.scrollWidth") == 340


async def test_the_blackboard_is_followed_by_type_and_by_correlation(page, app):
    await app.publish(Order(note=MARKUP), correlation_id="first")
    await app.publish(Order(note="plain"), correlation_id="second")
    await app.run_until_idle()
    await page.goto(f"{app.address}#/blackboard")
    rows = card(page, "Artifacts").locator("tbody tr")
    await expect(rows).to_have_count(4)
    await expect(page.get_by_label("billing consumes Order and publishes Invoice")).to_be_visible()

    await page.get_by_label("The type Invoice").click()
    await expect(rows).to_have_count(2)
    await page.get_by_role("link", name="first", exact=True).click()
    await expect(rows.locator("td.main")).to_have_text(["Invoice", "Order"])
    await rows.first.locator("summary").click()
    await expect(rows.first.locator("pre")).to_contain_text(f'"note": "{MARKUP}"')


@pytest.mark.parametrize("is_busy", [False, True], ids=["empty", "busy"])
async def test_every_page_fits_a_phone(page, app, is_busy):
    sections = "failures", "queues", "runs", "schedules", "blackboard", "cadence"
    pages = {name: name.title() for name in sections}
    pages |= {"start?task=ship": "Start a run", "schedule-form": "New schedule"}
    if is_busy:
        long = "W" * 200
        await app.schedules.put(long, "charge", {"note": long}, every="1h")
        await app.publish(Order(note=long), tags={long[:100]}, correlation_id=long)
        await app.enqueue(long)
        await app.run_until_idle()
        (failed,) = await app.runs.list(status="failed")
        pages |= {f"schedule?id={long}": long, f"run?id={failed.id}": "charge"}
    await page.set_viewport_size({"width": 340, "height": 700})
    for address, title in {"": "Overview", **pages, "nowhere": "Not found"}.items():
        await page.goto(f"{app.address}#/{address}")
        await expect(page.locator("h1")).to_have_text(title)
        assert await page.evaluate("document.documentElement.scrollWidth") == 340, address


async def test_it_says_when_redis_is_away_and_recovers(page, proxy, namespace):
    app = shop.build(proxy.url, namespace, resend_for="100ms")
    alert = page.get_by_role("alert")
    async with shop.dashboard_of(app) as address:
        await app.schedules.put("before", "charge", every="1h")
        await page.goto(f"{address}#/schedules")
        await expect(page.get_by_role("link", name="before")).to_be_visible()
        proxy.refuse()
        await expect(alert).to_contain_text("Redis is away.")
        await expect(page.get_by_role("link", name="before")).to_be_visible()
        proxy.heal()
        await expect(alert).to_be_hidden()
    await expect(alert).to_contain_text("The dashboard's server does not answer.")
