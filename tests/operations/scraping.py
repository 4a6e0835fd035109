"""Reading metrics: straight from an endpoint, and through a real Prometheus."""

import subprocess

import httpx
from prometheus_client.parser import text_string_to_metric_families
from ruamel.yaml import YAML

from tests.support.programs import ROOT, find_program
from tests.support.servers import free_port

SHOP = "tests.operations.shop:app"
CONFIGURATION = ROOT / "deploy" / "prometheus"


class Scrape:
    def __init__(self, text):
        self.text = text
        families = text_string_to_metric_families(text)
        self.samples = [sample for family in families for sample in family.samples]

    def values(self, name, **labels):
        return [
            sample.value
            for sample in self.samples
            if sample.name == f"dispatcher_{name}" and labels.items() <= sample.labels.items()
        ]

    def __call__(self, name, **labels):
        (value,) = self.values(name, **labels)
        return value


async def get(port, path, **options):
    """Raises AssertionError, which `eventually` waits out, until the port answers well."""
    async with httpx.AsyncClient(trust_env=False, timeout=30, verify=False) as client:
        try:
            response = await client.get(f"http://127.0.0.1:{port}{path}", **options)
        except httpx.TransportError as error:
            raise AssertionError(f"port {port}: {error!r}") from None
    assert response.status_code == 200, response.text
    return response


async def scrape(port):
    return Scrape((await get(port, "/metrics")).text)


async def metrics_port(process):
    return (await process.logged("metrics_listening"))["port"]


def promtool(*arguments, text=None):
    command = [find_program("promtool"), *map(str, arguments)]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def deployed_configuration(token_file):
    configuration = YAML(typ="safe").load(CONFIGURATION / "prometheus.yml")
    configuration["rule_files"] = [str(CONFIGURATION / x) for x in configuration["rule_files"]]
    for job in configuration["scrape_configs"]:
        if "authorization" in job:
            job["authorization"]["credentials_file"] = str(token_file)
    return configuration


class Prometheus:
    """Runs the deployed configuration, faster, and with `ports` by service in place of DNS."""

    def __init__(self, processes, token_file, ports):
        configuration = deployed_configuration(token_file)
        configuration["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        for job in configuration["scrape_configs"]:
            (lookup,) = job.pop("dns_sd_configs")
            (service,) = lookup["names"]
            job["static_configs"] = [{"targets": [f"127.0.0.1:{x}" for x in ports[service]]}]
        path = processes.folder / "prometheus.yml"
        YAML(typ="safe").dump(configuration, path)
        self.port = free_port()
        processes.spawn(
            find_program("prometheus"),
            f"--config.file={path}",
            f"--storage.tsdb.path={processes.folder / 'prometheus'}",
            f"--web.listen-address=127.0.0.1:{self.port}",
        )

    async def series(self, query):
        answer = await get(self.port, "/api/v1/query", params={"query": query})
        return answer.json()["data"]["result"]

    async def values(self, query):
        return [float(each["value"][1]) for each in await self.series(query)]
