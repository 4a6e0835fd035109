import pytest

from tests.cadence.virtual import virtual_time


@pytest.fixture
def harness(redis_url):
    """`async with harness(app) as clock`: virtual time on real Redis."""
    return lambda app: virtual_time(app, redis_url)
