"""Runs the examples of the pages on cadence, the ledger and simulation, as printed."""

import ast
import functools
import inspect
import re
import shlex
from datetime import timedelta
from types import SimpleNamespace

import anthropic.types
from pydantic import BaseModel
from typer.testing import CliRunner

import dispatcher
from dispatcher.cli import build
from dispatcher.cli.commands.why import explain
from tests.cadence.virtual import START, starts, wakeups
from tests.support.programs import ROOT


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


async def run(code, **given):
    names = {name: getattr(dispatcher, name) for name in dispatcher.__all__}
    names |= {"BaseModel": BaseModel, "__name__": "manual", **given}
    compiled = compile(code, "manual", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if inspect.iscoroutine(pending := eval(compiled, names)):
        await pending
    return SimpleNamespace(**names)


async def test_the_watched_loop(app, harness):
    asked = []

    async def reviews():
        return {"#7": "green" if clock.now - START >= timedelta(hours=2) else "building"}

    async def ask_the_model(prompt):
        asked.append(prompt)
        usage = anthropic.types.Usage(input_tokens=9, output_tokens=1, cache_read_input_tokens=900)
        return SimpleNamespace(usage=usage)

    given = {"github": SimpleNamespace(reviews=reviews), "ask_the_model": ask_the_model}
    await run(blocks("cadence.md", "python")[0], app=app, **given)
    async with harness(app) as clock:
        await clock.advance("2h")
        assert await wakeups(app, "review") == [240] * 12 + [24 * 3600, 240]
        last = (await app.audit("review", event="woken"))[-1]
    assert asked == ["Act on {'#7': 'building'}", *["Say OK."] * 12, "Act on {'#7': 'green'}"]
    assert last["reason"] == 'open_reviews changed: #7: "building" -> "green"'


async def test_the_loop_its_wake_and_why(app, harness):
    _, loop, policy, wake, _, _ = blocks("cadence.md", "python")

    async def pending():
        return "ab" if timedelta(minutes=165) <= clock.now - START < timedelta(minutes=195) else ""

    await run(policy)
    await run(loop, app=app, ci=SimpleNamespace(pending=pending))
    async with harness(app) as clock:
        await clock.advance("165m")
        await run(wake, app=app)
        await clock.advance("375m")
        (shown,) = blocks("cadence.md", "console")
        assert await explain(app, "watch", "3am") == shown.splitlines()[1:]


async def test_tracking_and_following_up(app, harness):
    *_, tracking, followup = blocks("cadence.md", "python")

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
    recording, reading = blocks("ledger.md", "python")

    async def ask_the_model():
        usage = anthropic.types.Usage(input_tokens=1000, output_tokens=250)
        return SimpleNamespace(usage=usage)

    example = await run(recording, Dispatcher=make_app, ask_the_model=ask_the_model)
    await example.app.run_until_idle()
    await run(reading, app=example.app)
    assert capsys.readouterr().out == "idle-backoff 1 1250.0 0.0 0.004\n"


def test_the_simulated_figures_are_current():
    invoke = functools.partial(CliRunner().invoke, build())
    team, busy = blocks("simulation.md", "console")
    for block in (team, busy):
        command, *shown = block.splitlines()
        printed = invoke(shlex.split(command)[2:]).stdout.splitlines()
        assert [line.rstrip() for line in printed[: len(shown)]] == shown
