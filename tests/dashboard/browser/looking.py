"""Finding things on a page."""

import re
from datetime import UTC, datetime

import pytest

ONE_LOOP = pytest.mark.asyncio(loop_scope="module")
START = datetime(2031, 1, 1, tzinfo=UTC)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def field(page, label):
    return page.get_by_label(label, exact=True)


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def rows(place):
    return place.locator("tbody tr")


async def refresh(page):
    """Saves waiting for the page's own timer."""
    await page.evaluate("dispatchEvent(new Event('dispatcher:reload'))")


async def refreshed(page):
    """Waits until the page has been fetched and drawn again."""
    async with page.expect_response(re.compile("/dashboard/api/")):
        await refresh(page)
    await page.wait_for_event("request", lambda request: "/v1/status" in request.url)
