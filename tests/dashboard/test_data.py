"""The routes behind the pages."""

from datetime import UTC, datetime

import httpx
import pytest

from dispatcher import Cadence, Context, Fail
from dispatcher.testing import Harness
from dispatcher.web import create_app
from dispatcher.web.dashboard import runs

START = datetime(2027, 1, 1, tzinfo=UTC)


def caller(app, **options):
    transport = httpx.ASGITransport(create_app(app, **options))
    return httpx.AsyncClient(transport=transport, base_url="http://localhost/dashboard/api")


async def read(app, path, **params):
    response = await caller(app).get(path, params=params)
    assert response.status_code == 200, response.text
    return response.json()


def add_work(app):
    @app.task
    async def work(ctx: Context, error: str = "") -> None:
        if error:
            raise Fail(error)

    return work


@pytest.fixture(params=["redis", "memory"])
def store_url(request, redis_url):
    return redis_url if request.param == "redis" else None


async def test_activity_counts_endings_and_start_delays_by_span(app, store_url):
    work = add_work(app)
    async with Harness(app, start=START, url=store_url) as clock:
        await work.enqueue_many([{}] * 30 + [{"error": "no"}])
        await clock.advance("7s")
        await work.enqueue()
        await (await work.enqueue()).cancel()
        await clock.outage("40s")
        await clock.advance("1s")
        spans = (await read(app, "activity", seconds=300))["spans"]

    assert len(spans) == 60
    assert all(span["is_complete"] for span in spans)
    assert [
        (
            span["start"][14:19],
            {k: n for k, n in span["counts"].items() if n},
            span["worst_delay_ms"],
        )
        for span in spans
        if any(span["counts"].values())
    ] == [
        ("00:00", {"succeeded": 30, "failed": 1}, 0),
        ("00:05", {"cancelled": 1}, None),
        ("00:45", {"succeeded": 1}, 40_000),
    ]


async def test_activity_does_not_pass_off_trimmed_time_as_quiet(make_app, redis_url):
    app = make_app(succeeded_limit=1)
    work = add_work(app)
    async with Harness(app, start=START, url=redis_url) as clock:
        for _ in range(2):
            await work.enqueue()
            await clock.advance("2m")
        spans = (await read(app, "activity", seconds=300))["spans"]
    assert next(span["start"] for span in spans if span["is_complete"]) == "2027-01-01T00:02:05Z"


async def test_a_timeline_has_outcomes_skips_misses_and_the_slots_that_are_left(app, store_url):
    @app.task
    async def slow_then_failing(ctx: Context) -> None:
        if ctx.timer_iteration:
            raise Fail("no")
        await clock.sleep("90s")

    app.schedule("job", slow_then_failing, every="1m", max_repeats=5)
    async with Harness(app, start=START, url=store_url) as clock:
        await clock.advance("2m")
        await clock.outage("3m")
        await clock.advance("1s")
        schedule = await read(app, "schedule", id="job")
        (row,) = (await read(app, "schedules"))["items"]

    told = [event.get("status", event["event"]) for event in schedule["events"][1:]]
    assert told == ["succeeded", "overlap_skipped", "failed", "slots_missed", "failed"]
    assert schedule["events"][1]["ended_at"] == "2027-01-01T00:01:30Z"
    assert schedule["next_slots"] == ["2027-01-01T00:06:00Z", "2027-01-01T00:07:00Z"]
    assert (row["trigger"], row["events"]) == ("every 1m", schedule["events"])


async def test_each_sleep_has_its_real_length_and_what_ended_it(app, store_url):
    seen = ["first"]

    @app.task
    async def look(ctx: Context) -> str:
        return seen[-1]

    @app.task
    async def think(ctx: Context) -> None:
        ctx.record_usage({"input_tokens": 1, "cache_read_input_tokens": 9, "output_tokens": 1})
        ctx.worked()

    app.schedule("loop", think, cadence=Cadence.economical(), watch=look, watch_every="30s")
    async with Harness(app, start=START, url=store_url) as clock:
        await clock.advance("10s")
        await app.schedules.trigger("loop")
        await clock.advance("5s")
        await app.wake("loop", reason="a webhook")
        await clock.advance()
        seen.append("second")
        await clock.advance("5m")
        sleeps = (await read(app, "schedule", id="loop"))["sleeps"]

    told = [(each["seconds"], each["ended_by"]) for each in sleeps]
    assert told == [(10, "trigger"), (5, "wake"), (15, "watch"), (240, "keep-warm")]
    assert (sleeps[1]["reasons"], sleeps[1]["planned_seconds"]) == (["a webhook"], 240)


async def test_schedules_come_in_pages_and_the_declared_and_broken_can_be_found(any_app):
    app = any_app
    app.schedule("z-declared", add_work(app), cadence=Cadence())
    for number in range(30):
        await app.schedules.put(f"user-{number:02}", "work", cron="0 2 * * *")
    await app._runtime.store.link.send(
        ("HSET", app._runtime.store.key("definitions"), "user-28", "{")
    )
    await app.run_until_idle()

    def ids(page):
        return [item["id"] for item in page["items"]]

    first = await read(app, "schedules")
    rest = await read(app, "schedules", cursor=first["cursor"])
    assert (len(ids(first)), ids(rest)[0], rest["cursor"]) == (25, "user-25", None)
    assert ids(await read(app, "schedules", among="declared")) == ["z-declared"]
    assert ids(await read(app, "schedules", among="broken")) == ["user-28"]
    assert (await read(app, "schedule", id="user-28"))["next_slots"] == []
    assert (await read(app, "loops"))["ids"] == ["z-declared"]


async def test_a_search_stops_in_time_and_goes_on_from_there(app, monkeypatch):
    monkeypatch.setattr(runs, "SEARCH_SECONDS", 0)
    await add_work(app).enqueue_many([{}] * 2500)
    slices = [await read(app, "runs", search="nobody")]
    while cursor := slices[-1]["cursor"]:
        slices.append(await read(app, "runs", search="nobody", cursor=cursor))
    assert len(slices) > 1
    assert sum(each["looked_at"] for each in slices) == 2500
    assert not any(each["items"] for each in slices)


async def test_a_list_stays_small_beside_large_payloads(app):
    await add_work(app).enqueue_many([{"error": "x" * size} for size in (10_000, 1_000_000)])
    await app.run_until_idle()
    response = await caller(app).get("runs", params={"status": "failed"})
    huge, large = sorted(response.json()["items"], key=lambda run: not run["omitted"])
    assert (huge["omitted"], large["args"][:13]) == (["args"], '{"error":"xxx')
    assert len(response.content) < 3000


async def test_a_mistyped_name_gets_the_nearest(app):
    run = await add_work(app).enqueue()
    await app.schedules.put("nightly", "work", cron="0 2 * * *")
    await app.publish("Invoice", {})
    await app.run_until_idle()
    for path, typed, meant in [("run", run.id[:-2], run.id), ("schedule", "nighty", "nightly")]:
        response = await caller(app).get(path, params={"id": typed})
        assert response.status_code == 404
        assert response.json()["message"].endswith(f'Did you mean "{meant}"?')
    assert '"work"' in (await read(app, "runs", status="failed", task="wrok"))["hint"]
    assert '"Invoice"' in (await read(app, "board", type="invoce"))["hint"]


@pytest.mark.parametrize(
    ("address", "field"),
    [
        ("activity?seconds=0", "seconds"),
        ("runs?status=asleep", "status"),
        ("runs?status=failed&cursor=x", "cursor"),
        ("runs?status=failed&limit=100000", "limit"),
        ("runs?since=teatime", "since"),
        ("schedules?among=sleepy", "among"),
    ],
)
async def test_bad_input_names_its_field(app, address, field):
    response = await caller(app).get(address)
    assert (response.status_code, list(response.json()["fields"])) == (422, [field])


async def test_only_the_files_are_served_without_the_token(app):
    run = await add_work(app).enqueue()
    http = caller(app, token="sesame")
    page = await http.get("http://localhost/")
    assert "default-src 'none'" in page.headers["content-security-policy"]
    script = await http.get("http://localhost/dashboard/assets/pages/run.js")
    assert script.headers["content-type"].startswith("text/javascript")
    again = await http.get(script.url, headers={"If-None-Match": script.headers["etag"]})
    assert again.status_code == 304
    assert (await http.get("http://localhost/dashboard/assets/runs.py")).status_code == 404

    for path in "activity", "runs", "run", "schedules", "schedule", "loops", "board":
        assert (await http.get(path)).status_code == 401
    assert (await http.post("start", json={"task": "work"})).status_code == 401
    assert [each.id for each in await app.runs.list()] == [run.id]
