"""What each route does, through a real server process."""

import asyncio
from datetime import UTC, datetime
from urllib.parse import quote

import pytest

from dispatcher import Budget, Cadence
from tests.http.fleet import Note
from tests.support.waiting import eventually

ODD_IDS = ["a/b/", "/", "user@host+1", "a b?c#d&e=%2F", "x/pause", "<b>ünï☃</b>", "a/../b"]


async def answer(request, status=200):
    response = await request
    assert response.status_code == status, response.text
    return response.json() if response.content else None


async def enqueue(http, task, **fields):
    return (await answer(http.post("/v1/runs", json={"task": task, **fields})))["id"]


async def test_long_poll_answers_when_the_run_ends(app, http, web):
    id = await enqueue(http, "resize", args={"path": "a.png", "width": 640})
    poll = asyncio.create_task(answer(http.get(f"/v1/runs/{id}?wait=5m")))
    await eventually(lambda: web.redis.client().info("clients")["blocked_clients"])
    assert not poll.done()
    await app.run_until_idle()
    run = await poll
    assert (run["id"], run["status"], run["result"]) == (id, "succeeded", 640)


async def test_long_poll_that_runs_out_gives_the_status_so_far(app, http):
    id = await enqueue(http, "echo", delay="1h", queue="slow", priority=7)
    run = await answer(http.get(f"/v1/runs/{id}?wait=2"))
    assert (run["status"], run["result"]) == ("waiting", None)
    assert (run["queue"], run["priority"]) == ("slow", 7)
    assert run["due_at"] > run["enqueued_at"]


async def test_second_enqueue_with_a_key_gives_the_first_run(app, http):
    id = await enqueue(http, "echo", key="k", key_ttl=60)
    again = await answer(http.post("/v1/runs", json={"task": "echo", "key": "k"}))
    assert again == {"id": id, "duplicate": True}


async def test_runs_are_cancelled_and_retried(app, http):
    failing, later = await enqueue(http, "refuse"), await enqueue(http, "echo", at="2999-01-01")
    assert (await answer(http.post(f"/v1/runs/{later}/retry"), 409))["error"] == "conflict"
    assert await answer(http.post(f"/v1/runs/{later}/cancel")) == {"cancelled": True}
    assert await answer(http.post(f"/v1/runs/{later}/cancel")) == {"cancelled": False}
    await app.run_until_idle()
    run = await answer(http.get(f"/v1/runs/{failing}?wait=5"))
    assert run["status"] == "failed"
    assert "not today" in run["error"]
    assert await answer(http.post(f"/v1/runs/{failing}/retry")) == {"id": failing}
    assert (await answer(http.get(f"/v1/runs/{failing}")))["status"] == "waiting"


async def test_values_come_back_unchanged(app, http):
    deep = []
    for _ in range(150):
        deep = [deep]
    value = {"big": [2**53 + 1, -(10**40)], "empty": [[], {}], "text": "\0☃\U0001f600", "d": deep}
    id = await enqueue(http, "echo", args={"value": value})
    await answer(http.post("/v1/artifacts", json={"type": "Any", "payload": value}))
    schedule = {"task": "any", "cron": "@yearly", "args": value}
    assert (await answer(http.put("/v1/schedules/s", json=schedule)))["definition"]["args"] == value
    await app.run_until_idle()
    run = await answer(http.get(f"/v1/runs/{id}"))
    assert run["args"]["value"] == run["result"] == value
    assert (await answer(http.get("/v1/runs?task=echo")))["items"][0]["result"] == value
    assert (await answer(http.get("/v1/artifacts")))["items"][0]["payload"] == value


async def test_lists_are_paged_without_loss_or_repeat(app, http):
    made = {"runs": [], "schedules": [], "artifacts": []}
    for n in range(5):
        made["runs"].append(await enqueue(http, "echo"))
        made["schedules"].append((await app.schedules.put(f"s+{n}", "refuse", cron="@yearly")).id)
        made["artifacts"].append((await app.publish(Note(text=str(n)))).id)
    await enqueue(http, "unknown")
    await app.schedules.put("other", "refuse", cron="@yearly")
    await app.publish("Other", {})
    filters = {"runs": {"task": "echo"}, "schedules": {"prefix": "s+"}}
    for name, ids in made.items():
        seen, query = [], filters.get(name, {"type": "Note"}) | {"limit": 2}
        for _ in range(3):
            page = await answer(http.get(f"/v1/{name}", params=query))
            seen += [item["id"] for item in page["items"]]
            query["cursor"] = page["cursor"]
        assert (sorted(seen), page["cursor"]) == (sorted(ids), None)


async def test_a_durable_run_shows_its_wait_and_its_children(app, http):
    id, _ = await enqueue(http, "fan_out"), await enqueue(http, "fan_out")
    await app.run_until_idle()

    run = await answer(http.get(f"/v1/runs/{id}"))
    children = await answer(http.get("/v1/runs", params={"parent": id}))
    assert run["wait_reason"] == "sleeping"
    steps = [(step["kind"], step["status"]) for step in run["steps"]]
    assert steps == [("map", "succeeded"), ("sleep", "waiting")]
    assert sorted(child["result"] for child in children["items"]) == [1, 2]


@pytest.mark.parametrize("id", ODD_IDS)
async def test_schedule_of_any_id_is_steered_and_its_runs_are_found(app, http, id):
    path = f"/v1/schedules/{quote(id, safe='')}"
    made = await answer(http.put(path, json={"task": "echo", "cron": "@yearly"}))
    assert (made["id"], made["definition"]["kind"]) == (id, "cron")
    assert (await answer(http.post(f"{path}/pause")))["status"] == "paused"
    assert (await answer(http.get(path)))["paused"]
    run_id = (await answer(http.post(f"{path}/trigger")))["id"]
    run_path = f"/v1/runs/{quote(run_id, safe='')}"
    assert (await answer(http.get(run_path)))["schedule_id"] == id
    assert await answer(http.post(f"{run_path}/cancel")) == {"cancelled": True}
    assert (await answer(http.post(f"{path}/resume")))["status"] == "active"
    await answer(http.delete(path), 204)
    assert (await answer(http.get(path), 404))["error"] == "not_found"


async def test_a_loop_gets_its_cadence_watch_budget_and_reminders(app, http):
    loop = {"cadence": {"policy": "economical"}, "watch": "echo", "watch_every": "1m"}
    await answer(http.put("/v1/schedules/loop", json={"task": "echo", "budget": "5/1d", **loop}))
    booked = await http.post("/v1/schedules/loop/wake", json={"reason": "later", "delay": "1h"})

    assert booked.is_success, booked.text
    found = await app.schedules.get("loop")
    stored = found.definition
    assert (stored.cadence, stored.budget) == (Cadence.economical(), Budget(5, per="1d"))
    assert (stored.watch, stored.watch_every_ms) == ("echo", 60_000)
    assert [each.reason for each in found.reminders] == ["later"]


async def test_a_one_time_schedule_that_has_fired_is_rearmed_on_request(app, http):
    path, again = "/v1/schedules/once", {"task": "echo", "at": "2999-01-01T00:00:00Z"}
    await answer(http.put(path, json={"task": "echo", "at": datetime.now(UTC).isoformat()}))
    await app.run_until_idle()

    assert (await answer(http.put(path, json=again)))["status"] == "finished"
    assert (await answer(http.put(path, json=again | {"rearm": True})))["status"] == "active"


async def test_wake_and_backfill_start_runs_that_audit_ledger_and_metrics_show(app, http):
    body = {"task": "resize", "args": {"path": "a.png"}, "cron": "@yearly"}
    await answer(http.put("/v1/schedules/team/a@b", json=body))
    years = {"start": "2020-01-01", "end": "2021-01-01T00:00:00Z"}
    ids = (await answer(http.post("/v1/schedules/team/a@b/backfill", json=years)))["ids"]
    await app.run_until_idle()
    slots = [(await answer(http.get(f"/v1/runs/{id}")))["fire_time"] for id in ids]
    assert slots == ["2020-01-01T00:00:00Z", "2021-01-01T00:00:00Z"]
    await answer(http.post("/v1/schedules/team/a@b/wake", json={"reason": "a webhook"}))
    await app.run_until_idle()

    about = {"schedule": "team/a@b"}
    assert "a webhook" in str(await answer(http.get("/v1/audit", params=about)))
    assert len((await answer(http.get("/v1/audit", params=about | {"limit": 2})))["items"]) == 2
    rows = (await answer(http.get("/v1/ledger", params=about | {"since": "1h"})))["items"]
    assert sum(row["input_tokens"] for row in rows) == 3 * 70
    assert (await answer(http.get("/v1/status")))["runs"]["succeeded"] == 3
    metrics = await http.get("/metrics")
    assert metrics.headers["content-type"].startswith("text/plain")
    assert 'dispatcher_redis_up{dispatcher_namespace="web"} 1' in metrics.text


async def test_published_artifact_reaches_python_once(app, http):
    body = {"type": "Note", "payload": {"text": "hi"}, "tags": ["t"], "key": "k"}
    first = await answer(http.post("/v1/artifacts", json=body | {"correlation_id": "c"}))
    assert await answer(http.post("/v1/artifacts", json=body)) == first | {"duplicate": True}
    assert await app.get_artifacts(Note, tags="t", correlation_id="c") == [Note(text="hi")]
