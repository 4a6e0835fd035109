"""The runner never gives a figure that it cannot stand behind."""

import re
import time
from dataclasses import replace
from xml.etree import ElementTree

import psutil
import pytest
import redis

from benchmarks import report, runner, suites, systems
from benchmarks.bench import Bench
from benchmarks.compare import Drain, against_best_peer, interleave, lasting
from benchmarks.publish import BEGIN, END, publish
from benchmarks.results import Conditions, Results, SuiteResult
from benchmarks.suites.steady import highest
from benchmarks.systems import DISPATCHER
from benchmarks.tally import BenchmarkFailed
from benchmarks.trial import Trial

QUICK, SLOW = replace(DISPATCHER, name="Quick"), replace(DISPATCHER, name="Slow")
RATES = {"Dispatcher": 600, "Quick": 100, "Slow": 10}


@pytest.fixture(autouse=True)
def logs_stay_out_of_the_checkout(tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.trial.FAILED_LOGS", tmp_path / "failed")


def new_bench(among=()):
    conditions = Conditions(date="2027-01-01", machine="m", software="s", rounds=3, scale=1)
    return Bench(SuiteResult(title="Drain", conditions=conditions), among)


def compared(measure, bound=5, among=(DISPATCHER, QUICK, SLOW)):
    bench = new_bench(among)
    rate, cpu = bench.figure("Drain of no-ops", "runs/s"), bench.figure("Redis CPU", "µs a run")
    interleave(bench, [rate, cpu], lambda system: [measure(system)] * 2)
    against_best_peer(bench, "Lead", rate, "at least", bound)
    return bench.result


def usual(system):
    return RATES[system.name]


@pytest.mark.parametrize(("bound", "verdict"), [(6, "met"), (6.1, "missed")])
def test_a_target_is_judged_against_the_fastest_peer(bound, verdict):
    result = compared(usual, bound)
    (target,) = result.targets
    assert (target.value, target.verdict, target.note) == (6, verdict, "against Quick")
    assert result.passed == (verdict == "met")


def test_rounds_are_interleaved_and_change_order():
    order = []
    compared(lambda system: order.append(system.name[0]) or 1)
    assert "".join(order) == "DQS" + "SQD" + "DQS"


def test_a_peer_that_has_no_such_figure_sets_no_bar():
    result = compared(lambda system: "cannot" if system is QUICK else usual(system))
    assert (result.targets[0].value, result.targets[0].verdict) == (60, "met")


def test_a_drain_that_ends_in_under_two_seconds_is_taken_again_with_more_jobs():
    sizes = []

    def measure(system, jobs):
        sizes.append(jobs)
        return Drain(10_000, *[0] * 6)

    sized = lasting(new_bench(), measure, lambda _: 1_000)
    sized(QUICK), sized(QUICK)
    assert sizes == [2_500, 25_000, 25_000]


@pytest.mark.parametrize("capacity", [130, 3_999, 4_000, 5_000, 90_000])
def test_the_steady_rate_is_one_that_held_and_is_within_a_tenth_of_the_highest(capacity):
    assert capacity / 1.1 <= highest(lambda rate: rate <= capacity, 4_000, 2) <= capacity


def test_a_system_that_is_late_at_any_rate_has_no_steady_rate():
    with pytest.raises(BenchmarkFailed, match="not even 125 runs a second"):
        highest(lambda rate: False, 4_000, 2)


def test_a_peer_that_fails_in_a_later_round_has_no_figure_and_no_target_is_met_without_it():
    tried = []

    def measure(system):
        tried.append(system)
        if system is QUICK and tried.count(QUICK) == 2:
            raise BenchmarkFailed("it crashed")
        return usual(system)

    result = compared(measure)
    assert result.figures[0].median("Quick") is None
    assert result.targets[0].verdict == "undecided"
    assert not result.passed
    assert "Quick failed: it crashed" in report.suite_section("drain", result)


def test_a_peer_that_cannot_be_installed_is_shown_as_failed(tmp_path, monkeypatch):
    monkeypatch.setattr(systems, "ENVIRONMENTS", tmp_path)
    broken = replace(SLOW, requirements=(str(tmp_path / "missing-1.0-py3-none-any.whl"),))
    result = compared(usual, among=(DISPATCHER, QUICK, broken))
    assert result.figures[0].cells["Slow"].failed.startswith("not installed")
    assert result.figures[0].median("Quick") == 100


@pytest.mark.parametrize(
    ("marks", "complaint"),
    [([0, 2], "1 of 3 jobs never ran"), ([0, 0, 2], "never ran"), ([0, 1, 1, 2], "more than once")],
)
def test_a_lost_or_repeated_job_is_caught(marks, complaint):
    with Trial(3) as trial:
        for index in marks:
            trial.tally.mark(index)
        with pytest.raises(BenchmarkFailed, match=complaint):
            trial.wait_for_jobs(patience=0)


def test_a_crashed_worker_fails_the_trial_with_its_last_words():
    with Trial(1) as trial:
        trial.start("sh", "-c", "echo out of luck; exit 3", name="worker")
        with pytest.raises(BenchmarkFailed, match="exited with 3: out of luck"):
            trial.wait_for_jobs()


def test_a_trial_ignores_the_callers_settings_and_leaves_no_process(monkeypatch):
    monkeypatch.setenv("DISPATCHER_LEASE", "1s")
    with Trial() as trial:
        shell = trial.start("sh", "-c", 'echo "$DISPATCHER_URL,$DISPATCHER_LEASE"; exec sleep 600')
        trial.wait_until(shell.log.read_text, "the shell to speak")
        assert shell.last_words() == f"{trial.url},"
        started = shell.popen.pid, trial.info("server")["process_id"]
    assert not any(map(psutil.pid_exists, started))


def test_the_proxy_delays_each_round_trip_and_keeps_the_bytes():
    value = bytes(range(256)) * 1000
    with Trial() as trial, redis.Redis.from_url(trial.distant_url(0.05)) as distant:
        distant.set("key", value)
        began = time.monotonic()
        assert distant.get("key") == value
        assert time.monotonic() - began >= 0.05


def test_a_new_file_is_a_suite_and_one_that_raises_keeps_no_figure(tmp_path, monkeypatch):
    (tmp_path / "halfway.py").write_text(
        '"""Stops halfway."""\ndef run(bench):\n    bench.figure("Rate", "/s").add("a", 1); 1 / 0'
    )
    monkeypatch.setattr(suites, "__path__", [str(tmp_path)])
    assert runner.suite_names() == ["halfway"]
    result = runner.run_suite("halfway", [], rounds=1, scale=1)
    assert (result.title, result.failed, result.figures) == (
        "Stops halfway",
        "division by zero",
        [],
    )
    assert "failed" in report.target_table([result])


@pytest.mark.parametrize(("asked", "rounds"), [(None, 1), (5, 5)])
def test_a_suite_has_its_own_rounds_unless_some_are_asked_for(tmp_path, monkeypatch, asked, rounds):
    (tmp_path / f"brief_{rounds}.py").write_text("ROUNDS = 1\ndef run(bench): pass")
    monkeypatch.setattr(suites, "__path__", [str(tmp_path)])
    assert runner.run_suite(f"brief_{rounds}", [], asked, scale=1).conditions.rounds == rounds


def test_publishing_rewrites_only_the_figures_and_names_peers_that_are_ahead(tmp_path):
    page, saved = tmp_path / "performance.md", tmp_path / "results.json"
    page.write_text(f"Method\n\n{BEGIN}\nstale\n{END}\n\nGuarantees\n")
    result = compared(usual, bound=7)
    result.conditions.busy = 0.5
    Results(suites={"drain": result}).save(saved)

    publish(saved, tmp_path)
    text = page.read_text()
    assert text.startswith(f"Method\n\n{BEGIN}")
    assert text.endswith(f"{END}\n\nGuarantees\n")
    assert "stale" not in text
    assert "**missed**" in text
    assert "using 50% of the machine" in text
    assert re.search(r"Redis CPU \(µs a run\) \| 600 +\| Slow 10; Quick 100 \|", text)
    assert "`io`, `steady`" in text.partition(": not run")[0]
    assert "600" in ElementTree.parse(tmp_path / "performance.svg").getroot().itertext()

    publish(tmp_path / "performance.json", tmp_path)
    assert page.read_text() == text
