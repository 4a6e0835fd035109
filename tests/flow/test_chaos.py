"""The short form of `make chaos-flow`, and proof that its checker notices damage."""

import asyncio
import copy

import pytest

from chaos.flow.checker import Checker
from chaos.flow.trial import Trial
from chaos.violation import apply_rules


@pytest.mark.timeout(600)
def test_flow_control_holds_through_faults(tmp_path):
    trial = Trial(seed=1, faults=12, folder=tmp_path)

    assert asyncio.run(trial.run()) == []

    def last(task):
        return next(x["run"] for x in trial.history["acked"][::-1] if x["task"] == task)

    def found(task, start=None, **ending):
        history, runs, id = copy.deepcopy(trial.history), dict(trial.runs), last(task)
        if start:
            history.add("start", task=task, run=id, attempt=1, **start)
        runs[id] = runs[id].model_copy(update=ending)
        return {violation.kind for violation in apply_rules(Checker(history, runs))}

    assert found("book", {"claimed_at": 0}) == {"out-of-order"}
    assert found("reindex", {"claimed_at": 0}) == {"overlap"}
    assert found("reindex", result=0) == {"edit-lost"}
    assert found("ping", {"claimed_at": 10**14}) == {"expired-but-started"}
    in_pause = trial.history["paused"][0]["since"] + 100
    assert found("mail", {"claimed_at": in_pause}) == {"started-in-pause"}
    assert found("mail", status="waiting") == {"stuck"}
    for start in trial.history["start"]:
        start["claimed_at"] += 60_000 * (start.get("tenant") == "small")
    assert found("export") == {"starved"}
