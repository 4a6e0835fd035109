"""Forms: starting a run, making a schedule, and signing in."""

import re

from playwright.async_api import expect

from tests.dashboard import shop
from tests.dashboard.browser.looking import ONE_LOOP, button, card, field, link
from tests.dashboard.shop import Address

pytestmark = ONE_LOOP


SECRET = "hunter2-hunter2"


async def test_a_run_is_started_from_its_schema_and_errors_name_their_fields(page, app):
    await app.run_until_idle()
    await page.goto(f"{app.address}#/runs")
    await link(page, "Start a run").click()
    await page.locator("form.form").get_by_label("Task").fill("ship")
    await page.keyboard.press("Tab")
    await expect(
        page.get_by_text("Its number. (required, whole number, at least 1)")
    ).to_be_visible()
    await field(page, "parcel").fill("0")
    await field(page, "secret").fill(SECRET)
    await page.locator('[name="args.speed"]').select_option(label="fast")
    await page.locator('[name="args.insured"]').select_option(label="true")
    address = page.locator('[name="args.to"]')
    await address.fill("{street")
    await button(page, "Start the run").click()
    await expect(page.get_by_role("alert")).to_contain_text("to: is not valid JSON")

    await address.fill('{"floor": 2}')
    await button(page, "Start the run").click()
    problems = [re.compile("^parcel: .* 1$"), "to.street: Field required"]
    await expect(page.get_by_role("alert")).to_have_text(problems)
    await expect(field(page, "parcel")).to_be_focused()

    await link(page, "Queues").click()
    await expect(page.locator("h1")).to_have_text("Queues")
    await page.go_back()
    await field(page, "parcel").fill(str(2**63 - 1))
    await address.fill('{"street": "High St"}')
    await button(page, "Start the run").click()
    await expect(card(page, "Arguments")).to_contain_text('"secret": "[redacted]"')
    await app.run_until_idle()
    assert app.shipped == [(2**63 - 1, SECRET, "fast", True, Address(street="High St"), b"")]


async def test_a_run_is_started_again_with_its_secret_which_the_browser_never_has(page, app):
    old = await app.enqueue("ship", {"parcel": 1, "secret": SECRET, "label": b"\xff\x00"})
    await app.run_until_idle()
    answers = []

    async def note_answer(route):
        response = await route.fetch()
        answers.append(await response.text())
        await route.fulfill(response=response)

    await page.route(re.compile("/api/"), note_answer)
    await page.goto(f"{app.address}#/run?id={old.id}")
    await link(page, "Run again with edits").click()
    await expect(field(page, "secret")).to_have_value("")
    await field(page, "parcel").fill("2")
    await button(page, "Start the run").click()
    await expect(card(page, "Arguments")).to_contain_text('"parcel": 2')
    await page.unroute_all(behavior="wait")
    await app.run_until_idle()
    assert app.shipped[1] == (2, SECRET, "slow", False, None, b"\xff\x00")
    assert any("[redacted]" in each for each in answers)
    assert not any(SECRET in each for each in answers)


async def test_a_schedule_is_made_with_a_preview_and_then_edited_and_deleted(page, app):
    await app.run_until_idle()
    await page.goto(f"{app.address}#/schedules")
    await link(page, "New schedule").click()
    await field(page, "Schedule id").fill("watch")
    await field(page, "Task").fill("ship")
    await page.keyboard.press("Tab")
    await field(page, "parcel").fill("7")
    await field(page, "secret").fill(SECRET)
    await field(page, "Cron expression").fill("61 5 * * *")
    await button(page, "Save the schedule").click()
    await expect(page.get_by_role("alert")).to_contain_text("Schedule id: a schedule has this id")
    await field(page, "Schedule id").fill("eu/post #1")
    await button(page, "Save the schedule").click()
    await expect(page.get_by_role("alert")).to_contain_text("Cron expression: ")

    await field(page, "Cron expression").fill("0 5 * * *")
    await field(page, "Time zone").fill("Asia/Tokyo")
    await expect(card(page, "Next slots").get_by_text("05:00:00 +09:00")).to_have_count(5)
    await expect(card(page, "Next slots").get_by_text("01:30:00 +05:30 for you")).to_have_count(5)
    assert len(await app.schedules.list()) == 1
    await button(page, "Save the schedule").click()
    await expect(page.locator(".heading")).to_contain_text("cron 0 5 * * * (Asia/Tokyo)")

    await link(page, "Edit").click()
    await page.locator('[name="kind"]').select_option("every")
    await field(page, "Every").fill("2h")
    await button(page, "Save the schedule").click()
    await expect(page.locator(".heading")).to_contain_text("every 2h")
    stored = (await app.schedules.get("eu/post #1")).definition
    assert (stored.args, stored.timezone) == ({"parcel": 7, "secret": SECRET}, "Asia/Tokyo")

    await button(page, "Delete eu/post #1").click()
    await button(page, "Delete").click()
    await expect(page.locator("td.main a")).to_have_text(["watch"])


async def test_a_half_typed_token_is_kept_and_signing_out_forgets_it(page, redis_url, namespace):
    async with shop.dashboard_of(shop.build(redis_url, namespace, token="sesame")) as address:
        await page.goto(f"{address}#/runs")
        await expect(field(page, "Token")).to_be_focused()
        await page.keyboard.type("barley€\n")
        await expect(page.get_by_text("That token was refused.")).to_be_visible()
        await page.keyboard.type("ses")
        for _ in range(2):  # by the second answer, the page has dealt with the first
            async with page.expect_response(re.compile("/v1/status")):
                await page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        await page.keyboard.type("ame\n")
        await expect(page.locator("h1")).to_have_text("Runs")
        await page.reload()
        await expect(page.locator("h1")).to_have_text("Runs")
        assert "sesame" not in page.url

        await button(page, "Sign out").click()
        await expect(field(page, "Token")).to_be_visible()
        assert "sesame" not in await page.evaluate("JSON.stringify([sessionStorage, localStorage])")


async def test_the_read_token_sees_every_page_and_no_button_that_acts(page, redis_url, namespace):
    app = shop.build(redis_url, namespace, token="sesame", read_token="onlooker")
    async with shop.dashboard_of(app) as address:
        failed = await app.enqueue("charge")
        await app.schedules.put("nightly", "export", cron="0 2 1 1 *")
        await app.run_until_idle()
        await app.schedules.backfill("nightly", "2020-01-01 00:00", "2022-01-01 00:00")
        await page.goto(address)
        await field(page, "Token").fill("onlooker")
        await page.keyboard.press("Enter")
        await expect(page.get_by_text("read only")).to_be_visible()

        for place, title in {
            "": "Overview",
            "failures": "Failures",
            "queues": "Queues",
            "runs?status=failed": "Runs",
            f"run?id={failed.id}": "charge",
            f"start?like={failed.id}": "Start a run",
            "schedules": "Schedules",
            "schedule?id=nightly": "nightly",
            "schedule-form?id=nightly": "Edit nightly",
            "cadence": "Cadence",
        }.items():
            await page.goto(f"{address}#/{place}")
            await expect(page.locator("h1")).to_have_text(title)
            controls = page.locator("main :is(button, .button, [type=checkbox])")
            assert set(await controls.all_text_contents()) <= {"Search", "Filter"}, place
