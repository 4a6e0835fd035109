import pytest
from pydantic import BaseModel

from dispatcher import BatchSpec, Cadence, JoinSpec
from dispatcher.declare.registry import compile_all, feature_warnings
from dispatcher.runtime import runtime_of


class Order(BaseModel):
    id: int


class Report(BaseModel):
    id: int


@pytest.mark.parametrize(
    ("schedule", "options", "said", "age"),
    [
        ({"cron": "@monthly"}, {"since": "last_run"}, "sleeps for up to 31d", "33d"),
        ({"cadence": Cadence.economical(max_sleep="8d")}, {}, "sleeps for up to 8d", "10d"),
        ({"every": "1h"}, {"within": "30d"}, "reads the last 30d", "32d"),
        (None, {"batch": BatchSpec(timeout="9d")}, "waits in a batch for up to 9d", "11d"),
    ],
)
def test_an_agent_that_would_miss_trimmed_artifacts_is_told_the_mend(
    app, schedule, options, said, age
):
    agent = app.agent("clerk").consumes(Order, **options).publishes(Report)
    (agent.schedule(**schedule) if schedule else agent).handler(lambda ctx: None)
    compile_all(runtime := runtime_of(app))
    assert feature_warnings(runtime) == [
        f"Agent 'clerk' {said}, but each Order is kept for 7d, so it will miss some. "
        f'Add app.retain(Order, age="{age}").'
    ]
    app.retain(Order, age)
    assert feature_warnings(runtime) == []


async def test_a_long_join_is_reported_at_the_start(app, virtual, caplog):
    join = JoinSpec(by="id", timeout="14d")
    app.agent("clerk").consumes(Order, Report, join=join).handler(lambda ctx: None)
    app.retain(Report, "20d")
    async with virtual(app) as clock:
        await clock.advance(0)
    (line,) = (each for each in caplog.messages if "declaration_warning" in each)
    assert "waits in a join for up to 14d, but each Order is kept for 7d" in line
