"""A missing extra, program or Python gets the command that installs it."""

import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from dispatcher import MissingExtra
from scripts import install_programs
from tests.support import programs
from tests.support.programs import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """`machine(name=script, ...)` leaves only those programs to be found."""
    monkeypatch.setattr(programs, "TOOLS", tmp_path / "tools")
    monkeypatch.setattr(programs, "SYSTEM", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))

    def put(folder="bin", **scripts):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        for name, script in scripts.items():
            (tmp_path / folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / folder / name).chmod(0o755)

    return put


@pytest.mark.parametrize("extra", sorted(PROJECT["optional-dependencies"].keys() - {"all"}))
def test_an_extra_is_installed_into_this_environment_by_its_own_packages(extra):
    words = shlex.split(str(MissingExtra("This", extra)).partition("run: ")[2])
    wanted = PROJECT["optional-dependencies"][extra]

    assert sys.executable in words
    assert set(map(Requirement, words[-len(wanted) :])) == set(map(Requirement, wanted))


def test_chrome_is_found_where_a_mac_keeps_it(machine):
    assert programs.PROGRAMS["chromium"].find() is None
    machine("Applications/Google Chrome.app/Contents/MacOS", **{"Google Chrome": ""})
    assert programs.find_program("chromium").endswith("MacOS/Google Chrome")


@pytest.mark.parametrize(
    ("platform", "name", "commands"),
    [
        ("linux", "chromium", ["sudo apt-get install chromium"]),
        ("darwin", "chromium", ["brew install google-chrome"]),
        ("darwin", "valkey-server", ["brew install micromamba", "micromamba create -y"]),
    ],
)
def test_a_program_that_cannot_be_installed(machine, monkeypatch, platform, name, commands):
    machine(**{"apt-get" if platform == "linux" else "brew": "exit 1"})
    monkeypatch.setattr(sys, "platform", platform)

    with pytest.raises(SystemExit) as ending:
        install_programs.main([name])

    _, *lines = str(ending.value).split("\n  ")
    assert [line[: len(start)] for line, start in zip(lines, commands, strict=True)] == commands


@pytest.mark.parametrize(
    ("system", "python3", "command"),
    [
        ("Darwin", "exit 1", "brew install python@3.13"),
        ("Linux", "exit 1", "uv python install 3.13"),
        (
            "Linux",
            'case "$2" in *ensurepip) exit 1;; *print*) echo 3.12;; esac',
            "sudo apt-get install python3.12-venv",
        ),
    ],
)
def test_a_python_that_will_not_do(machine, tmp_path, system, python3, command):
    machine(uname=f"echo {system}", python3=python3)

    done = make_venv(tmp_path)

    assert (done.returncode, done.stderr.strip().endswith(command)) == (1, True), done.stderr


def test_a_newer_python_is_used_if_python3_is_too_old(machine, tmp_path):
    machine(python3="exit 1", **{"python3.12": '[ "$1" = -c ] || echo "3.12 $*"'})

    assert make_venv(tmp_path).stdout == "3.12 -m venv .venv\n"


def make_venv(folder):
    command = [shutil.which("sh", path="/bin:/usr/bin"), ROOT / "scripts/make_venv.sh"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_the_pythons_that_ci_runs_are_those_that_the_package_names():
    prefix = "Programming Language :: Python :: "
    named = [x.removeprefix(prefix) for x in PROJECT["classifiers"] if f"{prefix}3." in x]

    assert (named[0], named[-1]) == (programs.OLDEST_PYTHON, programs.NEWEST_PYTHON)
    assert PROJECT["requires-python"] == f">={programs.OLDEST_PYTHON}"
