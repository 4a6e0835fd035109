from datetime import UTC, datetime, timedelta

import pytest

from dispatcher import Context, RedisFull, RedisUnusable
from dispatcher.health.fleet import examine_fleet
from dispatcher.health.server import examine_server
from dispatcher.store import refusals, schedules
from dispatcher.testing import Harness
from tests.support.servers import RedisServer, free_port
from tests.support.topologies import raw, refuse_writes
from tests.support.waiting import eventually


def by_check(ran):
    return {each["check"]: each for each in ran.json["findings"]}


async def test_a_healthy_fleet_has_nothing_to_mend(command, make_app, serving):
    with RedisServer(appendonly="yes") as server:
        app = make_app(server.url)

        async def is_up():
            state = await app.status()
            return state.leader and state.workers

        async with serving(app):
            await eventually(is_up)
            ran = await command("doctor", "--url", server.url, "--json")
            status = await command("status", "--url", server.url)
    assert (ran.code, ran.json["healthy"]) == (0, True)
    assert {each["verdict"] for each in ran.json["findings"]} == {"ok"}
    assert {"version", "eviction", "persistence", "writes", "leader", "tasks"} <= by_check(
        ran
    ).keys()
    assert ", term 1" in status.out
    assert "Needs attention" not in status.out


async def test_each_fault_comes_with_its_mend(command, make_app):
    with RedisServer(maxmemory="64mb", maxmemory_policy="volatile-lru") as server:
        await make_app(server.url).schedules.put("report", "repotr", interval="1h")
        ran = await command("doctor", "--url", server.url, "--json")
    found = by_check(ran)
    assert (ran.code, ran.json["healthy"]) == (1, False)
    for check, verdict, mend in [
        ("eviction", "problem", "noeviction"),
        ("persistence", "warning", "appendonly yes"),
        ("leader", "problem", "dispatcher scheduler"),
        ("tasks", "problem", "Start a worker"),
    ]:
        assert found[check]["verdict"] == verdict
        assert mend in found[check]["mend"]
    assert "'repotr'" in ran.err


@pytest.mark.parametrize(("refused", "check"), [("config", "persistence"), ("info", "server")])
async def test_a_server_that_hides_its_settings_is_still_examined(command, refused, check):
    with RedisServer(f"user default on nopass ~* &* +@all -{refused}") as server:
        ran = await command("doctor", "--url", server.url, "--json")
    assert ran.code == 0
    assert {check, "leader"} <= by_check(ran).keys()


@pytest.mark.parametrize(
    ("cause", "mend"), [("MISCONF", "Free space"), ("NOREPLICAS", "min-replicas-to-write")]
)
async def test_refused_writes_are_named_and_the_rest_is_examined(command, own_redis, cause, mend):
    async with refuse_writes(own_redis, cause):
        ran = await command("doctor", "--url", own_redis.url, "--json")
    found = by_check(ran)
    assert (ran.code, found["writes"]["verdict"]) == (1, "problem")
    assert cause in found["writes"]["detail"]
    assert mend in found["writes"]["detail"]
    assert "leader" in found


async def test_too_few_replicas_are_a_problem(command, monkeypatch):
    monkeypatch.setenv("DISPATCHER_REPLICAS", "2")
    ran = await command("doctor", "--json")
    assert ran.code == 1
    assert "too few replicas confirmed it (0 of 2)" in by_check(ran)["writes"]["detail"]
    assert "leader" in by_check(ran)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('rename-command EVALSHA ""', "cannot run Dispatcher's Lua scripts"),
        ('rename-command EVAL ""', "cannot run Dispatcher's Lua scripts"),
        ('rename-command TIME ""', "does not allow TIME"),
        ("user default on nopass ~* +@all -time", "does not allow TIME"),
        ("user default on >secret ~* +@all", "refused the login"),
    ],
)
async def test_a_server_that_cannot_be_used_is_named_alike_by_doctor_and_a_call(
    command, make_app, line, cause
):
    with RedisServer(line) as server:
        ran = await command("doctor", "--url", server.url, "--json")
        with pytest.raises(RedisUnusable, match=cause) as error:
            await make_app(server.url).enqueue("anything", {"card": "4111"})
    assert ran.code == 1
    assert [cause in x["detail"] for x in ran.json["findings"] if x["verdict"] == "problem"] == [
        True
    ]
    assert "Start Redis" not in ran.out
    assert "4111" not in str(error.value)


async def test_commands_that_a_server_lacks_are_listed(command):
    with RedisServer(
        'rename-command XTRIM ""', "user default on nopass ~* +@all -blmpop"
    ) as server:
        ran = await command("doctor", "--url", server.url, "--json")
    assert ran.code == 1
    assert "+blmpop +xtrim" in by_check(ran)["writes"]["mend"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("script tried accessing undeclared key, key: x", "keys that they do not declare"),
        ("Script attempted to access a non local key in a cluster node", "do not declare"),
        ("Error compiling script (new function): unexpected symbol near '#'", "cannot run"),
        ("This Redis command is not allowed from script", "does not allow a command"),
    ],
)
def test_the_refusals_of_other_servers_are_recognised(text, cause):
    assert cause in str(refusals.explain_call("clock.lua", text, "default", None))


async def test_a_full_redis_names_the_retention_settings(command, make_app, own_redis):
    raw(own_redis, "CONFIG", "SET", "maxmemory", 1)
    with pytest.raises(RedisFull) as error:
        await make_app(own_redis.url).enqueue("anything")
    found = by_check(await command("doctor", "--url", own_redis.url, "--json"))
    for name in "SUCCEEDED_RETENTION", "SUCCEEDED_LIMIT", "FAILED_RETENTION", "FAILED_LIMIT":
        assert f"DISPATCHER_{name}" in str(error.value)
        assert f"DISPATCHER_{name}" in found["memory"]["mend"]


def test_a_full_memory_and_a_failing_disk_are_problems():
    facts = {"redis_version": "7.2.4", "valkey_version": "8.1.0", "maxmemory_policy": "noeviction"}
    facts |= {"used_memory": "101", "maxmemory": "100", "aof_last_write_status": "err"}
    found = examine_server(facts)
    assert found[0].detail == "Valkey 8.1.0."
    assert [x.check for x in found if x.verdict == "problem"] == ["memory", "persistence"]


async def test_an_overdue_schedule_is_named_unless_it_is_paused(app, redis_url):
    @app.task
    async def beat(ctx: Context) -> None: ...

    app.schedule("pulse", beat, every="1m")
    app.schedule("resting", beat, every="1m")
    async with Harness(app, url=redis_url) as clock:
        await clock.advance("1s")
        await app.schedules.pause("resting")
        await clock.outage("1h")
        found = examine_fleet(
            await app.status(), await schedules.read(app._runtime.store, declared=True)
        )
    assert "Schedules are overdue: 'pulse' by 59m1s." in [each.detail for each in found]


async def test_queues_show_depth_lateness_and_the_lack_of_a_worker(command, app):
    await app.enqueue("mail", queue="post")
    await app.enqueue("mail", queue="post", delay="1h")
    await app.enqueue("sweep", at=datetime.now(UTC) + timedelta(days=2))
    listed = [
        (q["queue"], q["waiting"], q["due"]) for q in (await command("queues", "--json")).json
    ]
    assert listed == [("default", 1, 0), ("post", 2, 1)]
    table = (await command("queues", "list")).out
    assert all(words in table for words in ("in 2d", "due for", "NONE"))
    assert len((await command("queues", "show", "post", "--json")).json["runs"]) == 2
    assert 'Did you mean "post"?' in (await command("queues", "show", "pots")).out
    assert (
        "No worker can take 'mail' in queue 'post' (2 waiting), 'sweep'"
        in (await command("status")).out
    )
    assert (await command("status", "--json")).json["runs"]["waiting"] == 3


@pytest.mark.parametrize("words", ["status", "queues", "doctor", "runs", "runs retry --all"])
async def test_with_redis_away_commands_say_so_without_the_password(command, words):
    port = free_port()
    ran = await command(*words.split(), "--url", f"redis://:hunter2@127.0.0.1:{port}/0")
    assert ran.code == 1
    assert f"127.0.0.1:{port}" in ran.err
    assert "hunter2" not in ran.out + ran.err
