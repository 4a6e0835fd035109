"""Commands in a locale that is not UTF-8, as under cron or in a bare container."""

import json

import pytest

APP = """
from dispatcher import Dispatcher
app = Dispatcher()

@app.task
def greet(ctx, name: str):
    ctx.log.info(name)

app.schedule("caf\\u00e9", greet, args={"name": "Zo\\u00eb \\U0001f389"}, every="1h")
"""
NAME = "Zoë 🎉"
ASCII = {"LC_ALL": "C", "PYTHONUTF8": 0, "PYTHONCOERCECLOCALE": 0, "PYTHONIOENCODING": None}


@pytest.mark.parametrize("env", [ASCII, {"PYTHONIOENCODING": "cp1252"}], ids=["ascii", "cp1252"])
async def test_json_stays_json_and_tables_are_printed(processes, app, tmp_path, env):
    (tmp_path / "app.py").write_text(APP)
    await app.enqueue("greet", {"name": NAME})
    started = []
    # In turn, since a list can miss a run that is claimed just then.
    for each in ("check app:app --json", "runs list", "worker app:app --burst"):
        started.append(processes.start(*each.split(), cwd=tmp_path, env=env))
        assert await started[-1].wait() == 0, started[-1]
    checked, listed, worker = started

    assert NAME in json.dumps(json.loads(checked.stdout), ensure_ascii=False)
    assert "\\U0001f389" in listed.stdout
    assert worker.logs(message=NAME)
