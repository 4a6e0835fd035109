"""`dispatcher dev`, in a folder of its own and with no URL set."""

import json
import os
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
    (folder / "bin/apt-get").touch(mode=0o755)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        process = dev("--port", port)
        async with await dashboard_of(process) as http:
            assert http.base_url.port != port
            assert "<title>Dispatcher</title>" in (await http.get("")).text

            async def has_succeeded():
                return (await http.get("dashboard/api/schedule?id=start")).json()["last_success_at"]

            await eventually(has_succeeded)
    warning = (await process.logged("in_memory"))["message"]
    assert re.search("nothing is kept.*run: (sudo apt-get|brew) install redis", warning)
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


async def doubled(http, number):
    id = (await http.post("v1/runs", json={"task": "double", "args": {"number": number}})).json()
    return (await http.get(f"v1/runs/{id['id']}?wait=30")).json()


async def started(process, times):
    await eventually(lambda: len(process.logs("worker_started")) == times, what=repr(process))


async def test_reloading_runs_new_code_and_outlives_a_mistake(dev, folder):
    source = folder / "app.py"
    process = dev("--reload")
    async with await dashboard_of(process) as http:
        url, first = private_url(folder), await doubled(http, 5)
        assert first["result"] == 10

        for name in (".venv/x.py", "env/site-packages/x.py", "notes.txt"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text("")
        # The same size and time, which is all that Python's cache of bytecode compares.
        was = source.stat()
        draft = folder / "draft"
        draft.write_text(APP.replace("2 * number", "3 * number"))
        os.utime(draft, ns=(was.st_atime_ns, was.st_mtime_ns))
        draft.replace(source)
        await started(process, 2)
        assert (await doubled(http, 5))["result"] == 15
        assert [x["changed"] for x in process.logs("reloading")] == [[str(source)]]

        source.write_text(APP + "def broken(:\n")
        await process.logged("waiting_for_change")
        assert "SyntaxError" in process.stderr
        assert (await http.get(f"v1/runs/{first['id']}")).json()["result"] == 10

        source.write_text(APP.replace('"start"', '"renamed"'))
        await started(process, 3)
        assert (await http.get("v1/schedules/start")).json()["status"] == "retired"
        assert private_url(folder) == url

        lingering = (await http.post("v1/runs", json={"task": "linger"})).json()["id"]

        async def has_started():
            return (await http.get(f"v1/runs/{lingering}")).json()["attempts"]

        await eventually(has_started)
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    assert await process.wait() == 0
    assert [x["unfinished"] for x in process.logs("worker_stopped")] == [0, 0, 0]
    assert process.stdout.count("Dashboard") == 1
    assert "Traceback" not in process.stderr
    assert not is_listening(url.port)


async def test_reloading_in_memory_waits_for_a_missing_task_file_and_leaves_nothing(dev, folder):
    (folder / "bin/redis-server").unlink()
    (folder / "app.py").write_text(APP + 'app.load("tasks.yaml")\n')
    process = dev("--reload")
    await process.logged("waiting_for_change")
    assert "Cannot read" in process.stderr

    entry = "tasks:\n  - {id: %s, handler: linger, every: 1h}\n"
    (folder / "tasks.yaml").write_text(entry % "one")
    async with await dashboard_of(process) as http:
        assert (await http.get("v1/schedules/one")).status_code == 200
        (folder / "tasks.yaml").write_text(entry % "two")
        await started(process, 2)
        assert (await http.get("v1/schedules/two")).status_code == 200

    process.kill()
    await eventually(lambda: not is_listening(http.base_url.port))


async def test_reloading_follows_the_app_to_another_namespace(dev, folder, app, redis_url):
    def write(namespace):
        named = f"Dispatcher({redis_url!r}, namespace={namespace!r})"
        (folder / "app.py").write_text(APP.replace("Dispatcher()", named))

    write(f"{app.namespace}-before")
    process = dev("--reload")
    async with await dashboard_of(process) as http:
        run = await app.enqueue("double", {"number": 4})
        write(app.namespace)
        assert await run.result(PATIENCE) == 8
        assert (await http.get(f"v1/runs/{run.id}")).json()["result"] == 8
