"""arq's keys have no namespace, so each test has a queue of its own, and ids that are unique."""

import pytest
from arq import create_pool
from arq.connections import RedisSettings


@pytest.fixture
def queue(namespace):
    return f"arq:queue:{namespace}"


@pytest.fixture
async def make_client(redis_url, queue):
    """`await make_client(**options)` is an unmodified arq client for this test's queue."""
    clients = []

    async def make(**options):
        settings = RedisSettings.from_dsn(redis_url)
        settings.conn_timeout = 60
        clients.append(await create_pool(settings, **{"default_queue_name": queue, **options}))
        return clients[-1]

    yield make
    for client in clients:
        await client.aclose()


@pytest.fixture
async def client(make_client):
    return await make_client()
