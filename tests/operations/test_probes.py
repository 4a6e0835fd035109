"""`/healthz` and `/readyz` on the metrics port of real workers and schedulers."""

import os
import signal

import httpx
import pytest

from tests.operations.scraping import metrics_port, scrape
from tests.support.waiting import PATIENCE, eventually

APP = """
import asyncio, contextlib, os, pathlib, time
from dispatcher import Dispatcher

@contextlib.asynccontextmanager
async def lifespan():
    while os.path.exists("hold-start"):
        await asyncio.sleep(0.02)
    yield

app = Dispatcher(lifespan=lifespan)

@app.task
async def block(ctx):
    pathlib.Path("started").touch()
    while not os.path.exists("go"):
        time.sleep(0.02)

@app.task
async def linger(ctx):
    pathlib.Path("started").touch()
    while not os.path.exists("go"):
        await asyncio.sleep(0.02)

@app.task
async def pid(ctx):
    return os.getpid()
"""
WORKER, POOL, SCHEDULER = ["worker"], ["worker", "--processes", 2], ["scheduler"]


class Probed:
    def __init__(self, process, port):
        self.process, self.port = process, port

    async def ask(self, path):
        """None for 200, and the reason for 503."""
        async with httpx.AsyncClient(trust_env=False, timeout=PATIENCE, verify=False) as http:
            response = await http.get(f"http://127.0.0.1:{self.port}{path}")
        reason = response.json().get("reason")
        assert response.status_code == (503 if reason else 200)
        return reason

    async def until(self, path, words=None):
        async def says_so():
            reason = await self.ask(path)
            assert words in (reason or "") if words else reason is None, reason
            return True

        await eventually(says_so)


@pytest.fixture
def start(processes, tmp_path):
    (tmp_path / "probed.py").write_text(APP)

    async def start(command, *, ready=True, **env):
        words = *command, "probed:app", "--metrics-port", 0
        process = processes.start(*words, cwd=tmp_path, env=env)
        probed = Probed(process, await metrics_port(process))
        if ready:
            await probed.until("/readyz")
        return probed

    return start


@pytest.mark.parametrize("command", [WORKER, POOL, SCHEDULER], ids=["worker", "pool", "scheduler"])
async def test_without_redis_it_is_healthy_but_not_ready(start, proxy, processes, command):
    probed = await start(command, DISPATCHER_URL=proxy.url)
    if command is POOL:
        await eventually(lambda: len(probed.process.logs("worker_started")) == 2)

    for cut in (proxy.refuse, proxy.go_silent):
        cut()
        await probed.until("/readyz", "Redis cannot be used")
        await probed.until("/healthz")
    check = processes.python("-m", "workers.health", f"http://127.0.0.1:{probed.port}/readyz")
    assert await check.wait() == 1
    assert "503" in check.stderr

    proxy.heal()
    await probed.until("/readyz")


@pytest.mark.parametrize("command", [WORKER, POOL], ids=["worker", "pool"])
async def test_from_start_through_a_blocked_loop_to_the_drain(start, app, tmp_path, command):
    (tmp_path / "hold-start").touch()
    probed = await start(command, ready=False)
    await probed.until("/readyz", "is starting")
    await probed.until("/healthz")
    (tmp_path / "hold-start").unlink()
    await probed.until("/readyz")

    blocking = await app.enqueue("block")
    await eventually((tmp_path / "started").exists)
    assert "the event loop is blocked" in await probed.ask("/healthz")
    assert "the event loop is blocked" in await probed.ask("/readyz")
    assert (await scrape(probed.port))("worker_running_attempts") == 1
    (tmp_path / "go").touch()
    await blocking.result(PATIENCE)
    await probed.until("/healthz")

    for name in ("started", "go"):
        (tmp_path / name).unlink()
    await app.enqueue("linger")
    await eventually((tmp_path / "started").exists)
    await eventually(lambda: len(probed.process.logs("worker_started")) == 1 + (command is POOL))
    probed.process.terminate()
    await probed.until("/readyz", "is draining")
    await probed.until("/healthz")
    (tmp_path / "go").touch()
    assert await probed.process.wait() == 0


async def test_a_pool_names_a_frozen_process_and_forgets_a_replaced_one(start, app):
    probed = await start(["worker", "--max-runs", 2])
    pids = [await (await app.enqueue("pid")).result(PATIENCE) for _ in range(3)]
    assert pids[0] != pids[2]
    await probed.until("/readyz")

    os.kill(pids[2], signal.SIGSTOP)
    assert await probed.ask("/healthz") == f"process {pids[2]} does not answer"
    os.kill(pids[2], signal.SIGCONT)
    await probed.until("/healthz")
