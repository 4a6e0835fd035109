from datetime import UTC, datetime

import pytest

from dispatcher.testing import Harness


@pytest.fixture
def virtual(redis_url):
    """`async with virtual(app) as clock`: virtual time on real Redis."""
    start = datetime(2027, 1, 1, tzinfo=UTC)
    return lambda app, **options: Harness(app, start=start, url=redis_url, **options)
