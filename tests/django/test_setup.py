"""A project that is set up wrongly gets one message, with the mend."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.support.django_6 import find_django_6

SQLITE = '{"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}'


@pytest.fixture
def changed(processes, tmp_path):
    """Runs Python in a copy of the project, after adding lines to some of its files."""
    project = shutil.copytree(Path(__file__).with_name("project"), tmp_path / "project")

    async def run(lines, *arguments, python=sys.executable, settings="mysite.settings"):
        for name, line in lines.items():
            with (project / name).open("a") as file:
                file.write(f"\n{line}\n")
        env = {"DJANGO_SETTINGS_MODULE": settings, "SHOP_DATABASE": SQLITE}
        process = processes.spawn(python, *arguments, cwd=project, env=env)
        await process.wait()
        return process

    return run


WORKER = "-m", "dispatcher", "worker", "mysite.dispatch:app", "--burst"
CHECK = "-m", "django", "check"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "del DISPATCHER_APP",
            'DISPATCHER_APP is not set. In the settings, write DISPATCHER_APP = "',
        ),
        ("DISPATCHER_APP = 'mysite.dispatch.app'", "must be module:attribute"),
        ("DISPATCHER_APP = 'mysite.gone:app'", "there is no module 'mysite.gone'"),
        ("DISPATCHER_APP = 'mysite.dispatch:ap'", "has no Dispatcher named 'ap'. Write `ap ="),
        (
            "TASKS = {'default': {'BACKEND': 'dispatcher.django.Backend'}}",
            "needs Django 6 (and so Python 3.12), but this is Django 5.2",
        ),
    ],
)
async def test_a_bad_setting_stops_a_worker(changed, line, message):
    worker = await changed({"mysite/settings.py": line}, *WORKER)

    assert worker.returncode != 0
    assert " ".join(worker.stderr.split()).count(message) == 1, worker
    assert "Traceback" not in worker.stderr


async def test_a_bad_option_of_the_backend_stops_django(changed):
    line = "TASKS['default']['OPTIONS'] = {'retrys': 1}"

    check = await changed({"mysite/settings.py": line}, *CHECK, python=find_django_6())

    assert "Did you mean \"retries\"? (See TASKS['default'] and its OPTIONS.)" in check.stderr


async def test_an_app_that_sets_django_up_itself_is_told_not_to(changed):
    check = await changed({"mysite/dispatch.py": "import django; django.setup()"}, *CHECK)
    assert "calls django.setup()" in check.stderr.splitlines()[-1]


async def test_tasks_are_not_lost_to_an_import_of_models_that_comes_too_early(changed):
    lines = {
        "mysite/early.py": "from mysite.dispatch import app\napp.task(name='early')(lambda ctx: 1)",
        "mysite/dispatch.py": "import mysite.early, shop.models",
    }

    worker = await changed(lines, *WORKER)

    assert "declares the task 'early'" in " ".join(worker.stderr.split())


async def test_a_missing_extra_is_named(changed):
    program = "import sys; sys.modules['django'] = None; import dispatcher.django"
    failed = await changed({}, "-c", program)
    assert "cadence-dispatcher[django]" in failed.stderr.splitlines()[-1]


async def test_a_worker_that_has_no_settings_says_that_it_has_no_tasks(changed):
    worker = await changed({}, *WORKER, settings=None)

    [warning] = worker.logs("no_tasks", level="warning")
    assert "DJANGO_SETTINGS_MODULE" in warning["reason"]


async def test_two_tasks_of_one_name_are_told_apart_by_their_modules(changed):
    lines = {
        "mysite/tasks.py": "from mysite.dispatch import app\n@app.task\ndef confirm(ctx): ...",
        "mysite/settings.py": "INSTALLED_APPS += ['mysite']",
    }

    error = " ".join((await changed(lines, *WORKER)).stderr.split())

    assert "'confirm' is already declared in shop.tasks, and now again in mysite.tasks" in error
    assert '@app.task(name="mysite.tasks.confirm")' in error
