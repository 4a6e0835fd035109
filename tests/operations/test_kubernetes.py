"""The Kubernetes recipe, with its containers run as plain processes."""

from ruamel.yaml import YAML

from dispatcher.model.durations import to_millis
from tests.manual.test_pages import blocks
from tests.operations.scraping import Prometheus, get, metrics_port
from tests.support.waiting import eventually

APP = """
import asyncio, os
from dispatcher import Dispatcher

app = Dispatcher()

@app.task
async def hold(ctx):
    while not os.path.exists("go"):
        await asyncio.sleep(0.05)
"""
WORKER, SCHEDULER, SCALER = (
    document["spec"]
    for block in blocks("docs/kubernetes.md", "yaml")
    for document in YAML(typ="safe").load_all(block)
)


async def start(deployment, processes, folder):
    (container,) = deployment["template"]["spec"]["containers"]
    (port,) = container["ports"]
    moved = {"0.0.0.0": "127.0.0.1", str(port["containerPort"]): 0}
    words = [moved.get(word, word) for word in container["command"] + container["args"]]
    env = {each["name"]: each["value"] for each in container.get("env", ())}
    process = processes.python("-m", *words, cwd=folder, env=env)
    number = await metrics_port(process)
    for probe in (container[name]["httpGet"] for name in container if name.endswith("Probe")):
        assert probe["port"] == port["name"]
        answer = await eventually(lambda path=probe["path"]: get(number, path))
        assert answer.json() == {"status": "ok"}
    return process, number


def test_the_grace_period_outlasts_the_drain():
    pod = WORKER["template"]["spec"]
    (drain,) = (x["value"] for x in pod["containers"][0]["env"] if x["name"] == "DISPATCHER_DRAIN")
    assert pod["terminationGracePeriodSeconds"] * 1000 >= to_millis(drain, name="drain") + 5000


async def test_the_probes_pass_and_the_query_counts_what_needs_a_worker(app, processes, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "token").write_text("unused")
    (trigger,) = (each["metadata"] for each in SCALER["triggers"])
    _, scheduler_port = await start(SCHEDULER, processes, tmp_path)
    worker, worker_port = await start(WORKER, processes, tmp_path)
    ports = {"scheduler": [scheduler_port], "worker": [worker_port], "web": []}
    prometheus = Prometheus(processes, tmp_path / "token", ports)

    async def reads(query, value):
        async def is_so():
            assert await prometheus.values(query) == [value]
            return True

        await eventually(is_so, every=0.2)

    await app.enqueue("hold", delay="1h")
    for _ in range(40):
        await app.enqueue("hold")
    await reads("sum(dispatcher_worker_running_attempts)", int(trigger["threshold"]))
    await reads(trigger["query"], 40)

    worker.terminate()
    await worker.logged("worker_draining")
    (tmp_path / "go").touch()
    assert await worker.wait() == 0
    await reads(trigger["query"], 40 - int(trigger["threshold"]))
