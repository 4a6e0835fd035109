"""The commands `init`, `check`, `schedules` and `audit`."""

import asyncio
import json
import sys
from typing import NamedTuple

import pytest

from dispatcher import Context
from dispatcher.cli import main
from dispatcher.declare.taskfile import json_schema


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path, redis_url, namespace):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DISPATCHER_URL", redis_url)
    monkeypatch.setenv("DISPATCHER_NAMESPACE", namespace)

    def invoke():
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code

    async def cli(*arguments):
        monkeypatch.setattr(sys, "argv", ["dispatcher", *arguments])
        capsys.readouterr()
        return Outcome(await asyncio.to_thread(invoke), *capsys.readouterr())

    return cli


@pytest.fixture
async def stored(app):
    @app.task
    async def greet(ctx: Context, name: str = "") -> None: ...

    app.schedule("often", greet, {"name": "[red]\x1b[2J"}, every="1h")
    await app.schedules.put("own", greet, cron="0 9 * * *", timezone="Asia/Tokyo", after="1d")
    await app.run_until_idle()
    return app


async def test_check_shows_slots_in_the_schedules_zone_and_in_utc(cli, tmp_path):
    (tmp_path / "t.yaml").write_text(
        "- {id: night, handler: h, cron: 30 2 * * *}\n- {id: old, handler: h, run_at: 2020-01-01}"
    )
    flags = "--timezone", "europe/berlin", "--start", "2027-03-27", "--count", "2"
    lines = (await cli("check", "t.yaml", *flags)).out.splitlines()
    assert lines[:3] == [
        "night: h, cron 30 2 * * * (Europe/Berlin)",
        "  Sat 2027-03-27 02:30:00 CET  =  2027-03-27 01:30:00 UTC",
        "  Sun 2027-03-28 03:00:00 CEST  =  2027-03-28 01:00:00 UTC",
    ]
    assert "that time is past" in lines[5]
    night = (await cli("check", "t.yaml", "--json", *flags)).json()[0]
    assert night["slots"][1] == "2027-03-28T01:00:00Z"
    assert night["local_slots"][1] == "2027-03-28T03:00:00+02:00"


async def test_check_prints_the_schema_and_names_a_missing_file(cli):
    assert (await cli("check", "--schema")).json() == json_schema()
    code, out, err = await cli("check", "gone.yaml")
    assert (code, out) == (1, "")
    assert "Cannot read" in err


async def test_the_starter_passes_check_without_redis_and_its_errors_come_at_once(
    cli, processes, proxy, tmp_path
):
    proxy.refuse()
    where = {"cwd": tmp_path, "env": {"DISPATCHER_URL": proxy.url}}
    assert (await cli("init")).code == 0
    assert "Nothing was written" in (await cli("init")).err
    checked = await processes.run("check", "app:app", **where)
    assert checked.stdout.endswith("No errors in 2 schedules and 1 task.\n"), checked

    path = tmp_path / "tasks.yaml"
    path.write_text(
        path.read_text()
        .replace("handler: greet", "handler: gret", 1)
        .replace("name: team", "nam: team")
    )
    refused = await processes.run("check", "app:app", **where)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert (
        "tasks.yaml:6: handler: no task is named 'gret'. Did you mean \"greet\"?" in refused.stderr
    )
    assert "tasks.yaml:14: args: " in refused.stderr
    assert "Traceback" not in refused.stderr


async def test_schedules_lists_pages_and_shows(cli, stored):
    table = (await cli("schedules")).out
    assert all(text in table for text in ("every 1h", "succeeded", "cron 0 9 * * * (Asia/Tokyo)"))
    assert [each["id"] for each in (await cli("schedules", "--json")).json()] == ["often", "own"]
    first = await cli("schedules", "list", "--limit", "1", "--json")
    assert (len(first.json()), "--cursor 'often'" in first.err) == (1, True)
    assert "09:00:00 JST" in (await cli("schedules", "show", "own")).out
    shown = (await cli("schedules", "show", "often")).out
    assert "[red]" in shown
    assert "\x1b" not in shown


async def test_schedules_steers(cli, stored):
    assert (await cli("schedules", "pause", "own", "--json")).json()["status"] == "paused"
    run_id = (await cli("schedules", "trigger", "own")).out.strip()
    backfilled = await cli("schedules", "backfill", "own", "2020-01-01", "2020-01-03", "--json")
    assert [each["id"] for each in backfilled.json()] == ["own@1577836800000", "own@1577923200000"]
    await stored.run_until_idle()
    assert await (await stored.runs.get(run_id)).status() == "succeeded"
    assert "Next: " in (await cli("schedules", "resume", "own")).out
    assert (await cli("schedules", "delete", "own", "--yes")).out == "Deleted own.\n"
    assert [each.id for each in await stored.schedules.list()] == ["often"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["schedules", "pause", "oftn"], 'Did you mean "often"'),
        (["schedules", "delete", "often", "--yes"], "declared by the app"),
        (["schedules", "--namespace", "other", "pause", "often"], "Put the options after"),
        (["schedules", "backfill", "own", "06/07/2020", "2021-01-01"], "ambiguous"),
        (["audit", "oftn"], 'Did you mean "often"'),
        (["audit", "--since", "soon"], "--since"),
    ],
)
async def test_mistakes_end_with_a_message(cli, stored, arguments, message):
    code, out, err = await cli(*arguments)
    assert (code, out) == (1, "")
    assert message in err
    assert (await stored.schedules.get("often")).status == "active"


async def test_audit_prints_and_filters(cli, stored):
    async def events(*arguments):
        return [each["event"] for each in (await cli("audit", "--json", *arguments)).json()]

    assert await events("often", "--since", "1h") == ["schedule_created", "dispatched"]
    assert await events("--schedule", "often", "--limit", "1") == ["dispatched"]
    assert await events("--event", "leader_changed") == ["leader_changed"]
    assert await events("--until", "2020-01-01") == []
    assert "due; fire_time=" in (await cli("audit")).out
