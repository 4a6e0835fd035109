"""Release 1, installed from git, beside this checkout on one namespace."""

import asyncio
import json
from collections import Counter
from importlib.metadata import version

import pytest

import dispatcher
from chaos.trial import Trial
from tests.support.waiting import eventually

APP = "tests.release.beside:app"
A_DAY = "2026-01-01T00:00Z", "2026-01-01T23:00Z"


async def waiting(app):
    """The backfilled runs that are listed, and how many runs are counted."""
    listed = await app.runs.list(status="waiting")
    return [run for run in listed if run.fire_time.month == 1], (await app.status()).runs["waiting"]


def test_the_version_is_the_packages():
    assert dispatcher.__version__ == version("cadence-dispatcher") == "0.2.0"


@pytest.mark.timeout(600)
def test_nothing_is_lost_or_doubled_under_faults(tmp_path):
    trial = Trial(seed=2, runs=3000, faults=20, folder=tmp_path, mixed=True)

    report = asyncio.run(trial.run())

    assert report.violations == []
    old = {launch["process"] for launch in trial.history["launch"] if launch["is_old"]}
    assert {name.partition("-")[0] for name in old} == {"scheduler", "worker", "producer"}
    for kind in ("start", "acked"):
        by_release = Counter(event["process"] in old for event in trial.history[kind])
        assert min(by_release[True], by_release[False]) > 20, kind


async def test_status_and_doctor_show_a_mixed_fleet(app, old, processes):
    await old("dispatcher", "scheduler", APP).logged("leading")
    leaving = old("dispatcher", "worker", APP)
    await leaving.logged("worker_started")
    await processes.start("worker", APP).logged("worker_started")
    processes.start("scheduler", APP)

    async def versions():
        status = await app.status()
        found = [sorted(x.version for x in each) for each in (status.workers, status.schedulers)]
        return found == [["0.1.0", "0.2.0"]] * 2 and status

    status = await eventually(versions)
    assert {x.version: bool(x.abilities) for x in status.workers} == {"0.1.0": False, "0.2.0": True}
    assert "The fleet is mixed: 0.1.0 on worker" in (await processes.run("status")).stdout
    findings = json.loads((await processes.run("doctor", "--json")).stdout)["findings"]
    (finding,) = (each for each in findings if each["check"] == "releases")
    assert finding["verdict"] == "warning"
    assert f":{leaving.pid}, scheduler {status.leader}; 0.2.0 on" in finding["detail"]
    old_status = old("dispatcher", "status")
    assert await old_status.wait() == 0, old_status


async def test_a_line_that_release_1_works_off_is_counted_rightly(app, old, processes, tmp_path):
    await app.schedules.put("hourly", "gated", {"gate": str(tmp_path / "gate")}, cron="0 * * * *")
    await app.schedules.pause("hourly")
    runs = await app.schedules.backfill("hourly", *A_DAY)
    old("dispatcher", "worker", APP)

    async def one_is_running():
        listed, counted = await waiting(app)
        return len(listed) == counted == 23

    await eventually(one_is_running)
    (tmp_path / "gate").touch()

    assert len({await run.result(60) for run in runs}) == 24
    assert await waiting(app) == ([], 0)


async def test_a_line_that_release_1_has_made_is_listed(app, old_client, processes, tmp_path):
    await app.schedules.put("hourly", "gated", {"gate": str(tmp_path / "gate")}, cron="0 * * * *")
    await app.schedules.pause("hourly")
    await old_client(f"await app.schedules.backfill('hourly', *{A_DAY})")
    processes.start("worker", APP)

    async def all_are_listed():
        listed, counted = await waiting(app)
        return len(listed) == counted == 23 and listed

    last = (await eventually(all_are_listed))[-1]

    assert await old_client(f"await (await app.runs.get({last.id!r})).cancel()") == "True"
    listed, counted = await waiting(app)
    assert (len(listed), counted) == (22, 22)
