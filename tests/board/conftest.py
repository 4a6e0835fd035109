from datetime import UTC, datetime

import pytest

from dispatcher.testing import Harness


@pytest.fixture
def harness(redis_url):
    """`async with harness(app) as clock:` runs on real Redis, from a Friday's midnight."""
    return lambda app: Harness(app, start=datetime(2027, 1, 1, tzinfo=UTC), url=redis_url)
