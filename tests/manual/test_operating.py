"""The recipes for running Dispatcher in production, taken from their pages."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

from dispatcher import Context, Retry
from dispatcher.settings import Settings
from tests.manual.test_pages import blocks
from tests.operations.scraping import CONFIGURATION, Prometheus, metrics_port, promtool
from tests.support.servers import RedisServer
from tests.support.waiting import eventually

APP = """
from dispatcher import Dispatcher

app = Dispatcher()

@app.task
async def resize(ctx, path: str, width: int = 800) -> int:
    return width

app.schedule("often", resize, args={"path": "a.png"}, every="1s")
"""


def example(page, language, holding):
    (block,) = [block for block in blocks(f"docs/{page}.md", language) if holding in block]
    return block


@pytest.fixture
def shell(processes, tmp_path):
    """Starts a script in a folder that has `app.py`."""
    (tmp_path / "app.py").write_text(APP)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def start(script, **env):
        env = {"PATH": path, "no_proxy": "*", **env}
        return processes.spawn("sh", "-ec", script, cwd=tmp_path, env=env)

    return start


async def output_of(process):
    assert await process.wait() == 0, (process.stdout, process)
    return process.stdout


async def test_a_deployment_serves_a_client_its_probes_and_the_graphs(shell, processes, tmp_path):
    start = example("deployment", "sh", "dispatcher worker")
    start = re.sub(r"port \d+", "port 0", start).replace(
        "dispatcher web", "dispatcher web --port 0"
    )
    doctor, *commands = (line.partition("&")[0] for line in start.splitlines())
    await output_of(shell(doctor))
    worker, scheduler, web = map(shell, commands)
    ports = {"worker": [await metrics_port(worker)], "scheduler": [await metrics_port(scheduler)]}
    (tmp_path / "token").write_text("unused")
    prometheus = Prometheus(processes, tmp_path / "token", {**ports, "web": []})
    await worker.logged("worker_started")
    await web.logged("web_listening")

    probes = example("deployment", "sh", "readyz")
    await output_of(shell(probes.replace("localhost:9100", f"127.0.0.1:{ports['worker'][0]}")))
    client = processes.python("-c", example("other-services", "python", "print(run.result"))
    assert await output_of(client) == "800\n"
    for query in example("monitoring", "promql", "sum by").split("\n\n"):
        await eventually(lambda query=query: prometheus.series(query))


def test_the_prometheus_configuration_is_valid(tmp_path):
    (tmp_path / "alerts.yml").write_text((CONFIGURATION / "alerts.yml").read_text())
    (tmp_path / "prometheus.yml").write_text(example("monitoring", "yaml", "scrape_configs"))

    promtool("check", "config", tmp_path / "prometheus.yml")


async def test_tracing_prints_spans(processes):
    use = """
import asyncio

@app.task
async def order(ctx): ...

async def main():
    async with app:
        await order.enqueue()
        await app.run_until_idle()

asyncio.run(main())
"""
    traced = processes.python("-c", example("monitoring", "python", "instrument") + use)

    assert re.findall(r'"name": "(.*)"', await output_of(traced)) == ["enqueue order", "run order"]


async def test_doctor_finds_no_fault_with_the_suggested_redis(shell):
    with RedisServer(*example("redis", "ini", "maxmemory").splitlines()) as server:
        report = await output_of(shell("dispatcher doctor --json", DISPATCHER_URL=server.url))

    verdicts = {each["check"]: each["verdict"] for each in json.loads(report)["findings"]}
    assert [verdicts[check] for check in ("eviction", "memory", "persistence")] == ["ok"] * 3


def test_each_variable_changes_its_setting(monkeypatch):
    script = "".join(blocks("docs/settings.md", "sh"))
    variables = re.findall(r"DISPATCHER_(\w+)=(\S+)", script)
    assert variables

    for name, value in variables:
        before = getattr(Settings(), name.lower())
        monkeypatch.setenv(f"DISPATCHER_{name}", value)
        assert getattr(Settings(), name.lower()) != before


async def test_an_order_is_charged_under_one_key_despite_a_lost_reply_and_a_retry(
    make_app, proxy, serving
):
    app, keys = make_app(proxy.url, resend_for=0), []

    class Payments:
        async def charge(self, order, idempotency_key):
            keys.append(idempotency_key)
            if len(keys) == 1:
                raise Retry(after=0)

    names = {"app": app, "Context": Context, "payments": Payments()}
    exec("\n".join(blocks("docs/guarantees.md", "python")), names)
    for _ in range(2):  # Dispatcher itself sends it twice.
        proxy.lose_reply(b"order-7")

    run = await names["charge_once"](7)
    async with serving(app):
        await run.result(30)

    assert (run.duplicate, keys) == (True, [run.id, run.id])


async def test_reading_a_stored_run(shell, make_app, own_redis):
    run = await make_app(own_redis.url, namespace="default").enqueue("resize", {"path": "a.png"})

    reading = shell(
        example("storage-format", "sh", "HGET"), DISPATCHER_URL=own_redis.url, RUN=run.id
    )

    header, arguments = map(json.loads, (await output_of(reading)).splitlines())
    assert (header["task"], arguments) == ("resize", {"path": "a.png"})
