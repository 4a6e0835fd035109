"""Runs the project's own pytest-django tests, with no Redis."""

import pytest

from tests.support.django_6 import find_django_6
from tests.support.servers import HOST, free_port


@pytest.mark.parametrize(
    ("django", "tests"), [(5, "test_shop"), (6, "test_shop"), (6, "test_backend")]
)
async def test_they_pass(site, django, tests):
    if django == 6:
        site.python = find_django_6()
    nowhere = f"redis://{HOST}:{free_port()}"

    run = site.start("-m", "pytest", "-q", f"tests/{tests}.py", DISPATCHER_URL=nowhere)

    assert await run.wait(150) == 0, run.stdout
    assert "skipped" not in run.stdout
