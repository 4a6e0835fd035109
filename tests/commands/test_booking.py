"""An agent with only a shell books its own wake-ups."""

import json

import pytest

from dispatcher import Budget, Cadence


@pytest.fixture
async def declared(app):
    app.task(name="think")(lambda ctx, topic="": None)
    app.task(name="look")(lambda ctx: None)
    await app.run_until_idle()


async def test_a_loop_is_put_reminded_shown_explained_and_replayed(app, declared, processes):
    options = "--cadence", "ladder", "--watch", "look", "--watch-every", "1m", "--budget", "5/1d"
    put = await processes.run("schedules", "put", "s", "think", '{"topic": "x"}', *options)
    assert put.stdout.startswith("Stored s. Next: ")
    stored = (await app.schedules.get("s")).definition
    assert (stored.args, stored.cadence, stored.watch_every_ms) == ({"topic": "x"}, Cadence(), 60e3)
    assert stored.budget == Budget(5, per="1d")
    await app.run_until_idle()

    booked = await processes.run("wake", "s", "--delay", "20m", "--reason", "check the rollout")
    assert booked.stdout == "Booked a reminder for s, in 20m.\n"
    shown = (await processes.run("schedules", "show", "s")).stdout
    for fact in "look, every 1m", "UTC: check the rollout", "5.00 per 1d":
        assert fact in shown
    why = (await processes.run("why", "s")).stdout
    for sentence in "Its watch, look, last looked at", "It has a reminder for", "use Cadence.econ":
        assert sentence in why
    replayed = json.loads((await processes.run("simulate", "--replay", "s", "--json")).stdout)
    assert [replayed["cadences"][0][name] for name in ("name", "wakes")] == ["as recorded", 1]


async def test_a_one_time_schedule_that_has_fired_needs_rearming(app, declared, processes):
    put = "schedules", "put", "s", "think", "--at"
    await processes.run(*put, "2020-01-01 10:00")
    await app.run_until_idle()
    assert "It is finished.\nWarning: " in (await processes.run(*put, "2099-01-01 10:00")).stdout
    again = await processes.run(*put, "2099-01-01 10:00", "--rearm")
    assert again.stdout == "Stored s. Next: 2099-01-01 10:00:00 UTC.\n"


async def test_check_warns_of_a_wasteful_ladder_and_of_days_that_debian_reads_otherwise(
    processes, tmp_path
):
    (file := tmp_path / "tasks.yaml").write_text(
        "- {id: a, handler: x, type: self-paced}\n"
        "- {id: b, handler: x, cron: '0 17 */1 * 1-5'}\n"
        "- {id: c, handler: x, cadence: {policy: economical}}\n"
    )
    reports = json.loads((await processes.run("check", file, "--json")).stdout)
    (ladder,), (cron,), economical = (each["warnings"] for each in reports)
    assert ladder.startswith("A sleep of 10m or 15m or 20m or 30m is both slower and dearer")
    assert ('write "0 17 * * 1-5"' in cron, economical) == (True, [])
    assert f"  Warning: {cron}" in (await processes.run("check", file)).stdout
