"""The examples in the manual, run as they are printed."""

import json
import re
import sys

import httpx
import pytest

from tests.http.fleet import BEARER, TOKEN
from tests.support.programs import ROOT, find_program

DJANGO_SITE = """
import django
from django.conf import settings
from django.test import RequestFactory

database = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
settings.configure(DATABASES={"default": database})
django.setup()
print(upload(RequestFactory().post("/", {"path": "d.png"})).status_code)
"""


def example(page, language, holding):
    text = (ROOT / "docs" / page).read_text()
    blocks = re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
    (block,) = [block for block in blocks if holding in block]
    return block


@pytest.fixture
def run(web, processes, monkeypatch):
    """Points this process and its children at the test's servers, and runs a program."""
    settings = {"URL": web.redis.url, "NAMESPACE": "web", "TOKEN": TOKEN}
    for name, value in settings.items():
        monkeypatch.setenv(f"DISPATCHER_{name}", value)
    processes.env = {"API": web.url, "no_proxy": "*"}

    async def run(*command, **env):
        program = processes.spawn(*command, env=env)
        assert await program.wait() == 0, program
        return program.stdout

    return run


def load(source):
    names = {}
    exec(source, names)
    return names["api"]


async def test_fastapi(app, run, serving):
    api = load(example("other-services.md", "python", "/thumbnails"))
    async with (
        serving(app),
        api.router.lifespan_context(api),
        httpx.AsyncClient(transport=httpx.ASGITransport(api), base_url="http://api") as http,
    ):
        id = (await http.post("/thumbnails?path=a.png")).json()["run"]
        assert (await http.get(f"/thumbnails/{id}")).json() == {"width": 200}


async def test_django(app, run):
    view = example("other-services.md", "python", "django")
    assert await run(sys.executable, "-c", view + DJANGO_SITE) == "202\n"
    assert [each.args for each in await app.runs.list()] == [{"path": "d.png"}]


async def test_curl(app, run):
    made = json.loads(await run("sh", "-ec", example("http.md", "sh", "a.png")))
    await app.run_until_idle()
    ended = await run("sh", "-ec", example("http.md", "sh", "wait="), RUN=made["id"])
    assert (made["duplicate"], json.loads(ended)["result"]) == (False, 800)


async def test_node(app, run, serving):
    source = example("other-services.md", "js", "fetch")
    async with serving(app):
        assert (
            await run(find_program("node"), "--input-type=module", "-e", source)
            == "succeeded 320\n"
        )


async def test_schedule_made_and_woken_with_curl(app, run):
    await run("sh", "-ec", example("http.md", "sh", "PUT"))
    await app.run_until_idle()
    assert (await app.schedules.get("user/42")).last_status == "succeeded"


async def test_error(app, http):
    response = await http.post("/v1/runs", json={"task": "resize"})
    assert response.json() == json.loads(example("http.md", "json", "fields"))


async def test_mounted_app(run):
    api = load(example("http.md", "python", "mount"))
    async with (
        api.routes[-1].app.state.client,
        httpx.AsyncClient(transport=httpx.ASGITransport(api), base_url="http://api") as http,
    ):
        assert (await http.get("/jobs/v1/status")).status_code == 401
        assert (await http.get("/jobs/v1/status", headers=BEARER)).json()["namespace"] == "web"


async def test_table_lists_exactly_the_routes_that_exist(http):
    listed = re.findall(r"^\| `([A-Z]+) (\S+)`", (ROOT / "docs/http.md").read_text(), re.MULTILINE)
    paths = (await http.get("/openapi.json")).json()["paths"]
    assert set(listed) == {(method.upper(), path) for path in paths for method in paths[path]}
