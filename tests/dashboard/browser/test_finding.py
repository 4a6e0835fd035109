"""Finding a run or a schedule, and keeping one's place meanwhile."""

import asyncio
import re

from playwright.async_api import expect

from dispatcher.testing import Harness
from dispatcher.web.dashboard import runs as run_routes
from tests.dashboard import shop
from tests.dashboard.browser.looking import (
    ONE_LOOP,
    START,
    button,
    card,
    field,
    link,
    refreshed,
    rows,
)
from tests.dashboard.shop import MARKUP

pytestmark = ONE_LOOP


def ids(page):
    return page.locator("td a.id")


async def search(page, text):
    await field(page, "Search").fill(text)
    await page.keyboard.press("Enter")


async def test_one_box_finds_a_run_by_key_argument_error_time_or_id(page, app, redis_url):
    async with Harness(app, start=START, url=redis_url) as clock:
        await shop.enqueue_many(app, "charge", [{"note": "other"}] * 120)
        await clock.advance("10m")
        wanted = await app.enqueue("charge", {"note": MARKUP, "card": 4242}, key="order-7")
        await clock.advance("10m")
        await app.enqueue("ship", {"parcel": 1, "secret": "card 4242"})
        await page.goto(f"{app.address}#/runs")

        for text in "order-7", "4242", MARKUP.upper(), "2031-01-01 05:40", "2031-01-01T00:10:00Z":
            await expect(ids(page)).to_have_count(50)
            await search(page, text)
            await expect(ids(page)).to_have_text([wanted.id])
            await expect(page.locator("main img, main b")).to_have_count(0)
            await link(page, "Clear").click()
            assert await field(page, "Search").input_value() == ""

        await field(page, "From").fill("teatime")
        await search(page, "2031-01-01")
        await expect(page.get_by_role("alert")).to_contain_text("From: ")
        await expect(field(page, "From")).to_have_value("teatime")
        await search(page, wanted.id)
        await expect(page.locator(".heading code")).to_have_text(wanted.id)
        await page.goto("about:blank")


async def test_a_long_search_shows_its_progress_and_is_stopped_and_resumed(page, app, monkeypatch):
    monkeypatch.setattr(run_routes, "SEARCH_SECONDS", 0)
    await shop.enqueue_many(app, "charge", [{}] * 5000)
    wanted = await app.enqueue("charge", {"note": "needle"}, delay="1h")
    may_go_on, slices = asyncio.Event(), []

    async def hold_later_slices(route):
        slices.append(route.request.url)
        await may_go_on.wait()
        await route.continue_()

    await page.route(re.compile("api/runs.*cursor="), hold_later_slices)
    await page.goto(f"{app.address}#/runs?q=needle&task=charge")
    await expect(page.locator(".scan")).to_contain_text(re.compile(r"Searched [\d,]+ of 5,001"))
    await button(page, "Stop").click()
    may_go_on.set()
    await refreshed(page)
    await expect(page.locator(".scan")).to_contain_text("Stopped after")
    assert len(slices) <= 1

    await button(page, "Go on").click()
    await expect(ids(page)).to_have_text([wanted.id])
    await expect(button(page, "Search again")).to_be_visible()
    await wanted.cancel()
    await expect(rows(page).locator(".badge")).to_have_text("cancelled")


async def test_back_and_paging_keep_the_place_and_the_input(page, app):
    await shop.enqueue_many(app, "charge", [{}] * 160)
    await page.goto(f"{app.address}#/runs?status=waiting")
    await field(page, "Task").fill("half-typed")
    firsts = []
    for _ in range(2):
        firsts.append(await ids(page).first.text_content())
        await link(page, "Next page").click()
        await expect(ids(page).first).not_to_have_text(firsts[-1])
        assert await page.evaluate("scrollY") == 0
    await link(page, "Previous page").click()
    await expect(ids(page).first).to_have_text(firsts[1])

    await ids(page).nth(30).scroll_into_view_if_needed()
    place = await page.evaluate("scrollY")
    assert place > 500
    await ids(page).nth(30).click()
    await expect(page.locator("h1")).to_have_text("charge")
    await page.go_back()
    await expect(ids(page).nth(30)).to_be_focused()
    assert await page.evaluate("scrollY") == place
    await expect(field(page, "Task")).to_have_value("half-typed")


async def test_schedules_are_searched_and_filtered_and_a_late_one_is_not_green(
    page, app, redis_url
):
    async with Harness(app, start=START, url=redis_url) as clock:
        for number in range(60):
            await app.schedules.put(f"tenant-{number:02}", "export", cron="0 0 1 6 *")
        await app.schedules.put("x/Send-INVOICES", "charge", cron="*/10 * * * *")
        await app.schedules.put("y-unserved", "unheard-of", at="2031-01-01T00:02Z")
        await app.schedules.pause("tenant-57")
        await clock.advance("1m")
        await clock.outage("1h")
        await clock.advance("1s")
        names = page.locator("td.main a")
        await page.goto(f"{app.address}#/schedules")

        await link(page, "Paused").click()
        await expect(names).to_have_text(["tenant-57"])
        await link(page, "Missed slots").click()
        await expect(names).to_contain_text(["x/Send-INVOICES"])
        await link(page, "Late").click()
        await expect(names).to_have_text(["y-unserved"])
        await expect(rows(page).locator(".badge")).to_have_text(["late"])
        await link(page, "All").click()
        await field(page, "Id or task").fill("invoices")
        await page.keyboard.press("Enter")
        await expect(names).to_have_text(["x/Send-INVOICES"])

        await names.click()
        await expect(card(page, "Timeline")).to_be_visible()
        await expect(page.get_by_text("History is cut")).to_have_count(0)
        await clock.advance("5h")
        await expect(page.get_by_text("History is cut: these are the latest 20")).to_be_visible()
        await page.goto("about:blank")
