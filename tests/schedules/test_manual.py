"""The examples on the pages about schedules, task files and testing do what they say."""

import ast
import asyncio
import inspect
import re
from pathlib import Path

import pytest

from dispatcher.declare.taskfile import TaskFileError, read_task_file

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", (DOCS / page).read_text())


@pytest.mark.parametrize(("page", "tests"), [("schedules.md", 0), ("testing.md", 3)])
async def test_python_examples(page, tests, monkeypatch, redis_url, namespace):
    monkeypatch.setenv("DISPATCHER_NAMESPACE", namespace)
    monkeypatch.setenv("DISPATCHER_URL", redis_url)
    names, source = {}, "\n".join(examples(page, "python"))
    assert "assert" in source
    outcome = eval(compile(source, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    if inspect.isawaitable(outcome):
        await outcome
        await names["app"].__aexit__(None, None, None)
    found = [test for name, test in names.items() if name.startswith("test_")]
    assert len(found) == tests
    for test in found:
        await (test() if inspect.iscoroutinefunction(test) else asyncio.to_thread(test))


def test_task_file_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    good, bad, shared = examples("task-files.md", "yaml")
    Path("tasks.yaml").write_text(good)
    kinds = [each.kind for each in read_task_file("tasks.yaml", default_timezone="UTC")]
    assert kinds == ["interval", "every", "cron", "daily", "once", "self-paced"]
    Path("tasks.yaml").write_text(shared)
    teams = [each.args["team"] for each in read_task_file("tasks.yaml", default_timezone="UTC")]
    assert teams == ["web", "ops"]
    Path("tasks.yaml").write_text(bad)
    with pytest.raises(TaskFileError) as caught:
        read_task_file("tasks.yaml", default_timezone="UTC")
    assert [f"{caught.value}\n"] == examples("task-files.md", "text")
