"""The short form of `make chaos-durable`, and proof that its checker notices damage."""

import asyncio
import copy

import pytest

from chaos.durable.checker import Checker
from chaos.durable.trial import Trial
from chaos.violation import apply_rules


@pytest.mark.timeout(600)
def test_durable_runs_come_through_faults_as_if_undisturbed(tmp_path):
    trial = Trial(seed=1, faults=15, folder=tmp_path)

    assert asyncio.run(trial.run()) == []

    def found(kind=None, change=None, **ending):
        history, orders = copy.deepcopy(trial.history), dict(trial.orders)
        if kind:
            last = next(x for x in history[kind][::-1] if x.get("step", "last") == "last")
            history[kind].append(last | change)
        orders[1] = orders[1].model_copy(update=ending)
        return [violation.kind for violation in apply_rules(Checker(history, orders))]

    assert found("ran", {"rank": [99, 0]}) == ["ran-again"]
    assert found("got", {"nonce": "other"}) == ["stored-twice"]
    assert found("marked", {"artifact": "1-1"}) == ["stored-twice"]
    assert found("child", {"run": "other"}) == ["stored-twice"]
    assert found("enqueued", {"child": "other", "rank": [99, 0]}) == ["effect-lost"]
    assert found(status="waiting") == ["stuck"]
    assert found(result=[]) == ["wrong-result"]
