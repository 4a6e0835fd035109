"""The pages on blocking code, several modules and Django, followed as a newcomer would."""

import os
import re
import sys
from pathlib import Path

import pytest

from tests.support.django_6 import find_django_6
from tests.support.programs import ROOT

ORDER = """
from django.db import models

class Order(models.Model):
    is_confirmed = models.BooleanField(default=False)
"""
URLS = """
from django.urls import path
from shop.views import place_order

urlpatterns = [path("orders", place_order)]
"""
UNITTEST = """
from django.test import TestCase
from dispatcher.testing import Harness
from mysite.dispatch import app
from shop.models import Order

class Orders(TestCase):
    def test_confirmed(self):
        clock = self.enterContext(Harness(app, raise_errors=True))
        with self.captureOnCommitCallbacks(execute=True):
            self.client.post("/orders")
        clock.advance()
        self.assertTrue(Order.objects.get().is_confirmed)
        clock.advance("1d")
        self.assertFalse(Order.objects.exists())
"""


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", (ROOT / "docs" / page).read_text())


def write(folder, name, text):
    (folder / name).parent.mkdir(exist_ok=True)
    with (folder / name).open("a") as file:
        file.write(text)


def write_files(page, folder, *, with_django_6=False):
    """Each example opens with the name of its file."""
    for block in blocks(page, "(?:python|ini)"):
        name, needs = re.match(r"# ([\w/.]+)(, with Django 6)?\n", block).groups()
        if with_django_6 or not needs:
            write(folder, name, block)


@pytest.fixture
def shell(processes, tmp_path):
    async def run(script, python=sys.executable):
        env = {"PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"}
        process = processes.spawn("sh", "-ec", script, cwd=tmp_path, env=env)
        assert await process.wait(150) == 0, (process.stdout, process)
        return process

    return run


async def test_blocking_code(processes, shell, tmp_path, app):
    declarations, calls = blocks("blocking.md", "python")
    write(tmp_path, "example.py", declarations)
    write(tmp_path, "calls.py", f"from example import *\n{calls}")
    processes.start("worker", "example:app", cwd=tmp_path)

    await shell("python calls.py")

    assert [each.payload for each in await app.board.list("Order")] == [{"id": 1}]


async def test_several_modules(shell, tmp_path):
    write_files("projects.md", tmp_path)

    done = await shell(*blocks("projects.md", "sh"))

    assert "Invoice for customer 7\n" in done.stdout


async def test_a_file_that_is_imported_twice_is_told_from_two_tasks_of_one_name(shell, tmp_path):
    write_files("projects.md", tmp_path)
    write(tmp_path, "shop/mail.py", "import shop.billing\n")

    done = await shell("! python -m shop.mail")

    assert "Its file is imported twice, as __main__ and as shop.mail" in done.stderr


@pytest.mark.parametrize("django", [5, 6])
async def test_django(shell, tmp_path, django):
    python = find_django_6() if django == 6 else sys.executable
    await shell("python -m django startproject mysite .", python)
    (tmp_path / "mysite/urls.py").write_text(URLS)
    for name, text in {"__init__": "", "models": ORDER, "tests": UNITTEST}.items():
        write(tmp_path, f"shop/{name}.py", text)
    write_files("django.md", tmp_path, with_django_6=django == 6)
    if django == 6:
        page = (ROOT / "docs/django.md").read_text()
        write(tmp_path, "mysite/dispatch.py", re.search(r"`(app\.schedule\(.*)`", page)[1])

    tests = "python -m pytest -q -p no:schemathesis\npython manage.py test --pattern tests.py"
    done = await shell("".join([*blocks("django.md", "sh"), tests]), python)

    assert "forget_old_orders" in done.stdout
    assert f"{2 if django == 6 else 1} passed" in done.stdout
    assert "Ran 1 test" in done.stderr
