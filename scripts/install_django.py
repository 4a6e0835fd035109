"""Install the newest Django, on a newer Python, for the tests of the backend for `django.tasks`."""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

from scripts import install_programs
from tests.support.django_6 import DJANGO_6
from tests.support.programs import ROOT, find_program

_OTHERS = "django>=6.1", "psycopg[binary]", "pytest", "pytest-django", "pytest-timeout"


def install() -> None:
    stamp = DJANGO_6 / "installed"
    wanted = f"{hashlib.sha256((ROOT / 'pyproject.toml').read_bytes()).hexdigest()} {_OTHERS}"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    install_programs.main(["newest-python"])
    print("Installing Django 6", file=sys.stderr)
    uv = shutil.which("uv", path=Path(sys.executable).parent) or "uv"
    python, ours = str(DJANGO_6 / "bin" / "python"), f"{ROOT}[django]"
    for command in (
        ["venv", "--clear", "--python", find_program("newest-python"), str(DJANGO_6)],
        ["pip", "install", "--python", python, "--editable", ours, *_OTHERS],
    ):
        subprocess.run([uv, "--quiet", *command], check=True)
    stamp.write_text(wanted)


if __name__ == "__main__":
    install()
