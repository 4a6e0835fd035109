"""Starting a server is slow, so most tests share one, and its Redis is emptied before each."""

import asyncio
from types import SimpleNamespace

import pytest

from tests.http import fleet
from tests.support.processes import Processes
from tests.support.servers import RedisServer


@pytest.fixture(scope="session")
def shared_web(tmp_path_factory):
    with RedisServer() as redis, Processes(tmp_path_factory.mktemp("web")) as processes:
        settings = {"url": redis.url, "namespace": "web", "max_payload_bytes": 100_000}

        async def start_both():
            return await asyncio.gather(
                fleet.start_web(processes, token=fleet.TOKEN, **settings),
                fleet.start_web(processes, token=None, **settings),
            )

        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            (process, url), (_, tokenless_url) = runner.run(start_both())
        yield SimpleNamespace(redis=redis, process=process, url=url, tokenless_url=tokenless_url)


@pytest.fixture
def web(shared_web):
    with shared_web.redis.client() as redis:
        redis.flushall()
    logged = len(shared_web.process.stderr)
    yield shared_web
    assert "Traceback" not in shared_web.process.stderr[logged:]


@pytest.fixture
async def app(web):
    """Its tasks are published, but no worker is running."""
    async with fleet.make_app(web.redis.url, "web") as app:
        await app.run_until_idle()
        yield app


@pytest.fixture
async def http(web):
    async with fleet.connect(web.url, fleet.BEARER) as http:
        yield http
