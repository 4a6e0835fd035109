"""`dispatcher dev`, in a folder of its own and with no URL set."""

import json
import re
import signal
import socket
import stat
from urllib.parse import urlsplit

import httpx
import pytest

from tests.support.processes import Processes
from tests.support.programs import find_program
from tests.support.waiting import PATIENCE, eventually

APP = """
import asyncio
from dispatcher import Context, Dispatcher

app = Dispatcher()

@app.task
async def double(ctx: Context, number: int) -> int:
    return 2 * number

@app.task
async def linger(ctx: Context) -> None:
    await asyncio.sleep(1)

app.schedule("start", double, args={"number": 1}, interval="1h")
"""


@pytest.fixture
def folder(tmp_path):
    """Its `bin` is the whole PATH."""
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/redis-server").symlink_to(find_program("redis-server"))
    return tmp_path


@pytest.fixture
def processes(folder):
    with Processes(folder / "output", {"PATH": folder / "bin"}) as processes:
        yield processes


@pytest.fixture
def dev(processes, folder):
    return lambda *flags, **env: processes.start("dev", "--port", 0, *flags, cwd=folder, env=env)


async def dashboard_of(process):
    await process.logged("leader_changed")
    (address,) = re.findall(r"^Dashboard: (http://127\.0\.0\.1:\d+/)$", process.stdout, re.M)
    return httpx.AsyncClient(base_url=address, trust_env=False, timeout=PATIENCE)


def private_url(folder):
    return urlsplit((folder / ".dispatcher/url").read_text().split()[1])


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


async def test_other_commands_find_its_private_redis_which_keeps_the_data(dev, processes, folder):
    first = dev()
    async with await dashboard_of(first) as http:
        url = private_url(folder)
        sent = await processes.run("enqueue", "double", '{"number": 21}', "--json", cwd=folder)
        id = json.loads(sent.stdout)["id"]
        assert (await http.get(f"v1/runs/{id}?wait=30")).json()["result"] == 42
        assert stat.S_IMODE((folder / ".dispatcher/url").stat().st_mode) == 0o600

        second = dev()
        assert await second.wait() == 1
        assert "already running in this folder" in second.stderr

        lingering = (await http.post("v1/runs", json={"task": "linger"})).json()["id"]

        async def has_started():
            return (await http.get(f"v1/runs/{lingering}")).json()["attempts"]

        await eventually(has_started)
    first.signal(signal.SIGINT)
    assert await first.wait() == 0
    assert url.password not in first.stdout + first.stderr
    assert not is_listening(url.port)
    assert not (folder / ".dispatcher/url").exists()

    async with await dashboard_of(dev()) as http:
        assert (await http.get(f"v1/runs/{id}")).json()["result"] == 42
        drained = (await http.get(f"v1/runs/{lingering}")).json()
        assert (drained["status"], drained["attempts"]) == ("succeeded", 1)


async def test_its_redis_does_not_outlive_a_kill(dev, folder):
    killed = dev()
    await killed.logged("private_redis")
    port = private_url(folder).port
    killed.kill()
    await eventually(lambda: not is_listening(port))
    assert not (folder / ".dispatcher/url").exists()


async def test_without_a_server_it_runs_in_memory_and_says_so(dev, folder):
    (folder / "bin/redis-server").unlink()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        process = dev("--port", port)
        async with await dashboard_of(process) as http:
            assert http.base_url.port != port
            assert "<title>Dispatcher</title>" in (await http.get("")).text

            async def has_succeeded():
                return (await http.get("dashboard/api/schedule?id=start")).json()["last_success_at"]

            await eventually(has_succeeded)
    assert "nothing is kept" in (await process.logged("in_memory"))["message"]
    assert str(port) in (await process.logged("port_taken"))["message"]
    assert not (folder / ".dispatcher").exists()


async def test_it_uses_a_given_url_and_names_a_missing_extra(dev, folder, app, redis_url):
    (folder / "fastapi.py").write_text("raise ImportError")  # the working folder is searched first
    run = await app.enqueue("double", {"number": 4})
    process = dev(DISPATCHER_URL=redis_url, DISPATCHER_NAMESPACE=app.namespace)
    assert await run.result(timeout=PATIENCE) == 8
    assert "cadence-dispatcher[web]" in (await process.logged("no_dashboard"))["message"]
    assert process.stdout == ""
    assert not (folder / ".dispatcher").exists()


async def test_it_stops_by_itself_when_given_a_duration(dev, folder):
    process = dev("--for", "500ms")
    assert await process.wait() == 0
    assert process.stdout.startswith("Dashboard: ")
    assert "Traceback" not in process.stderr
    assert "ready to exit" in (folder / ".dispatcher/redis.log").read_text()


async def test_a_server_that_does_not_start_is_an_error_with_its_log(dev, folder):
    server = folder / "bin/redis-server"
    server.unlink()
    server.write_text("#!/bin/sh\necho 'out of order'\n")
    server.chmod(0o755)
    process = dev()
    assert await process.wait() == 1
    assert "See .dispatcher/redis.log" in process.stderr
    assert "Traceback" not in process.stderr
    assert (folder / ".dispatcher/redis.log").read_text() == "out of order\n"
