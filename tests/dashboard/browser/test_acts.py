"""An act says what it will touch, touches that, and says what is still pending."""

import asyncio
import re
import threading
from datetime import timedelta

import pytest
from playwright.async_api import expect

from dispatcher import Context
from dispatcher.testing import Harness
from tests.dashboard import shop
from tests.dashboard.browser.looking import (
    ONE_LOOP,
    START,
    button,
    card,
    field,
    refresh,
    rows,
)
from tests.dashboard.shop import MARKUP, Order

pytestmark = ONE_LOOP


def question(page):
    return page.get_by_role("dialog")


async def fail(app, cards):
    runs = [await app.enqueue("charge", {"note": "declined", "card": card}) for card in cards]
    await app.run_until_idle()
    return runs


async def test_a_cancelled_def_run_is_stopping_until_its_handler_returns(page, app):
    may_return = threading.Event()

    @app.task
    def crunch(ctx: Context) -> None:
        may_return.wait(60)

    run = await crunch.enqueue()
    async with shop.running(app.serve()):
        try:
            await page.goto(f"{app.address}#/run?id={run.id}")
            await expect(page.locator(".heading .badge")).to_have_text("running")
            await button(page, f"Cancel run {run.id}").click()
            await button(page, "Cancel 1 run").click()
            await expect(page.get_by_role("status")).to_contain_text("1 run told to stop")
            await expect(page.get_by_role("status")).not_to_contain_text("Cancelled")
            await expect(page.locator("main .callout")).to_contain_text("its handler has not yet")
        finally:
            may_return.set()
        await expect(page.locator(".heading .badge")).to_have_text("cancelled")
        await expect(page.locator("main .callout")).to_have_count(0)


async def test_a_cancelled_run_says_that_its_worker_is_dead(page, app, redis_url):
    @app.task
    async def linger(ctx: Context) -> None:
        await clock.sleep("1h")

    async with Harness(app, start=START, url=redis_url) as clock:
        run = await linger.enqueue()
        await clock.advance("1s")
        await clock.outage("1m")
        await run.cancel()
        await page.goto(f"{app.address}#/run?id={run.id}")
        await expect(page.locator("main .callout")).to_contain_text("its worker is dead")
        await page.goto("about:blank")


async def test_a_wake_and_a_trigger_are_pending_until_they_have_happened(page, app):
    await app.run_until_idle()
    await app.schedules.pause("watch")
    await page.goto(f"{app.address}#/schedule?id=watch")
    for verb, why in ("Wake", "the schedule is paused"), ("Trigger", "no worker is alive"):
        await button(page, f"{verb} watch").click()
        await expect(question(page)).to_contain_text(f"It will have to wait: {why}.")
        await button(page, verb).click()
    wake = "1 wake pending (woken from the dashboard): the schedule is paused."
    pending = page.locator("main .callout")
    await expect(pending).to_have_text(
        [wake, "1 requested run has not started: no worker is alive."]
    )

    await app.run_until_idle()
    await refresh(page)
    await expect(pending).to_have_text([wake])
    await app.schedules.resume("watch")
    await app.run_until_idle()
    await refresh(page)
    await expect(pending).to_have_count(0)


@pytest.mark.parametrize("by", ["pointer", "focus"])
async def test_a_list_stands_still_under_the(page, app, by):
    *_, aimed_at = await fail(app, [1])
    await page.goto(f"{app.address}#/runs?status=failed")
    retry = button(page, f"Retry run {aimed_at.id}")
    await (retry.hover() if by == "pointer" else retry.focus())
    await fail(app, [2, 3])
    await refresh(page)
    await expect(page.get_by_text("stands still until you leave it")).to_be_visible()

    for _ in range(2):  # the second must not meet a row that has moved up
        if by == "pointer":
            await page.mouse.down()
            await page.mouse.up()
        else:
            await page.keyboard.press("Enter")
        await expect(page.locator("tr.gone")).to_have_count(1)
    assert [run.id for run in await app.runs.list(status="waiting", task="charge")] == [aimed_at.id]

    await page.locator("h1").click()
    await expect(rows(page)).to_have_count(2)
    await expect(page.locator("tr.gone")).to_have_count(0)


async def test_a_row_stays_under_the_pointer_when_what_is_above_it_changes(page, app):
    await fail(app, [1])
    await page.goto(app.address)
    retry = button(page, "Retry these failed runs of charge")
    await retry.hover()
    top = (await retry.bounding_box())["y"]
    note = page.locator(".attention li", has_text="paused")
    for change, notes in (app.queues.pause, 1), (app.queues.resume, 0):
        await change("post")
        await refresh(page)
        await expect(note).to_have_count(notes)
        assert (await retry.bounding_box())["y"] == pytest.approx(top, abs=1.5)


async def test_retrying_an_at_most_once_run_that_had_started_asks_and_says_why(page, app):
    started = asyncio.Event()

    @app.task(delivery="at-most-once")
    async def pay(ctx: Context) -> None:
        started.set()
        await asyncio.Event().wait()

    run = await pay.enqueue()
    async with shop.running(app.serve()):
        await started.wait()
        await run.cancel()
        await page.goto(f"{app.address}#/runs?status=cancelled")
        for name in f"Retry run {run.id}", "Retry all cancelled":
            await button(page, name).click()
            await expect(question(page)).to_contain_text(
                "This run had started, and is at-most-once"
            )
            await button(page, "Go back").click()
        assert await run.status() == "cancelled"


@pytest.mark.parametrize("how", ["all failed", "selected"])
async def test_a_bulk_retry_keeps_the_order_of_enqueueing(page, app, how):
    await fail(app, range(30))
    app.is_broken = False
    await page.goto(f"{app.address}#/runs?status=failed")
    if how == "selected":
        await page.get_by_role("checkbox", name="Select this page").check()
    await button(page, f"Retry {how}").click()
    await button(page, "Retry 30 runs").click()
    await expect(page.get_by_text("Put 30 runs back in the queue.")).to_be_visible()
    await app.run_until_idle()
    assert app.charged == list(range(30))


async def test_retry_all_names_and_uses_the_filter_on_screen_without_enter(page, app):
    await app.publish(Order(note="unbillable"))
    await fail(app, range(3))
    await page.goto(f"{app.address}#/runs?status=failed")
    await button(page, "Retry all failed").click()
    await expect(question(page).locator("dd")).to_have_text(["failed", "every task"])
    await button(page, "Go back").click()

    await field(page, "Task").fill("billing")
    await button(page, "Retry all failed").click()
    await expect(question(page).locator("dd")).to_have_text(["failed", "billing"])
    await expect(rows(page)).to_have_count(1)
    await button(page, "Retry 1 run").click()
    await expect(page.get_by_text("Put 1 run back in the queue.")).to_be_visible()
    assert {run.task for run in await app.runs.list(status="failed")} == {"charge"}


async def test_a_backfill_lists_its_slots_in_the_schedules_zone_and_is_stopped(page, app):
    await app.schedules.put("close", "charge", at="00:30", timezone="Asia/Tokyo", after="1d")
    await app.schedules.backfill("close", "2020-12-22 00:00", "2020-12-22 01:00")
    await app.run_until_idle()
    await page.goto(f"{app.address}#/schedule?id=close")
    await button(page, "Backfill close").click()
    start, end = field(page, "From (Asia/Tokyo)"), field(page, "To (Asia/Tokyo)")
    await start.fill("2020-12-25T00:00")
    await end.fill("2020-12-24T23:59")
    await expect(question(page).get_by_role("alert")).to_contain_text("From (Asia/Tokyo): ")
    await expect(end).to_have_value("2020-12-24T23:59")

    await start.fill("2020-12-22T00:00")
    await expect(question(page).locator("li")).to_have_text(
        [
            "2020-12-22 00:30:00 +09:00 failed not run again",
            "2020-12-23 00:30:00 +09:00",
            "2020-12-24 00:30:00 +09:00",
        ]
    )
    await button(page, "Run 2 slots").click()
    await expect(page.locator(".callout.info")).to_contain_text("2 slots to go, from 2020-12-23")
    await button(page, "Stop the backfill").click()
    await button(page, "Stop it").click()
    await expect(page.locator(".callout.info")).to_have_count(0)
    stopped = await app.runs.list(status="cancelled")
    assert sorted(f"{run.fire_time:%d %H:%M}" for run in stopped) == ["22 15:30", "23 15:30"]


async def test_missed_slots_are_backfilled_from_their_event_or_as_shown(page, app, redis_url):
    app.schedule("tick", "charge", every="1m", missed_run_policy="skip", grace="1s")
    async with Harness(app, start=START + timedelta(milliseconds=789), url=redis_url) as clock:
        await clock.advance("1s")
        await clock.outage("9m30s")
        await clock.advance("1s")
        await page.goto(f"{app.address}#/schedule?id=tick")
        event = rows(card(page, "Events")).filter(has_text="slots missed")
        shown = re.search("9 slots from (.*) UTC to (.*) UTC", await event.text_content())

        await button(page, "Backfill tick").click()
        for label, time in zip(("From (UTC)", "To (UTC)"), shown.groups(), strict=True):
            await field(page, label).fill(time.replace(" ", "T").removesuffix(":00"))
        await expect(button(page, "Run 9 slots")).to_be_enabled()
        await button(page, "Go back").click()

        await button(event, "Backfill these").click()
        await button(page, "Run 9 slots").click()
        await expect(page.get_by_text("Queued 9 runs of tick.")).to_be_visible()
        await page.goto("about:blank")


@pytest.mark.parametrize("what", ["queue post", "task ship"])
async def test_pausing_and_resuming_the(page, app, what):
    await app.run_until_idle()
    run = await app.enqueue("ship", {"parcel": 1, "secret": "s"})
    await page.goto(f"{app.address}#/queues")
    await button(page, f"Pause the {what}").click()
    await expect(question(page)).to_contain_text("It has 1 waiting run, 1 of them due.")
    await field(page, "Reason (optional)").fill(MARKUP)
    await button(page, "Pause").click()
    await expect(rows(card(page, "Tasks")).filter(has_text="ship")).to_contain_text(MARKUP)
    await app.run_until_idle()
    assert app.shipped == []

    await page.goto(f"{app.address}#/run?id={run.id}")
    await expect(card(page, "Run")).to_contain_text("paused")
    await page.go_back()
    await button(page, f"Resume the {what}").click()
    await button(page, "Resume").click()
    await expect(button(page, f"Pause the {what}")).to_be_visible()
    await app.run_until_idle()
    assert len(app.shipped) == 1
