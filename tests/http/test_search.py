"""Searching, acting on many runs, previews, and requests whose clients hang up."""

import asyncio

import pytest

from dispatcher import Client
from dispatcher.store.core import Store
from dispatcher.web import create_app
from tests.http.fleet import connect, in_background, start_web
from tests.support.waiting import eventually


async def found(http, path, **params):
    response = await http.get(path, params=params)
    assert response.status_code == 200, response.text
    return response.json()


async def test_runs_are_found_by_key_time_and_text(app, http):
    keyed = await app.enqueue("echo", key="order/1 & 2")
    noted = await app.enqueue("echo", {"value": "<b>Ada</b> 100%"}, delay="1h")

    async def ids(**params):
        return [run["id"] for run in (await found(http, "/v1/runs", **params))["items"]]

    assert await ids(key="order/1 & 2") == [keyed.id]
    assert await ids(search="<B>ada</b> 100%") == [noted.id]
    assert await ids(since="1h", until="0s") == [keyed.id]
    short = await found(http, "/v1/runs", search="nowhere", status="waiting", within=0)
    assert short == {"items": [], "cursor": None, "looked_at": 2}


@pytest.mark.parametrize(
    ("path", "field"),
    [
        ("/v1/runs?since=then", "since"),
        ("/v1/runs?until=2027-13-01", "until"),
        ("/v1/runs?within=-1", "within"),
        ("/v1/runs/ids", "status"),
        ("/v1/failures?status=waiting", "status"),
        ("/v1/schedules?among=green", "among"),
        ("/v1/backfill?schedule=s&start=2027-01-01", "end"),
    ],
)
async def test_a_bad_parameter_is_named(http, path, field):
    response = await http.get(path)
    assert (response.status_code, list(response.json()["fields"])) == (422, [field])


async def test_a_group_of_failures_is_counted_retried_and_cancelled(app, http):
    ids = [(await app.enqueue("refuse")).id for _ in range(3)]
    await app.run_until_idle()

    (group,) = (await found(http, "/v1/failures"))["groups"]
    health = await found(http, "/v1/health")
    chosen = await found(http, "/v1/runs/ids", status=["failed", "lost"], cause=group["cause"])
    retried = await http.post("/v1/runs/retry", json={"ids": ids[::-1]})
    cancelled = await http.post("/v1/runs/cancel", json={"ids": ["gone", ids[0]]})

    assert (group["task"], group["count"], "not today" in group["error"]) == ("refuse", 3, True)
    assert health["verdict"] == "warning"
    assert "failures" in [finding["see"] for finding in health["findings"]]
    assert chosen == {"ids": ids, "may_have_run": 0}
    assert retried.json()["done"] == ids
    assert (cancelled.json()["done"], list(cancelled.json()["refused"])) == ([ids[0]], ["gone"])


async def test_a_schedule_is_previewed_found_backfilled_and_stopped(app, http):
    body = {"task": "echo", "at": "08:00", "timezone": "Asia/Tokyo"}
    span = {"start": "2025-12-23 00:00", "end": "2025-12-24 23:59"}

    preview = (await http.post("/v1/schedules/a%2FTokyo/preview", json=body)).json()
    assert [slot[10:] for slot in preview["slots"]] == ["T08:00:00+09:00"] * 5
    assert (await found(http, "/v1/schedules"))["items"] == []
    await http.put("/v1/schedules/a%2FTokyo", json=body)
    assert len((await found(http, "/v1/schedules", search="tok"))["items"]) == 1
    assert (await found(http, "/v1/schedules", among="paused"))["items"] == []

    slots = (await found(http, "/v1/backfill", schedule="a/Tokyo", **span))["slots"]
    started = await http.post("/v1/schedules/a%2FTokyo/backfill", json=span)
    seen = await found(http, "/v1/schedules/a%2FTokyo")
    stopped = await http.post("/v1/schedules/a%2FTokyo/backfill/stop")

    assert [x["at"] for x in slots] == ["2025-12-23T08:00:00+09:00", "2025-12-24T08:00:00+09:00"]
    assert started.json()["ids"] == stopped.json()["done"] == [x["run_id"] for x in slots]
    assert seen["backfill"]["waiting"] == 2


async def test_a_long_poll_ends_when_its_client_hangs_up(processes, own_redis):
    process, url = await start_web(processes, url=own_redis.url)
    with own_redis.client() as redis:

        def is_waiting():
            return redis.info("clients")["blocked_clients"]

        async with connect(url) as http:
            id = (await http.post("/v1/runs", json={"task": "echo"})).json()["id"]
            async with in_background(http.get(f"/v1/runs/{id}?wait=5m")):
                await eventually(is_waiting)

        await eventually(lambda: not is_waiting())
    assert [line["event"] for line in process.logs()] == ["web_listening"]


@pytest.mark.parametrize("path", ["runs", "runs/ids", "failures", "schedules"])
async def test_a_search_ends_when_its_client_hangs_up(monkeypatch, path):
    has_begun, requests = asyncio.Event(), [{"type": "http.request"}]

    async def never_answer(*args, **kwargs):
        has_begun.set()
        await asyncio.Event().wait()

    async def receive():
        if requests:
            return requests.pop()
        await has_begun.wait()
        return {"type": "http.disconnect"}

    async def send(message):
        sent.append(message.get("status"))

    monkeypatch.setattr(Store, "call", never_answer)
    scope = {"type": "http", "method": "GET", "path": f"/v1/{path}", "scheme": "http"}
    scope |= {"query_string": b"status=failed", "headers": [(b"authorization", b"Bearer t")]}
    sent = []

    await create_app(Client("memory://"), token="t")(scope, receive, send)

    assert sent[0] == 499
