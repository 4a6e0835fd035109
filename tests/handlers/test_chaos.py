"""The short form of `make chaos-handlers`, and proof that its check notices harm."""

import asyncio

import pytest

from chaos.handlers.trial import Trial, check


@pytest.mark.timeout(900)
def test_no_healthy_run_notices_bad_handlers_or_deploys(tmp_path):
    trial = Trial(seed=1, rounds=1, folder=tmp_path)

    assert asyncio.run(trial.run()) == []

    assert any("locale" in run.args for run in trial.runs)
    healthy = next(run for run in trial.runs if run.task == "fragile")
    for harm, kind in ({"status": "lost"}, "harmed"), ({"attempts": 2}, "repeated"):
        found = check(trial.history, [healthy.model_copy(update=harm)], [])
        assert [violation.kind for violation in found] == [kind]
