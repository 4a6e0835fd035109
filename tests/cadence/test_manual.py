"""Runs the examples of the pages on cadence, the ledger and simulation, as printed."""

import functools
import shlex
from datetime import timedelta
from types import SimpleNamespace

import anthropic.types
from typer.testing import CliRunner

from dispatcher.cli import build
from dispatcher.cli.commands.why import explain
from tests.cadence.virtual import START, starts, wakeups
from tests.support.pages import examples, run

CADENCE = examples("cadence.md")


async def test_the_loop_its_wake_and_why(app, harness):
    loop = CADENCE["Poll quickly while busy, and slowly while idle"]
    policy, wake = CADENCE["The ladder"], CADENCE["Wake a loop from outside"]

    async def pending():
        return "ab" if timedelta(minutes=165) <= clock.now - START < timedelta(minutes=195) else ""

    await run(policy)
    await run(loop, app=app, ci=SimpleNamespace(pending=pending))
    async with harness(app) as clock:
        await clock.advance("165m")
        await run(wake, app=app)
        await clock.advance("375m")
        (shown,) = examples("cadence.md", "console").values()
        assert await explain(app, "builds", "3am") == shown.splitlines()[1:]


async def test_tracking_and_following_up(app, harness):
    tracking = CADENCE["Wake a loop when another run ends"]
    followup = CADENCE["Run once more after a delay"]

    @app.task
    async def build(ctx):
        await clock.sleep(100)

    await run(tracking + followup, app=app)
    async with harness(app) as clock:
        await clock.advance(200)
        assert await starts(app, "release") == [0, 100]
        assert await wakeups(app, "release") == [1800, 240]
        assert await starts(app, "deploy") == [0, 90]


async def test_the_ledger(make_app, capsys):
    recording, reading = examples("ledger.md").values()

    async def ask_the_model():
        usage = anthropic.types.Usage(input_tokens=1000, output_tokens=250)
        return SimpleNamespace(usage=usage)

    example = await run(recording, Dispatcher=make_app, ask_the_model=ask_the_model)
    await example.app.run_until_idle()
    await run(reading, app=example.app)
    assert capsys.readouterr().out == "idle-backoff 1 1250.0 0.0 0.004\n"


def test_the_simulated_figures_are_current():
    invoke = functools.partial(CliRunner().invoke, build())
    team, busy = examples("simulation.md", "console").values()
    for block in (team, busy):
        command, *shown = block.splitlines()
        printed = invoke(shlex.split(command)[2:]).stdout.splitlines()
        assert [line.rstrip() for line in printed[: len(shown)]] == shown
