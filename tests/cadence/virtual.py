"""Shorthand for tests in virtual time."""

from datetime import UTC, datetime

from dispatcher.testing import Harness

START = datetime(2027, 1, 4, tzinfo=UTC)  # a Monday


def virtual_time(app, url):
    return Harness(app, start=START, url=url)


async def starts(app, schedule):
    """When each run started, in seconds."""
    events = await app.audit(schedule, event="dispatched")
    return [(event["ts"] - START).total_seconds() for event in events]


async def wakeups(app, schedule, field="delay_seconds"):
    return [event[field] for event in await app.audit(schedule, event="wakeup_scheduled")]
