"""The routes behind the forms, served as by `dispatcher web`: without the app's code."""

import json
from datetime import datetime
from zoneinfo import ZoneInfo

import httpx
import pytest
from pydantic import BaseModel

from dispatcher import Client, Context
from dispatcher.model.schedule import define_schedule
from dispatcher.web import create_app
from dispatcher.web.dashboard.schedule_forms import options_of

SECRET = "hunter2-hunter2"


class Patch(BaseModel):
    name: str
    email: str | None = None


@pytest.fixture
async def http(redis_url, namespace):
    async with Client(redis_url, namespace=namespace) as client:
        transport = httpx.ASGITransport(create_app(client))
        yield httpx.AsyncClient(transport=transport, base_url="http://localhost/dashboard/api")


@pytest.fixture
def seen(app):
    seen = []

    @app.task(redact=["token"])
    async def sync(ctx: Context, token: str, patch: Patch, at: datetime | None = None) -> None:
        seen.append((token, patch.model_dump(exclude_unset=True), at and at.tzinfo))

    @app.task
    async def echo(ctx: Context, token: str) -> None: ...

    return seen


async def test_kept_arguments_arrive_whole_and_stay_hidden_with_no_worker_yet(app, http, seen):
    tokyo = ZoneInfo("Asia/Tokyo")
    args = {"token": SECRET, "patch": Patch(name="Ada"), "at": datetime(2031, 1, 1, tzinfo=tokyo)}
    old = await app.enqueue("sync", args)
    started = await http.post("start", json={"task": "sync", "like": old.id, "kept": [*args]})
    assert SECRET not in (await http.get("run", params={"id": started.json()["id"]})).text
    await app.run_until_idle()
    assert seen == [(SECRET, {"name": "Ada"}, tokyo)] * 2


@pytest.mark.parametrize(
    ("form", "field"),
    [
        ({"task": "echo", "kept": ["token"]}, "task"),
        ({"kept": ["patch"], "args": {"token": "[redacted]"}}, "args.token"),
        ({"kept": ["token", "patch", "at"]}, "args.at"),
        ({"kept": ["token"], "args": {"patch": {}}}, "args.patch.name"),
        ({"kept": ["token", "patch"], "delay": "soon"}, "delay"),
    ],
)
async def test_a_bad_copy_of_a_run_names_its_field_and_starts_nothing(app, http, seen, form, field):
    old = await app.enqueue("sync", {"token": SECRET, "patch": Patch(name="Ada")})
    await app.run_until_idle()
    response = await http.post("start", json={"task": "sync", "like": old.id} | form)
    assert (response.status_code, list(response.json()["fields"])) == (422, [field])
    assert SECRET not in response.text
    assert len(await app.runs.list()) == 1


async def test_a_refusal_does_not_name_the_keys_of_a_hidden_value(app, make_app, http):
    @app.task(name="login", redact=["logins"])
    async def before(ctx: Context, logins: dict[str, str]) -> None: ...

    old = await before.enqueue({SECRET: "x"})
    await app.run_until_idle()
    newer = make_app()

    @newer.task(name="login", redact=["logins"])
    async def after(ctx: Context, logins: dict[str, int]) -> None: ...

    await newer.run_until_idle()
    response = await http.post("start", json={"task": "login", "like": old.id, "kept": ["logins"]})
    assert list(response.json()["fields"]) == ["args.logins"]
    assert SECRET not in response.text


async def test_an_edit_of_a_schedule_keeps_what_it_hides_or_is_refused(app, http, seen):
    await app.schedules.put(
        "s", "sync", {"token": SECRET, "patch": Patch(name="A")}, cron="@yearly"
    )
    form = {
        "id": "s",
        "is_new": False,
        "task": "sync",
        "kept": ["token", "patch"],
        "cron": "@daily",
    }
    assert (await http.post("schedule-form", json=form)).status_code == 409

    await app.run_until_idle()  # whose worker declares what is redacted
    response = await http.post("schedule-form", json=form)
    assert response.json()["definition"]["args"]["token"] == "[redacted]"
    await app.schedules.trigger("s")
    await app.run_until_idle()
    assert seen == [(SECRET, {"name": "A"}, None)]


@pytest.mark.parametrize(
    "options",
    [
        {"every": "1500ms", "jitter": "1s", "overlap": "allow", "budget": "0.00001/1d"},
        {"interval": "90s", "after": "1d", "max_repeats": 3, "budget": "2000000 tokens/1h"},
        {"cron": "0 2 * * MON", "timezone": "Asia/Tokyo", "grace": 0, "max_backfill": 2},
        {"at": "17:00", "timezone": "Europe/Berlin", "missed_run_policy": "skip"},
        {"at": "17:00:01.5"},
        {"at": "2031-03-01 17:00:00.25", "timezone": "Asia/Tokyo"},
        {"cadence": {}},
        {"cadence": {"cache_ttl": "1h", "delays": {"ci": "2m"}, "idle_ladder": ["5m", "3h"]}},
        {"cadence": {"policy": "economical", "max_sleep": "1d"}, "watch": "w", "watch_every": "1m"},
    ],
    ids=str,
)
def test_a_form_that_is_saved_untouched_changes_no_option(options):
    definition = define_schedule("s", "t", {}, options, default_timezone="UTC")
    again = define_schedule("s", "t", {}, options_of(definition), default_timezone="Africa/Lagos")
    assert again == definition


async def test_a_run_from_the_form_is_stored_with_its_tasks_expiry(app, http, redis):
    @app.task(expires="1m")
    async def ping(ctx: Context) -> None: ...

    await app.run_until_idle()
    form = {"task": "ping", "queue": "default", "priority": 0}  # as a copy of a run has them
    id = (await http.post("start", json=form)).json()["id"]
    # In its header, the expiry needs no worker.
    assert json.loads(redis.hget(app._runtime.store.key("runs"), id))["expires"] == 60_000
