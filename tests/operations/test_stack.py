import json
import re
import subprocess

import pytest
from ruamel.yaml import YAML

from dispatcher.model.durations import to_millis
from tests.operations.scraping import CONFIGURATION, Prometheus, get
from tests.operations.stack import DOCKERFILE, STAGES, Stack, copied_into, read_services
from tests.support.programs import ROOT
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def services():
    return read_services()


def test_ports_are_on_loopback_versions_are_pinned_and_the_image_is_not_root(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    for image in set(re.findall(r"(?m)^FROM (\S+)", DOCKERFILE)) - {"base"}:
        assert re.search(r":v?\d+\.\d+\.\d+", image)
    assert re.findall(r"(?m)^USER (.*)", DOCKERFILE) == ["10001"]
    assert [name for name, each in services.items() if "healthcheck" not in each] == ["secrets"]


def test_no_service_depends_on_the_modes_of_the_clones_files(services):
    assert {x["type"] for service in services.values() for x in service["volumes"]} == {"volume"}
    allowed = re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text())
    for stage, text in STAGES.items():
        for words in map(str.split, re.findall(r"(?m)^COPY (?!--from)(.*)", text)):
            assert stage == "build" or words.pop(0) == "--chmod=755"
            for source in words[:-1]:
                assert (ROOT / source).exists()
                assert source.partition("/")[0] in allowed, f".dockerignore hides {source}"


def test_a_clone_with_autocrlf_has_unix_line_ends(tmp_path):
    names = "deploy/install.sh", "deploy/redis.conf", "Makefile", "docs/dashboard.png"
    checkout = "git", "-c", "core.autocrlf=true", "checkout-index", f"--prefix={tmp_path}/"
    subprocess.run([*checkout, *names], cwd=ROOT, check=True)
    assert [name for name in names if b"\r\n" in (tmp_path / name).read_bytes()] == [names[-1]]


async def test_the_shepherds_token_reaches_only_its_processes_by_a_file(processes, tmp_path):
    services = read_services(SHEPHERD_TOKEN="hunter2")
    assert "hunter2" not in json.dumps(services)
    readers = {name for name, x in services.items() if "shepherd-secret" in str(x["volumes"])}
    assert readers == {"secrets", "scheduler", "worker"}

    async def make_secrets(**env):
        env = {"SHEPHERD_TOKEN": None, **services["secrets"]["environment"], **env}
        process = processes.python("-m", "workers.first_start", tmp_path, env=env)
        return await process.wait(), process.stdout + process.stderr

    code, said = await make_secrets()
    assert (code, "docker compose run --rm -e SHEPHERD_TOKEN secrets" in said) == (1, True)
    code, said = await make_secrets(SHEPHERD_TOKEN="hunter2")
    assert (code, "hunter2" in said) == (0, False)
    assert await make_secrets() == (0, "")

    (tmp_path / "show.py").write_text("import os; print(os.environ['SHEPHERD_TOKEN'])")
    path = services["worker"]["environment"]["SHEPHERD_TOKEN_FILE"].removeprefix("/secrets/")
    launch = "from workers.launch import become; become('show')"
    shown = processes.python(
        "-c", launch, cwd=tmp_path, env={"SHEPHERD_TOKEN_FILE": tmp_path / path}
    )
    assert (await shown.wait(), shown.stdout) == (0, "hunter2\n")


def test_workers_can_scale_and_have_time_to_drain(services):
    worker = services["worker"]
    assert not {"ports", "container_name"} & worker.keys()
    drain = to_millis(worker["environment"]["DISPATCHER_DRAIN"], name="drain")
    assert to_millis(worker["stop_grace_period"], name="stop") >= drain + 5000


def test_prometheus_looks_for_each_service_at_its_port_and_can_read_the_token(services):
    jobs = YAML(typ="safe").load(CONFIGURATION / "prometheus.yml")["scrape_configs"]
    for (lookup,) in (job["dns_sd_configs"] for job in jobs):
        assert services[lookup["names"][0]]["command"][-1] == str(lookup["port"])
    token_file = services["web"]["environment"]["WEB_TOKEN_FILE"]
    assert jobs[-1]["authorization"]["credentials_file"] == token_file
    assert token_file.rpartition("/")[0] in [x["target"] for x in services["prometheus"]["volumes"]]


def test_grafana_is_given_the_dashboard_and_its_data_source(services):
    mounts = copied_into(services["grafana"]["build"]["target"])

    def provisioned(kind):
        with open(mounts[f"/etc/grafana/provisioning/{kind}/dispatcher.yml"]) as file:
            return YAML(typ="safe").load(file)

    (source,) = provisioned("datasources")["datasources"]
    (provider,) = provisioned("dashboards")["providers"]
    dashboard = json.loads(
        (ROOT / mounts[provider["options"]["path"]] / "dispatcher.json").read_text()
    )
    assert {panel["datasource"]["uid"] for panel in dashboard["panels"]} == {source["uid"]}


@pytest.mark.timeout(400)
async def test_the_services_run_from_the_wheel_as_the_compose_file_says(processes, tmp_path):
    stack = Stack(processes, tmp_path)
    pins = (ROOT / "deploy/constraints.txt").read_text().split()
    installed = [path.stem.replace("-", "==") for path in stack.image.rglob("*.dist-info")]
    unpinned = [x for x in installed if x.replace("_", "-").lower() not in pins]
    assert [x.partition("==")[0] for x in unpinned] == ["cadence_dispatcher"], "Renew the pins"

    assert await stack.start("secrets").process.wait() == 0
    secrets = {path: path.read_text() for path in stack.volumes.glob("*/*")}
    assert await stack.start("secrets").process.wait() == 0
    assert {path: path.read_text() for path in stack.volumes.glob("*/*")} == secrets
    assert len(set(secrets.values())) == 4

    redis = stack.start("redis")
    await eventually(redis.is_healthy)
    running = {x: stack.start_replicas(x) for x in ("scheduler", "worker", "arq-worker", "web")}
    containers = [container for replicas in running.values() for container in replicas]
    assert len(running["scheduler"]) == 2
    for container in containers:
        await eventually(container.is_healthy, every=0.5, timeout=120)
    (web,) = running["web"]
    token_file = stack.volumes / "web-secret" / "token"
    ports = {x: [each.ports["9100"] for each in running[x]] for x in ("scheduler", "worker")}
    prometheus = Prometheus(processes, token_file, ports | {"web": [web.ports["8000"]]})

    async def dispatcher(*words):
        process = web.execute("python", "-m", "workers", *words, "--json")
        assert await process.wait() == 0, process
        return json.loads(process.stdout)

    measured = await dispatcher(
        "enqueue", "measure_folder", '{"folder": "workers"}', "--wait", "45s"
    )
    assert measured["result"]["files"] >= len(list((ROOT / "workers").glob("*.py")))
    verdicts = {each["check"]: each["verdict"] for each in (await dispatcher("doctor"))["findings"]}
    assert {verdicts[check] for check in ("eviction", "persistence", "leader", "tasks")} == {"ok"}
    with pytest.raises(AssertionError, match=r"(?i)token"):
        await get(web.ports["8000"], "/v1/schedules")
    stranger = redis.execute("redis-cli", "-p", "6379", "ping")
    await stranger.wait()
    assert "NOAUTH" in stranger.stdout + stranger.stderr

    async def is_scraped_and_working():
        assert await prometheus.values("sum(up)") == [5]
        done = 'dispatcher_run_attempts_total{task="sample_host", outcome="succeeded"} > 0'
        return await prometheus.values(done)

    await eventually(is_scraped_and_working, every=0.2)

    for container in containers:
        container.process.terminate()
    assert [await container.process.wait() for container in containers] == [0] * len(containers)
    assert not await web.passes_health_check()
    printed = "".join(process.stdout + process.stderr for process in processes.started)
    assert not any(secret.strip() in printed for secret in secrets.values())
