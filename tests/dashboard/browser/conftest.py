"""Headless Chromium. The tests of a module share one browser, and so one event loop."""

import pytest_asyncio
from playwright.async_api import async_playwright, expect

from tests.dashboard import shop
from tests.support.programs import find_program
from tests.support.waiting import PATIENCE

expect.set_options(timeout=PATIENCE * 1000)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with async_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        yield await playwright.chromium.launch(executable_path=find_program("chromium"), args=flags)


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser):
    """Fails the test on a script error, a breach of the CSP or a request to another host.

    Its zone is five and a half hours from UTC, and that of no schedule here.
    """
    async with await browser.new_context(timezone_id="Asia/Kolkata") as context:
        page, faults = await context.new_page(), []
        page.set_default_timeout(PATIENCE * 1000)

        def check_message(message):
            if message.type == "error" and "Failed to load resource" not in message.text:
                faults.append(message.text)

        def check_request(request):
            if not request.url.startswith(("http://127.0.0.1:", "data:", "about:")):
                faults.append(request.url)

        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", check_message)
        page.on("request", check_request)
        yield page
    assert faults == []


@pytest_asyncio.fixture(loop_scope="module")
async def app(redis_url, namespace):
    app = shop.build(redis_url, namespace, drain=0)
    async with shop.dashboard_of(app) as app.address:
        yield app
