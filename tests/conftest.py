"""Fixtures for all tests. Each test talks only to servers that this run started on loopback."""

import asyncio
import contextlib
import os
import uuid
from datetime import UTC, datetime

import pytest

from dispatcher.testing import Harness
from tests.support.processes import Processes
from tests.support.proxy import Proxy
from tests.support.servers import RedisServer


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    for name in [name for name in os.environ if name.startswith("DISPATCHER_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def redis_server():
    """Shared by many tests, each in its own namespace. To break a server, use `own_redis`."""
    with RedisServer() as server:
        yield server


@pytest.fixture
def own_redis():
    """A private server. For one with its own configuration, use `with RedisServer(...)`."""
    with RedisServer() as server:
        yield server


@pytest.fixture
def redis_url(redis_server):
    return redis_server.url


@pytest.fixture
def namespace():
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
async def make_app(redis_url, namespace):
    """`make_app(url=..., **settings)` builds an app in this test's namespace, closed afterwards."""
    import dispatcher

    apps = []

    def make(url=redis_url, **kwargs):
        apps.append(dispatcher.Dispatcher(url, **{"namespace": namespace, **kwargs}))
        return apps[-1]

    yield make
    for app in apps:
        await app.__aexit__(None, None, None)


@pytest.fixture
def redis(redis_server):
    with redis_server.client() as client:
        yield client


@pytest.fixture
def app(make_app):
    return make_app()


@pytest.fixture(params=["redis", "memory"])
def any_app(request, make_app, namespace):
    """Runs the test twice: on real Redis, and on fakeredis."""
    return make_app() if request.param == "redis" else make_app(f"memory://{namespace}")


@pytest.fixture
def processes(tmp_path_factory, redis_url, namespace):
    """Starts real processes, pointed at the shared server and this test's namespace."""
    env = {"DISPATCHER_URL": redis_url, "DISPATCHER_NAMESPACE": namespace}
    with Processes(tmp_path_factory.mktemp("processes"), env) as processes:
        yield processes


@pytest.fixture
def proxy(redis_server):
    """A breakable link to the shared server: `make_app(proxy.url)`."""
    with Proxy(redis_server.port) as proxy:
        yield proxy


@pytest.fixture
def serving():
    """`async with serving(app, **kwargs):` runs `app.serve(**kwargs)` meanwhile, then drains it."""

    @contextlib.asynccontextmanager
    async def serving(app, **kwargs):
        task = asyncio.create_task(app.serve(**kwargs))
        try:
            yield task
        finally:
            task.cancel()
            await asyncio.wait([task])
            if not task.cancelled():
                task.result()

    return serving


@pytest.fixture
def virtual(redis_url):
    """`async with virtual(app) as clock`: virtual time on real Redis."""
    start = datetime(2027, 1, 1, tzinfo=UTC)
    return lambda app, **options: Harness(app, start=start, url=redis_url, **options)
