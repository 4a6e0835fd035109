"""Bad requests get a status that fits and the field at fault, and change nothing."""

import httpx
import pytest

from dispatcher import Client
from dispatcher.web import create_app

JSON = {"content-type": "application/json"}
ECHO = {"task": "echo"}


@pytest.mark.parametrize(
    ("request_line", "body", "field"),
    [
        ("POST /v1/runs", None, "body"),
        ("POST /v1/runs", {}, "task"),
        ("POST /v1/runs", {"task": "a\n"}, "task"),
        ("POST /v1/runs", {"task": "resize"}, "args.path"),
        ("POST /v1/runs", {"task": "resize", "args": {"path": "a", "width": []}}, "args.width"),
        ("POST /v1/runs", ECHO | {"args": [1]}, "args"),
        ("POST /v1/runs", ECHO | {"dealy": 1}, "dealy"),
        ("POST /v1/runs", ECHO | {"delay": "soon"}, "delay"),
        ("POST /v1/runs", ECHO | {"delay": True}, "delay"),
        ("POST /v1/runs", ECHO | {"delay": 10**400}, "delay"),
        ("POST /v1/runs", ECHO | {"at": "tomorrow"}, "at"),
        ("POST /v1/runs", ECHO | {"at": "2030-01-01", "delay": 1}, "at"),
        ("POST /v1/runs", ECHO | {"key": ""}, "key"),
        ("POST /v1/runs", ECHO | {"key_ttl": 1}, "key_ttl"),
        ("POST /v1/runs", ECHO | {"queue": ""}, "queue"),
        ("POST /v1/runs", ECHO | {"priority": 10**30}, "priority"),
        ("GET /v1/runs?status=done", None, "status"),
        ("GET /v1/runs?limit=0", None, "limit"),
        ("GET /v1/runs?cursor=waiting.x", None, "cursor"),
        ("GET /v1/runs/x?wait=-1", None, "wait"),
        ("PUT /v1/schedules/s", ECHO, "trigger"),
        ("PUT /v1/schedules/s", ECHO | {"cron": "61 * * * *"}, "cron"),
        ("PUT /v1/schedules/s", ECHO | {"every": 0}, "every"),
        ("PUT /v1/schedules/s", ECHO | {"at": "17:00", "timezone": "Mars"}, "timezone"),
        ("PUT /v1/schedules/s", {"task": "resize", "every": 1}, "args.path"),
        ("PUT /v1/schedules/%00", ECHO | {"every": 1}, "id"),
        ("POST /v1/schedules/s/wake", {"reason": " "}, "reason"),
        ("POST /v1/schedules/s/backfill", {"start": "2021-01-01", "end": "now"}, "end"),
        ("POST /v1/artifacts", {"type": "", "payload": {}}, "type"),
        ("POST /v1/artifacts", {"type": "A", "payload": 1}, "payload"),
        ("POST /v1/artifacts", {"type": "A", "payload": {}, "tags": [""]}, "tags.0"),
        ("GET /v1/artifacts?cursor=x", None, "cursor"),
        ("GET /v1/audit?since=x", None, "since"),
        ("GET /v1/ledger?since=x", None, "since"),
        ("GET /v1/ledger?since=2020-13-45", None, "since"),
    ],
)
async def test_422_names_the_field(app, http, request_line, body, field):
    response = await http.request(*request_line.split(), json=body)
    assert response.status_code == 422
    assert list(response.json()["fields"]) == [field]
    assert response.json()["message"].startswith(f"{field}: ")
    assert [await app.runs.list(), await app.schedules.list(), await app.board.list()] == [[]] * 3


@pytest.mark.parametrize(
    "value",
    [b"{", b"NaN", b'"\\ud800"', b'"\xff"', b"[" * 5000 + b"]" * 5000, b"9" * 5000, b"1e999"],
    ids=["cut short", "NaN", "lone surrogate", "not UTF-8", "deep", "endless integer", "infinite"],
)
async def test_what_json_cannot_hold_is_refused(app, http, value):
    for path, body in {
        "/v1/runs": b'{"task": "echo", "args": {"value": %s}}',
        "/v1/artifacts": b'{"type": "A", "payload": {"value": %s}}',
    }.items():
        response = await http.post(path, content=body % value, headers=JSON)
        assert response.status_code == 422
        assert response.json()["fields"]
    assert await app.runs.list() == await app.board.list() == []


async def test_backfill_that_is_backwards_or_too_long_names_its_start(app, http):
    await app.schedules.put("s", "echo", cron="@hourly")
    for start in ("2021-01-01", "2000-01-01"):
        body = {"start": start, "end": "2020-01-01"}
        response = await http.post("/v1/schedules/s/backfill", json=body)
        assert (response.status_code, list(response.json()["fields"])) == (422, ["start"])


async def test_body_of_another_type_is_told_what_to_send(http):
    response = await http.post("/v1/runs", data={"task": "echo"})
    assert response.status_code == 415
    assert "Content-Type: application/json" in response.json()["message"]


async def test_413_past_the_limit_whether_or_not_the_length_is_declared(app, http):
    def body(size):
        return b'{"task": "echo", "args": {"value": "%s"}}' % (b"x" * size)

    async def chunked(content):
        for start in range(0, len(content), 10_000):
            yield content[start : start + 10_000]

    # The last is small once parsed, so only a count of the raw bytes can refuse it.
    for content in (body(110_000), body(3_000_000), body(1) + b" " * 200_000):
        for sent in (content, chunked(content)):
            response = await http.post("/v1/runs", content=sent, headers=JSON)
            assert (response.status_code, response.json()["error"]) == (413, "too_large")
            assert "DISPATCHER_MAX_PAYLOAD_BYTES" in response.json()["message"]
    assert await app.runs.list() == []
    assert (await http.post("/v1/runs", content=chunked(body(99_000)), headers=JSON)).is_success


async def test_404_for_what_does_not_exist(app, http):
    await app.schedules.put("nightly", "echo", cron="@yearly")
    for request_line in (
        "GET /v1/runs/x?wait=60",
        "POST /v1/runs/x/cancel",
        "POST /v1/runs/x/retry",
        "POST /v1/schedules/x/wake",
        "DELETE /v1/schedules/nightly%0A",
        "GET /v2",
    ):
        response = await http.request(*request_line.split())
        assert (response.status_code, response.json()["error"]) == (404, "not_found")
    assert 'mean "nightly"' in (await http.get("/v1/schedules/nighty")).json()["message"]


async def test_409_for_changing_a_declared_schedule(app, http):
    app.schedule("declared", "echo", interval="1h")
    await app.run_until_idle()
    for response in (
        await http.put("/v1/schedules/declared", json=ECHO | {"every": "1h"}),
        await http.delete("/v1/schedules/declared"),
        await http.post(
            "/v1/schedules/declared/backfill", json={"start": "2020-01-01", "end": "2020-01-02"}
        ),
    ):
        assert (response.status_code, response.json()["error"]) == (409, "conflict")


async def test_fault_of_ours_goes_to_the_log_and_not_to_the_caller(caplog):
    api = create_app(Client("memory://"))

    @api.get("/broken")
    async def broken():
        raise RuntimeError("a detail")

    async with httpx.AsyncClient(transport=httpx.ASGITransport(api)) as http:
        response = await http.get("http://localhost/broken")
    assert (response.status_code, response.json()["error"]) == (500, "internal")
    assert "a detail" not in response.text
    assert "RuntimeError: a detail" in caplog.text
