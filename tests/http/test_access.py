"""Who is let in: the token's holder or, with no token, this machine's programs but no web page."""

import re

import httpx
import pytest
from fastapi import FastAPI

from dispatcher import Client
from dispatcher.web import create_app
from tests.http.fleet import BEARER, TOKEN, connect

OPEN = ["/", "/dashboard/assets/main.js", "/healthz", "/readyz", "/openapi.json"]
RUN = {"task": "echo"}


async def test_every_route_with_data_needs_the_token(web):
    async with connect(web.url) as http:
        paths = (await http.get("/openapi.json")).json()["paths"]
        routes = [(method, path) for path in paths if path not in OPEN for method in paths[path]]
        assert len(routes) >= 20
        routes += [("get", "/dashboard/api/any"), ("post", "/dashboard/api/any"), ("post", "/")]
        for method, path in routes:
            response = await http.request(method, re.sub("{.*}", "x", path))
            assert (path, response.status_code) == (path, 401)
            assert response.headers["www-authenticate"] == "Bearer"
        for path in OPEN:
            response = await http.get(path)
            assert (path, response.status_code) == (path, 200)
            assert response.headers["x-frame-options"] == "DENY"


async def test_only_the_exact_token_is_taken(app, web):
    wrong = ["Bearer", f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", TOKEN, f"Basic {TOKEN}"]
    async with connect(web.url) as http:
        for offered in [*wrong, "Bearer é".encode()]:
            response = await http.post("/v1/runs", json=RUN, headers={"authorization": offered})
            assert response.status_code == 401
        assert await app.runs.list() == []
        headers = {"authorization": f"bearer {TOKEN}", "host": "jobs.example"}
        assert (await http.post("/v1/runs", json=RUN, headers=headers)).status_code == 200
    assert TOKEN not in web.process.stderr


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://other.example"},
        {"origin": "https://other.example", "content-type": "text/plain"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"host": "rebound.example", "origin": "http://rebound.example"},
        {"host": "127.0.0.1.rebound.example"},
        {"host": "localhost.rebound.example:80"},
    ],
    ids=str,
)
async def test_with_no_token_a_page_of_another_origin_can_neither_act_nor_read(app, web, headers):
    await app.schedules.put("s", "refuse", cron="@yearly")
    async with connect(web.tokenless_url, headers) as http:
        for response in (
            await http.post("/v1/runs", json=RUN),
            await http.post("/v1/schedules/s/pause"),
            await http.options("/v1/runs", headers={"access-control-request-method": "POST"}),
            await http.get("/v1/schedules"),
            await http.post("/dashboard/api/any"),
        ):
            assert (response.status_code, response.json()["error"]) == (403, "forbidden")
            assert "access-control-allow-origin" not in response.headers
    assert await app.runs.list(task="echo") == []
    assert not (await app.schedules.get("s")).paused


async def test_with_no_token_local_programs_and_its_own_pages_are_served(web):
    own_page = {"origin": web.tokenless_url, "sec-fetch-site": "same-origin"}
    by_name = {"host": "localhost:9", "origin": "http://localhost:9"}
    async with connect(web.tokenless_url) as http:
        for headers in ({}, own_page, by_name, {"host": "[::1]:9"}):
            assert (await http.post("/v1/runs", json=RUN, headers=headers)).status_code == 200
        assert (await http.get("/", headers={"sec-fetch-site": "cross-site"})).status_code == 200


async def test_with_no_token_another_machine_is_refused_whatever_serves_the_app():
    transport = httpx.ASGITransport(create_app(Client("memory://")), client=("192.0.2.1", 1))
    async with httpx.AsyncClient(transport=transport) as http:
        response = await http.get("http://localhost/v1/status")
    assert response.status_code == 403
    assert "another machine" in response.json()["message"]


async def test_app_keeps_its_guard_when_mounted_in_another(redis_url, namespace):
    async with Client(redis_url, namespace=namespace) as client:
        outer = FastAPI()
        outer.mount("/jobs", create_app(client, token=f"{TOKEN}\n"))
        async with httpx.AsyncClient(transport=httpx.ASGITransport(outer)) as http:
            assert (await http.get("http://outer/jobs/readyz")).status_code == 200
            assert (await http.get("http://outer/jobs/v1/status")).status_code == 401
            assert (await http.get("http://outer/jobs/v1/status", headers=BEARER)).is_success


@pytest.mark.parametrize("token", ["", " ", "sécret"])
def test_token_that_no_header_could_carry_is_refused(token):
    with pytest.raises(ValueError, match="must be printable ASCII and not blank"):
        create_app(Client("memory://"), token=token)


async def test_the_read_token_may_look_at_everything_and_gets_403_for_every_act(app):
    run = await app.enqueue("echo")
    api = create_app(app, token=TOKEN, read_token="onlooker")
    paths = api.openapi()["paths"]
    acts = [(method, path) for path in paths for method in paths[path] if method != "get"]
    assert len(acts) >= 15
    acts += [("post", "/dashboard/api/runs/cancel"), ("patch", "/added/later")]
    headers = {"authorization": "Bearer onlooker"}
    async with httpx.AsyncClient(transport=httpx.ASGITransport(api), headers=headers) as http:
        for method, path in acts:
            address = "http://jobs" + re.sub("{.*}", run.id, path)
            response = await http.request(method, address, json=RUN)
            assert (path, response.status_code, response.json()["error"]) == (
                path,
                403,
                "read_only",
            )
        for path in "/v1/status", f"/v1/runs/{run.id}", "/metrics", "/dashboard/api/board":
            response = await http.get(f"http://jobs{path}")
            assert (response.status_code, response.headers["dispatcher-access"]) == (200, "read")
        assert await run.status() == "waiting"
        assert (await http.post("http://jobs/v1/runs", json=RUN, headers=BEARER)).is_success


async def test_with_only_a_read_token_nobody_acts_even_on_this_machine(monkeypatch):
    monkeypatch.setenv("DISPATCHER_READ_TOKEN", "onlooker")
    headers = {"authorization": "Bearer onlooker"}
    async with Client("memory://") as client:
        transport = httpx.ASGITransport(create_app(client))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
            assert (await http.get("/v1/status")).status_code == 401
            assert (await http.get("/v1/status", headers=headers)).status_code == 200
            assert (await http.post("/v1/runs", json=RUN)).status_code == 401
            assert (await http.post("/v1/runs", json=RUN, headers=headers)).status_code == 403


@pytest.mark.parametrize(
    ("read_token", "complaint"), [(" ", "READ_TOKEN. must be printable"), ("same\n", "is the same")]
)
def test_an_unusable_read_token_is_refused(read_token, complaint):
    with pytest.raises(ValueError, match=complaint):
        create_app(Client("memory://"), token="same", read_token=read_token)
