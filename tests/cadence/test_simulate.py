import json
from datetime import timedelta

import pytest
from typer.testing import CliRunner

from dispatcher import Cadence
from dispatcher.cadence.simulation import simulate
from dispatcher.cadence.workloads import team_week
from dispatcher.cli import build
from dispatcher.money.prices import Multipliers
from handlers.shepherd import ShepherdSettings

FIVE_MINUTES = timedelta(minutes=5)


def command(*arguments):
    return CliRunner().invoke(build(), ["simulate", *arguments], catch_exceptions=False).stdout


def costs(*arguments):
    return {c["name"]: c["cost"] for c in json.loads(command("--json", *arguments))["cadences"]}


def test_an_hour_from_a_cold_cache():
    assert costs() == {"every 3m": 3.15, "every 5m": 15, "every 30m": 2.5, "self-paced": 3.85}


def test_the_cache_lifetime_and_multipliers_can_be_changed(monkeypatch):
    monkeypatch.setenv("DISPATCHER_CACHE_WRITE_MULTIPLIER", "2")
    assert costs("--cache-ttl", "1h", "--every", "5m")["every 5m"] == 3.1


def test_the_report_has_the_workload_a_table_and_a_chart():
    report = command("--workload", "team", "--ladder", "4m,1h,4h")
    assert "29 pull requests (seed 1)" in report
    rows = [line.split() for line in report.splitlines() if line.startswith("every 5m")]
    assert rows[0][2:6] == ["2,016", "0", "2,520.00", "15.00"]
    assert rows[1][2:] == ["█" * 40, "15.00"]


@pytest.mark.parametrize("seed", range(1, 21))
def test_the_shepherd_costs_a_fraction_of_a_five_minute_timer_and_merges_sooner(seed):
    week = team_week(bursts_a_day=3, seed=seed)
    timer, default, tuned = (
        simulate(pace, week, cache_ttl=FIVE_MINUTES, multipliers=Multipliers())
        for pace in (FIVE_MINUTES, Cadence(), ShepherdSettings(webhook=True).cadence)
    )
    assert timer.merged == default.merged == tuned.merged == len(week.pull_requests)
    assert default.cost <= timer.cost / 5
    assert tuned.cost <= timer.cost / 10
    assert default.median_green_to_merge < timer.median_green_to_merge
    assert tuned.median_green_to_merge < timer.median_green_to_merge


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--every", "0"], "--every: must be positive"),
        (["--every", "1ms"], "Give a longer one"),
        (["--ladder", "4m,,1h"], "is not a duration"),
        (["--for", "400d"], "at most 366d"),
    ],
)
def test_bad_options_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        command(*arguments)
