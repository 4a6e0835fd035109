"""The short form of `make chaos`, and proof that its checker notices a damaged history."""

import asyncio
import pickle

import pytest

from chaos.checker import check
from chaos.faults import WEIGHTS, possible_faults
from chaos.history import find_epoch
from chaos.liveness import LONGEST_SCRIPT_MS, LONGEST_WAIT_MS, check_liveness
from chaos.mutants import MUTANTS
from chaos.trial import Trial


def committed(history, outcome, **fields):
    return next(
        start
        for start in history["start"]
        if fields.items() <= start.items()
        and outcome.reports[start["run"]].get("value") == start["attempt"]
    )


def lose_a_run(history, outcome):
    del outcome.status[history["acked"][0]["runs"][0]]


def lose_an_artifact(history, outcome):
    outcome.notes.remove(history["published"][0]["label"])


def apply_a_refused_write(history, outcome):
    history.add("refused", labels=[committed(history, outcome, task="tiny")["label"]])


def enqueue_twice(history, outcome):
    history["start"].append(committed(history, outcome, task="tiny") | {"run": "another"})


def repeat_an_at_most_once_run(history, outcome):
    history["start"].append(committed(history, outcome, task="once_only") | {"attempt": 9})


def commit_a_superseded_attempt(history, outcome):
    history["start"].append(committed(history, outcome, task="tiny") | {"attempt": 9})


def publish_from_an_attempt_that_failed(history, outcome):
    outcome.notes.append(committed(history, outcome, task="parent")["run"] + " 9")


def fail_without_cause(history, outcome):
    run = committed(history, outcome, task="tiny", attempt=1)["run"]
    outcome.status[run] = "failed"


def pass_the_rate_limit(history, outcome):
    history["start"].extend([committed(history, outcome, task="paced")] * 30)


def fire_a_slot_twice(history, outcome):
    history["start"].append(committed(history, outcome, schedule="skip") | {"run": "another"})


def fire_early(history, outcome):
    start = committed(history, outcome, schedule="skip")
    start["at"] = start["slot"] - 10
    history["step"].clear()


def skip_a_slot_in_silence(history, outcome):
    dispatched = [x for x in outcome.audit if (x["event"], x.get("schedule")) == DISPATCHED]
    outcome.audit.remove(dispatched[1])


def stop_a_schedule(history, outcome):
    for start in history["start"]:
        if start.get("schedule") == "interval":
            start["slot"] -= 10**7


def add_quiet_time(history):
    """Puts a while before the trial, with a leader and idle workers. Returns its beginning."""
    end = int(history["launch"][0]["at"])
    times = range(end - LONGEST_WAIT_MS - 1000, end, 250)
    history["look"][:0] = [{"at": at, "leader": "someone"} for at in times]
    for name in ("one", "another"):
        history["pulse"].extend({"at": at, "process": name, "has_room": True} for at in times)
    return times[0]


def stall_an_urgent_run(history, outcome):
    run = committed(history, outcome, task="urgent", attempt=1)["run"]
    history.add("acked", task="urgent", runs=[run], at=add_quiet_time(history))


def silence_a_schedule_for_a_while(history, outcome):
    active = next(x for x in history["active"] if x["schedule"] == "allow")
    active["at"] = add_quiet_time(history)


def leave_a_waiting_run_unlisted(history, outcome):
    history["mended"].clear()  # The checker excuses a listing that was made during such a fault.
    for listing in history["listing"]:
        if listing["task"] == "unserved":
            del listing["runs"][-1:]


def run_a_long_script(history, outcome):
    history.add("script", ms=LONGEST_SCRIPT_MS + 1, command="EVALSHA")


DISPATCHED = ("dispatched", "skip")
DAMAGE = {
    lose_a_run: "lost",
    lose_an_artifact: "lost",
    apply_a_refused_write: "refused-but-done",
    enqueue_twice: "doubled-run",
    repeat_an_at_most_once_run: "doubled-attempt",
    commit_a_superseded_attempt: "double-commit",
    publish_from_an_attempt_that_failed: "double-commit",
    fail_without_cause: "wrong-ending",
    pass_the_rate_limit: "limit",
    fire_a_slot_twice: "doubled-slot",
    fire_early: "early",
    skip_a_slot_in_silence: "unaccounted",
    stop_a_schedule: "stopped",
    stall_an_urgent_run: "stalled",
    silence_a_schedule_for_a_while: "stopped",
    leave_a_waiting_run_unlisted: "unlisted",
    run_a_long_script: "long-script",
}


def kinds_of_violation(history, outcome):
    return {x.kind for x in check(history, outcome) + check_liveness(history, outcome)}


@pytest.mark.timeout(600)
def test_the_guarantees_hold_under_every_fault_and_the_checker_would_know(tmp_path):
    kinds = possible_faults("single")
    trial = Trial(seed=1, runs=3000, faults=sum(map(WEIGHTS.get, kinds)), folder=tmp_path)

    report = asyncio.run(trial.run())

    assert report.violations == []
    assert report.faults.keys() == set(kinds)
    assert report.runs >= 3000
    intact = pickle.dumps((trial.history, trial.outcome))  # much quicker to copy from
    for damage, kind in DAMAGE.items():
        history, outcome = pickle.loads(intact)
        damage(history, outcome)
        assert kind in kinds_of_violation(history, outcome), damage.__name__


@pytest.mark.parametrize("name", MUTANTS)
def test_each_mutant_still_applies_to_the_source(name, tmp_path):
    scripts = MUTANTS[name].build(tmp_path) / "dispatcher" / "store" / "lua"

    for file, removed, _ in MUTANTS[name].edits:
        assert removed not in (scripts / file).read_text(encoding="utf-8")


def test_a_pause_between_two_clock_readings_does_not_shift_a_journal():
    now, pauses = 0, iter([0, 12])

    def steady():
        nonlocal now
        now += next(pauses, 0)
        return now

    assert find_epoch(lambda: 1000 + steady(), steady) == 1000
