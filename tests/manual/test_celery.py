"""The page "Coming from Celery": its code, its commands, and the errors that say the same."""

import re
import shlex

import pytest
import typer

from dispatcher import Dispatcher
from dispatcher.cli import build
from dispatcher.model.foreign_names import EXPLAINED, RENAMED
from dispatcher.model.options import EnqueueOptions
from dispatcher.model.schedule import ScheduleOptions
from dispatcher.model.tasks import TaskOptions
from dispatcher.settings import Settings
from tests.manual.test_pages import blocks
from tests.support.programs import ROOT
from tests.support.waiting import PATIENCE

PAGE = (ROOT / "docs/celery.md").read_text()
OPTIONS = {
    "@app.task": TaskOptions.__annotations__,
    "task.options": EnqueueOptions.__annotations__,
    "app.schedule": ScheduleOptions.__annotations__,
    "Dispatcher": Settings.model_fields,
}


async def test_the_examples_work_on_a_worker_with_one_slot(processes, tmp_path, app):
    (tmp_path / "shop.py").write_text("\n".join(blocks("docs/celery.md", "python")))
    worker = processes.start("worker", "shop:app", "--concurrency", 1, cwd=tmp_path)
    scheduler = processes.start("scheduler", "shop:app", cwd=tmp_path)
    caller = processes.python("-c", "import shop; shop.upload()", cwd=tmp_path)

    runs = [await app.enqueue(name) for name in ("as_chain", "as_group", "as_chord")]

    assert [await run.result(PATIENCE) for run in runs] == [8, [0, 2, 4, 6], 12]
    assert await caller.wait() == 0, caller
    assert '"ended"' in worker.stderr
    await scheduler.logged("scheduler_started")
    assert (await app.schedules.get("posters")).status == "active"


@pytest.mark.parametrize("line", re.findall(r"`dispatcher ([^`]+)`", PAGE))
def test_the_commands_exist_with_those_flags(line):
    command, words = typer.main.get_command(build()), shlex.split(line)
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]

    command.make_context("dispatcher", words)


def test_each_hint_names_a_real_option_and_is_on_the_page():
    assert [name for name, (ours, call) in RENAMED.items() if ours not in OPTIONS[call]] == []
    missing = {name for name in RENAMED | EXPLAINED if not re.search(rf"\b{name}\b", PAGE)}
    assert missing == {"job_timeout", "max_tries"}  # these are arq's


@pytest.mark.parametrize(
    ("mistake", "hint"),
    [
        (lambda app, task: app.task(retry_backoff=True)(task), 'Did you mean "backoff"?'),
        (lambda app, task: app.task(bind=True)(task), "first parameter ctx"),
        (lambda app, task: app.task(acks_late=True)(task), 'delivery="at-most-once"'),
        (lambda app, task: app.task(countdown=5)(task), "Write task.options(delay=...)."),
        (lambda app, task: app.task(task).options(task_id="x"), 'Did you mean "key"?'),
        (lambda app, task: app.task(task).options(time_limit=5), "Write @app.task(timeout=...)."),
        (lambda app, task: app.task(task).options(link=task), "ctx.call"),
        (lambda app, task: app.schedule("s", "t", schedule=30), 'every="30s"'),
        (lambda app, task: Dispatcher("shop", broker="memory://"), 'Did you mean "url"?'),
        (lambda app, task: Dispatcher("memory://", include=["a"]), "Import the modules"),
    ],
)
def test_celerys_names_get_ours_in_the_error(mistake, hint):
    def handler(ctx):
        pass

    with pytest.raises(ValueError, match=re.escape(hint)):
        mistake(Dispatcher("memory://"), handler)
