"""The pytest plugin, which installing the package registers."""

from collections.abc import Iterator

import pytest

from dispatcher.app import Dispatcher
from dispatcher.declare.modules import import_app_module
from dispatcher.testing import BlockingHarness, Harness


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("dispatcher_app", "The app for dispatcher_harness, as module:attribute.")


@pytest.fixture
def dispatcher_harness(request: pytest.FixtureRequest) -> Iterator[BlockingHarness]:
    """Runs the app that the ini option dispatcher_app names, with no server, on a virtual clock."""
    app = _named_app(request.config.getini("dispatcher_app"))
    with Harness(app) as clock:
        yield clock


def _named_app(name: str) -> Dispatcher:
    module, _, attribute = name.partition(":")
    app = getattr(import_app_module(module), attribute, None) if module and attribute else None
    if not isinstance(app, Dispatcher):
        pytest.fail(
            "dispatcher_harness needs the ini option dispatcher_app to name a Dispatcher, as in "
            f'dispatcher_app = "shop.dispatch:app". It is {repr(name) if name else "not set"}.',
            pytrace=False,
        )
    return app
