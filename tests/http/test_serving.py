"""Starting, stopping, and carrying on while Redis is away."""

import asyncio
import logging
import signal
import socket

import httpx
import pytest

from dispatcher import Client
from dispatcher.web import serve_web, server
from tests.http.fleet import connect, in_background, start_web
from tests.support.waiting import eventually

RUN = {"task": "echo"}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
async def test_no_address_beyond_loopback_is_bound_without_a_token(host, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It was bound."))
    with pytest.raises(ValueError, match="Set DISPATCHER_TOKEN"):
        await serve_web(Client("memory://"), host, 0)


async def test_token_allows_any_address(monkeypatch):
    asked, bind = [], socket.create_server

    def bind_loopback_instead(address, **_):
        asked.append(address[0])
        return bind(("127.0.0.1", 0))

    monkeypatch.setattr(socket, "create_server", bind_loopback_instead)
    async with in_background(serve_web(Client("memory://", token="t"), "0.0.0.0", 0)):
        assert await eventually(lambda: asked) == ["0.0.0.0"]


WITHOUT_FASTAPI = (
    "import sys; sys.modules['fastapi'] = None; import dispatcher.cli as cli; cli.main()"
)


async def test_command_that_cannot_start_says_why(processes):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        failures = {
            f"port {port}: Address already in use": processes.start("web", "--port", port),
            "needs the 'web' extra": processes.python("-c", WITHOUT_FASTAPI, "web", "--port", port),
        }
        for cause, process in failures.items():
            assert await process.wait() == 1
            assert cause in process.stderr
            assert "Traceback" not in process.stderr


async def test_sigterm_answers_long_polls_and_exits_cleanly(processes, own_redis):
    process, url = await start_web(processes, url=own_redis.url)
    assert url.startswith("http://127.0.0.1:")
    async with connect(url) as http:
        id = (await http.post("/v1/runs", json=RUN)).json()["id"]
        poll = asyncio.create_task(http.get(f"/v1/runs/{id}?wait=5m"))
        await eventually(lambda: own_redis.client().info("clients")["blocked_clients"])
        process.terminate()
        assert (await poll).json()["status"] == "waiting"
    assert await process.wait() == 0
    assert [line["event"] for line in process.logs()] == ["web_listening"]


@pytest.fixture
async def embedded(proxy, namespace, caplog):
    """Served in this process by a client that, as in `dev`, would wait a minute for Redis."""
    caplog.set_level(logging.INFO, "dispatcher")
    url = proxy.url.replace("//", "//default:a-password@")
    async with (
        Client(url, namespace=namespace, resend_for="60s") as client,
        in_background(server.serve_web(client, "localhost", 0)) as task,
    ):
        await eventually(lambda: caplog.records or task.done())
        async with connect(caplog.records[0].fields["url"]) as http:
            assert (await http.get("/readyz")).status_code == 200
            yield http, task


async def test_serving_leaves_signals_alone_and_ends_on_cancellation(embedded):
    http, task = embedded
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()
    with pytest.raises(httpx.TransportError):
        await http.get("/healthz")


@pytest.mark.parametrize("fault", ["refuse", "go_silent"])
async def test_503_comes_long_before_the_library_would_give_up(embedded, proxy, fault):
    http, _ = embedded
    id = (await http.post("/v1/runs", json=RUN)).json()["id"]
    getattr(proxy, fault)()
    async with asyncio.timeout(30):
        write, *reads = await asyncio.gather(
            http.post("/v1/runs", json=RUN),
            http.get("/readyz"),
            *(http.get(f"/v1/runs/{id}?wait=5m") for _ in range(40)),
        )
    assert {(each.status_code, each.headers["retry-after"]) for each in [write, *reads]} == {
        (503, "1")
    }
    assert {each.json()["error"] for each in reads} == {"redis_unavailable"}
    assert write.json()["error"] == "outcome_unknown"
    assert not any("a-password" in each.text for each in [write, *reads])
    assert (await http.get("/healthz")).status_code == 200
    proxy.heal()
    assert (await http.post("/v1/runs", json=RUN)).status_code == 200


async def test_command_starts_without_redis_and_serves_once_it_is_there(processes, own_redis):
    own_redis.stop()
    process, url = await start_web(processes, url=own_redis.url)
    async with connect(url) as http:
        refused = await http.post("/v1/runs", json=RUN)
        assert (refused.status_code, refused.json()["error"]) == (503, "redis_unavailable")
        unready = await http.get("/readyz")
        assert unready.status_code == 503
        assert str(own_redis.port) not in unready.text
        assert (await http.get("/metrics")).status_code == 200
        own_redis.start()
        assert (await http.post("/v1/runs", json=RUN)).status_code == 200
        own_redis.client().config_set("maxmemory", 1)
        full = await http.post("/v1/runs", json=RUN)
        assert (full.status_code, full.json()["error"]) == (503, "redis_full")
    assert "Traceback" not in process.stderr
