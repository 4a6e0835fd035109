"""One judgement: each kind of trouble shows in `doctor`, `status`, the overview and the metrics."""

import functools
import json
import re
from types import SimpleNamespace

import httpx
import pytest
from pydantic import BaseModel

from dispatcher import Cadence, Context, Fail
from dispatcher.health import judgement
from dispatcher.telemetry.fleet import scrape
from dispatcher.testing import Harness
from dispatcher.web import create_app
from tests.operations.scraping import Scrape
from tests.support.programs import ROOT
from tests.support.servers import RedisServer
from tests.support.topologies import raw

TROUBLES = {}


class Note(BaseModel):
    text: str = ""


def trouble(check, words):
    def register(build):
        TROUBLES[build.__name__] = SimpleNamespace(build=build, check=check, words=words)

    return register


@pytest.fixture
async def fleet(make_app, monkeypatch):
    """Healthy, and standing still until its clock is advanced."""
    with RedisServer(appendonly="yes") as server, server.client() as redis:
        app, fleet = make_app(server.url), SimpleNamespace(server=server, redis=redis, world=1)

        async def hold(ctx: Context, tenant: str = "") -> None:
            await clock.sleep("1h")

        async def look(ctx: Context) -> float:
            return 1 / fleet.world

        async def refuse(ctx: Context) -> None:
            raise Fail("no")

        async def spend(ctx: Context, tokens: int | None = 100) -> None:
            ctx.record_usage({"input_tokens": tokens} if tokens else None, model="m")

        async def idle(ctx: Context) -> None: ...

        keyed = functools.partial(app.task, concurrency_key="tenant", timeout="2h")
        fleet.tasks = {
            "limited": keyed(name="limited", max_concurrency=1)(hold),
            "rated": keyed(name="rated", rate_limit="1/1h")(hold),
            "ordered": keyed(name="ordered", ordered=True)(hold),
            "look": app.task(name="flaky", backoff="1h")(look),
        }
        app.task(name="once", delivery="at-most-once")(hold)
        app.task(retries=0)(look)
        app.task(refuse)
        app.task(budget="50 tokens/1h")(spend)
        app.schedule("pulse", app.task(idle), every="10m")
        app.agent("reader").consumes(Note).handler(idle)

        async with Harness(app, url=server.url) as clock:
            monkeypatch.setattr(judgement, "datetime", SimpleNamespace(now=lambda zone: clock.now))
            await clock.advance("1s")
            fleet.app, fleet.clock, fleet.key = app, clock, app._runtime.store.key
            yield fleet


def configure(fleet, name, value):
    raw(fleet.server, "CONFIG", "SET", name, value)


def edit_worker(fleet, **fields):
    ((session, stored),) = fleet.redis.hgetall(fleet.key("workers")).items()
    fleet.redis.hset(fleet.key("workers"), session, json.dumps(json.loads(stored) | fields))


@trouble("server", "does not answer INFO")
async def info_is_refused(fleet):
    raw(fleet.server, "ACL", "SETUSER", "default", "-info")


@trouble("redis", "does not allow")
async def reads_are_refused(fleet):
    fleet.undo = lambda: raw(fleet.server, "ACL", "SETUSER", "default", "+@all")
    raw(fleet.server, "ACL", "SETUSER", "default", "-hvals")


@trouble("eviction", "allkeys-lru")
async def keys_can_be_evicted(fleet):
    configure(fleet, "maxmemory-policy", "allkeys-lru")


@trouble("memory", "A full Redis")
async def redis_is_full(fleet):
    fleet.undo = lambda: configure(fleet, "maxmemory", 0)
    configure(fleet, "maxmemory", 1)


@trouble("persistence", "append-only file is off")
async def nothing_is_persisted(fleet):
    configure(fleet, "appendonly", "no")


@trouble("writes", "NOREPLICAS")
async def writes_are_refused(fleet):
    fleet.undo = lambda: configure(fleet, "min-replicas-to-write", 0)
    configure(fleet, "min-replicas-to-write", 1)


@trouble("leader", "no leader")
async def nobody_leads(fleet):
    fleet.redis.delete(fleet.key("leader"))


@trouble("leader", "behind in planning")
async def the_leader_is_behind(fleet):
    await fleet.app.schedules.put("new", "idle", cron="0 0 1 1 *")
    await fleet.clock.outage("2m")


@trouble("workers", "stopped renewing")
async def a_worker_is_silent(fleet):
    await fleet.clock.outage("50s")


@trouble("releases", "The fleet is mixed")
async def releases_are_mixed(fleet):
    edit_worker(fleet, version="0.1.0")


@trouble("tasks", "No worker can take 'large' in queue 'default' (2 waiting), 'small'")
async def tasks_have_no_worker(fleet):
    for name in "small", "large", "large":
        await fleet.app.enqueue(name)


def behind_a_key(task):
    async def build(fleet):
        await fleet.tasks[task].enqueue_many([{"tenant": "acme"}] * 621)
        await fleet.clock.advance("75s")

    build.__name__ = f"runs_wait_behind_a_key_of_a_{task}_task"
    return build


for _task in "limited", "rated", "ordered":
    trouble("backlog", f"{_task!r} (620 due, 1m15s)")(behind_a_key(_task))


@trouble("schedules", "overdue: 'pulse'")
async def a_schedule_is_overdue(fleet):
    await fleet.clock.outage("12m")


@trouble("schedules", "cannot be planned")
async def a_schedule_is_broken(fleet):
    fleet.redis.hset(fleet.key("broken"), "pulse", "its zone is unknown")


@trouble("retrying runs", "retrying: 200. The latest, of 'flaky', 6m ago: ZeroDivisionError")
async def runs_are_retrying(fleet):
    fleet.world = 0
    await fleet.tasks["look"].enqueue_many([{}] * 200)
    await fleet.clock.advance("6m")


@trouble("failed runs", "on record: 1. The latest, of 'refuse', 6m ago")
async def a_run_failed_minutes_ago(fleet):
    await fleet.app.enqueue("refuse")
    await fleet.clock.advance("6m")


@trouble("lost runs", "may or may not have executed: 1")
async def a_run_is_lost(fleet):
    await fleet.app.enqueue("once")
    await fleet.clock.advance()
    await fleet.clock.outage("1s")
    await fleet.clock.advance("2m")


@trouble("pauses", "task 'idle'")
async def a_task_is_paused(fleet):
    await fleet.app.queues.pause(task="idle")


@trouble("clock", "stepped forward by 1h")
async def the_clock_has_stepped(fleet):
    now = round(fleet.clock.now.timestamp() * 1000)
    step = {"at": now, "by": 3_600_000, "reached": now}
    fleet.redis.hset(fleet.key("meta"), "clock_step", json.dumps(step))


@trouble("agents", "behind: 'reader'")
async def an_agent_is_behind(fleet):
    await fleet.app.publish(Note())
    await fleet.clock.outage("2m")


@trouble("budgets", "Budgets are spent")
async def a_budget_is_spent(fleet):
    await fleet.app.enqueue("spend")
    await fleet.clock.advance("1s")


@trouble("watches", "Watches fail")
async def a_watch_fails(fleet):
    fleet.world = 0
    await fleet.app.schedules.put("loop", "idle", cadence=Cadence(), watch="look")
    await fleet.clock.advance("10m")


async def overview(fleet):
    api = httpx.ASGITransport(create_app(fleet.app, token="t"))
    async with httpx.AsyncClient(transport=api, base_url="http://api") as http:
        return (await http.get("/v1/health", headers={"authorization": "Bearer t"})).json()


def there(fleet):
    return "--url", fleet.server.url, "--namespace", fleet.app._runtime.store.settings.namespace


def test_every_check_that_can_find_trouble_has_a_case():
    source = "".join(path.read_text() for path in (ROOT / "dispatcher/health").glob("*.py"))
    checks = set(re.findall(r'Finding\(\s*"([a-z ]+)",\s*Verdict\.(?!OK)', source))

    assert checks == {each.check for each in TROUBLES.values()}


async def test_a_fleet_without_trouble_is_green_everywhere(fleet, command):
    assert (await overview(fleet))["verdict"] == "ok"
    assert set(Scrape((await scrape(fleet.app)).decode()).values("health")) == {0}
    assert "Needs attention" not in (await command("status", *there(fleet))).out


@pytest.mark.parametrize("name", TROUBLES)
async def test_trouble_is_green_nowhere(fleet, command, name):
    case = TROUBLES[name]
    assert (await judgement.judge(fleet.app._runtime.store)).verdict == "ok"

    await case.build(fleet)
    health, metrics = await overview(fleet), Scrape((await scrape(fleet.app)).decode())
    doctor = await command("doctor", *there(fleet), "--json")
    status = await command("status", *there(fleet))
    getattr(fleet, "undo", lambda: None)()

    def troubles(findings):
        return [(x["check"], x["verdict"]) for x in findings if x["verdict"] != "ok"]

    details = [x["detail"] for x in health["findings"] if x["check"] == case.check]
    assert health["verdict"] != "ok"
    assert case.check in dict(troubles(health["findings"]))
    assert any(case.words in detail for detail in details), details
    assert troubles(doctor.json["findings"]) == troubles(health["findings"])
    assert case.words in status.out + status.err
    if case.check in ("redis", "writes"):  # which has a critical alert of its own
        assert metrics("redis_up") == 0
    else:
        assert metrics("health", check=case.check) > 0


@pytest.mark.parametrize("task", ["limited", "rated", "ordered"])
async def test_the_age_behind_a_key_is_that_of_the_oldest_run_of_any_value(fleet, command, task):
    enqueue_many = fleet.tasks[task].enqueue_many
    await enqueue_many([{"tenant": "m"}] * 3)
    await fleet.clock.advance("45s")
    await enqueue_many([{"tenant": name} for name in "azaz"])
    await fleet.clock.advance("30s")

    metrics = Scrape((await scrape(fleet.app)).decode())

    assert metrics("queue_oldest_age_seconds", task=task) == 75
    assert (metrics("queue_due_runs", task=task), metrics("queue_ready_runs", task=task)) == (4, 0)
    assert "due for 1m15s, held back" in (await command("queues", *there(fleet))).out
