import json
import math
import re

from ruamel.yaml import YAML

from tests.operations.scraping import (
    CONFIGURATION,
    SHOP,
    Prometheus,
    deployed_configuration,
    get,
    metrics_port,
    promtool,
)
from tests.support.programs import ROOT
from tests.support.servers import free_port
from tests.support.waiting import eventually

RULES = YAML(typ="safe").load(CONFIGURATION / "alerts.yml")["groups"][0]["rules"]
DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/dispatcher.json").read_text())


def test_promtool_accepts_the_configuration(tmp_path):
    (tmp_path / "token").write_text("secret")
    YAML(typ="safe").dump(deployed_configuration(tmp_path / "token"), tmp_path / "prometheus.yml")
    promtool("check", "config", tmp_path / "prometheus.yml")


def test_each_alert_is_shown_firing_and_quiet():
    promtool("test", "rules", CONFIGURATION / "alerts.test.yml")
    cases = YAML(typ="safe").load(CONFIGURATION / "alerts.test.yml")["tests"]
    shown = {(x["alertname"], bool(x["exp_alerts"])) for c in cases for x in c["alert_rule_test"]}
    assert shown == {(rule["alert"], fires) for rule in RULES for fires in (True, False)}


def test_each_alert_has_its_runbook_entry():
    for rule in RULES:
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{rule['alert'].lower()}"
        assert f"## {rule['alert']}\n" in (ROOT / "docs/runbook.md").read_text()


async def test_a_real_prometheus_has_data_for_every_panel_and_alert(app, processes, tmp_path):
    busy, web_port = {"SHOP_IS_BUSY": "1"}, free_port()
    schedulers = [processes.start("scheduler", SHOP, "--metrics-port", 0, env=busy) for _ in "ab"]
    worker = processes.start("worker", SHOP, "--metrics-port", 0, env=busy)
    processes.start("web", "--port", web_port, env={"DISPATCHER_TOKEN": "a-token-for-this-test"})
    (tmp_path / "token").write_text("a-token-for-this-test")
    await app.enqueue("nobody-knows")
    ports = {
        "scheduler": [await metrics_port(each) for each in schedulers],
        "worker": [await metrics_port(worker)],
        "web": [web_port],
    }
    prometheus = Prometheus(processes, tmp_path / "token", ports)

    async def answers(query, expected):
        async def look():
            assert await prometheus.values(query) == expected, query
            return True

        await eventually(look, every=0.2)

    async def has_data(query):
        async def look():
            return any(map(math.isfinite, await prometheus.values(query)))

        await eventually(look, every=0.2, what=query)

    await answers("sum(up)", [4])
    await answers('sum(dispatcher_queue_due_runs{task="nobody-knows"})', [1])
    await answers('count(dispatcher_leader_term{job!="web"})', [])
    await answers("sum(dispatcher_scheduler_leading)", [1])

    queries = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
    assert len(queries) >= len(DASHBOARD["panels"]) > 0
    for query in queries:
        await has_data(query.replace("$namespace", app.namespace).replace("$__rate_interval", "1m"))
    (variable,) = DASHBOARD["templating"]["list"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    assert {each["metric"][label] for each in await prometheus.series(metric)} == {app.namespace}

    for rule in RULES:
        for selector in re.findall(r"(dispatcher_(?!namespace)\w+(?:{.*?})?)", rule["expr"]):
            await has_data(selector)
    await has_data('ALERTS{alertname="DispatcherTaskWithoutWorker", task="nobody-knows"}')
    await has_data('ALERTS{alertname="DispatcherRunsFailing", task="drop"}')

    names = (await get(prometheus.port, "/api/v1/label/__name__/values")).json()["data"]
    manual = (ROOT / "docs/monitoring.md").read_text()
    for name in filter(re.compile("dispatcher_").match, names):
        assert f"`{re.sub('^dispatcher_|_(bucket|sum|count)$', '', name)}`" in manual
    authorised = {"Authorization": "Bearer a-token-for-this-test"}
    for port in (port for some in ports.values() for port in some):
        promtool("check", "metrics", text=(await get(port, "/metrics", headers=authorised)).text)

    await answers('ALERTS{alertname="DispatcherNoLeader"}', [])
    for scheduler in schedulers:
        scheduler.terminate()
    await has_data('ALERTS{alertname="DispatcherNoLeader"}')
