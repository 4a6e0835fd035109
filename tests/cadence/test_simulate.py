import json

import pytest
from typer.testing import CliRunner

from dispatcher import Cadence
from dispatcher.cadence.simulation.outcome import simulate
from dispatcher.cadence.simulation.paces import Cache, Foresight, Loop, OnChange, Timer
from dispatcher.cadence.simulation.workloads import team_week
from dispatcher.cadence.simulation.worlds import Repository
from dispatcher.cli import build

WATCHED = Loop(Cadence.economical(max_sleep="24h"), watch_every=30)


def play(pace, week):
    outcome = simulate(pace, world := Repository(week), Cache(300))
    assert len(world.reactions) == len(week.pull_requests)
    return outcome


def command(*arguments):
    return CliRunner().invoke(build(), ["simulate", *arguments], catch_exceptions=False).stdout


def costs(*arguments):
    return {c["name"]: c["cost"] for c in json.loads(command("--json", *arguments))["cadences"]}


def test_an_hour_from_a_cold_cache():
    assert costs() == {
        "every 3m": 3.15,
        "every 5m": 15,
        "every 30m": 2.5,
        "self-paced": 3.85,
        "every 4m": 2.65,
        "every 30s": 13.15,
        "economical": 1.25,
        "on a change": 1.25,
        "economical + watch": 1.25,
        "foresight": 1.25,
        "economical + watch, 1h cache": 2,
    }


def test_the_cache_lifetime_and_multipliers_can_be_changed(monkeypatch):
    assert costs("--cache-ttl", "1h", "--every", "5m")["every 5m"] == 3.1
    monkeypatch.setenv("DISPATCHER_CACHE_WRITE_1H_MULTIPLIER", "3")
    assert costs("--cache-ttl", "1h", "--every", "5m")["every 5m"] == 4.1
    monkeypatch.setenv("DISPATCHER_CACHE_WRITE_MULTIPLIER", "2")
    assert costs()["every 5m"] == 24


def test_the_report_has_the_workload_a_table_and_a_chart():
    report = command("--workload", "team", "--ladder", "4m,1h,4h")
    assert "29 pull requests (seed 1)" in report
    rows = [line.split() for line in report.splitlines() if line.startswith("every 5m")]
    assert rows[0][2:6] == ["2,016", "0", "2,520.00", "15.00"]
    assert rows[1][2:] == ["█" * 40, "15.00"]


@pytest.mark.parametrize("seed", range(1, 21))
def test_a_watched_loop_costs_a_fraction_of_the_best_timer_and_is_near_the_floor(seed):
    for bursts, share in (3, 0.3), (25, 0.6):
        week = team_week(bursts_a_day=bursts, seed=seed)
        timer, loop, floor, on_change = (
            play(pace, week) for pace in (Timer(240), WATCHED, Foresight(30), OnChange(30))
        )
        assert loop.worst_reaction < 35
        assert floor.cost <= loop.cost <= min(share * timer.cost, 2 * floor.cost)
        assert floor.cost <= on_change.cost


@pytest.mark.parametrize("seed", range(1, 21))
def test_a_ladder_with_a_webhook_costs_a_fraction_of_a_five_minute_timer(seed):
    week = team_week(bursts_a_day=3, seed=seed)
    timer, ladder = play(Timer(300), week), play(Loop(Cadence(), webhooks=True), week)
    assert ladder.cost <= timer.cost / 5
    assert ladder.median_reaction < timer.median_reaction


@pytest.mark.parametrize(
    ("reaction", "seconds", "timer"),
    [("30s", 30, "every 30s"), ("10m", 600, "every 4m"), ("2h", 7200, "every 2h")],
)
def test_it_recommends_the_cheapest_setting_that_is_in_time(reaction, seconds, timer):
    report = json.loads(command("--json", "--workload", "team", "--reaction", reaction))
    rows = {each["name"]: each for each in report["cadences"]}
    best = rows[report["recommended"]["name"]]
    assert report["cheapest_timer"]["name"] == timer
    assert best["worst_ready_to_merge"] <= seconds
    assert rows["foresight"]["cost"] <= best["cost"] < rows[timer]["cost"]
    assert f'watch_every="{reaction}"' in report["recommended"]["setting"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--every", "0"], "--every: must be positive"),
        (["--every", "1ms"], "Give a longer one"),
        (["--ladder", "4m,,1h"], "is not a duration"),
        (["--for", "400d"], "at most 366d"),
        (["--reaction", "soon"], "--reaction: .*is not a duration"),
        (["--replay", "s", "--workload", "team"], "not both"),
    ],
)
def test_bad_options_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        command(*arguments)
