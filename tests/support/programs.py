"""The programs that tests run, where they are, and where they come from.

scripts/install_programs.py reads this too, so it imports only the standard library.
"""

import fcntl
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
RELEASE_1, RELEASE_1_COMMIT = TOOLS / "apart" / "release-1", "75788e7"
SYSTEM = Path("/")
OLDEST_PYTHON, NEWEST_PYTHON = "3.11", "3.14"


@dataclass(frozen=True)
class Program:
    executables: tuple[str, ...]
    conda: str | None = None
    apt: str | None = None
    brew: str | None = None
    # These packages bring a `redis-server` of their own, which must not hide the usual one.
    is_kept_apart: bool = False
    may_be_on_path: bool = True
    # Where packages put it without adding it to PATH, as patterns from the root.
    also_in: tuple[str, ...] = ()

    @property
    def folder(self) -> Path:
        name = (self.conda or "").replace("=", "-")
        return (TOOLS / "apart" if self.is_kept_apart else TOOLS) / name

    def find(self) -> str | None:
        folders = [self.folder / "bin"] if self.is_kept_apart else sorted(TOOLS.glob("*/bin"))
        folders += [x for pattern in self.also_in for x in sorted(SYSTEM.glob(pattern))]
        path = os.pathsep.join([*map(str, folders), *os.get_exec_path() * self.may_be_on_path])
        return next(filter(None, (shutil.which(x, path=path) for x in self.executables)), None)


PROGRAMS = {
    "redis-server": Program(("redis-server",), "redis-server", "redis-server", "redis"),
    "redis-sentinel": Program(("redis-sentinel",), "redis-server", "redis-sentinel", "redis"),
    "newest-redis": Program(
        ("redis-server",), "redis-server", is_kept_apart=True, may_be_on_path=False
    ),
    "valkey-server": Program(("valkey-server",), "valkey-server", is_kept_apart=True),
    "postgres": Program(
        ("initdb",),
        # As root the server runs as `nobody`, who may have no way into .tools/.
        None if os.geteuid() == 0 and shutil.which("apt-get") else "postgresql",
        "postgresql",
        "postgresql@17",
        also_in=("usr/lib/postgresql/*/bin", "*/*/opt/postgresql@*/bin"),
    ),
    "openssl": Program(("openssl",), "openssl", "openssl", "openssl"),
    "prometheus": Program(("prometheus",), "prometheus", "prometheus", "prometheus"),
    "promtool": Program(("promtool",), apt="prometheus", brew="prometheus"),
    "docker-compose": Program(("docker-compose",), "docker-compose", brew="docker-compose"),
    "node": Program(("node",), "nodejs", "nodejs", "node"),
    "chromium": Program(
        ("chromium", "chromium-browser", "google-chrome", "Google Chrome", "Chromium"),
        apt="chromium",
        brew="google-chrome",
        also_in=(
            "Applications/*Chrom*.app/Contents/MacOS",
            "Users/*/Applications/*Chrom*.app/Contents/MacOS",
        ),
    ),
}


def _python(version: str) -> Program:
    # On PATH it may be a version manager's stub, which does not run.
    return Program(
        (f"python{version}",),
        f"python={version}",
        brew=f"python@{version}",
        is_kept_apart=True,
        may_be_on_path=False,
        also_in=("usr/bin", f"*/*/opt/python@{version}/bin"),
    )


# `make test` runs none of these, so they are installed only when they are named.
OPTIONAL = {
    "luacheck": Program(("luacheck",), apt="lua-check", brew="luacheck"),
    "biome": Program(("biome",), "biome", brew="biome"),
    "actionlint": Program(("actionlint",), "actionlint", brew="actionlint"),
    "oldest-python": _python(OLDEST_PYTHON),
    "newest-python": _python(NEWEST_PYTHON),
    "temporal": Program(("temporal",), "temporalio-cli", brew="temporal"),
    "python3.12": _python("3.12"),  # for two of the benchmarks' peers
    "llama-server": Program(("llama-server",), "llama.cpp", brew="llama.cpp", is_kept_apart=True),
}
SMALL_MODEL = TOOLS / "apart" / "SmolLM2-135M-Instruct.gguf"


def find_program(name: str) -> str:
    """The program's full path. A missing one fails the test: nothing is skipped."""
    program = (PROGRAMS | OPTIONAL).get(name)
    if program and not program.find():
        install_if_allowed("install_programs", name)
    if path := (program or Program((name,))).find():
        return path
    mend = f"run `python3 -m scripts.install_programs {name}` in {ROOT}"
    raise AssertionError(f"This test needs {name}: {mend if program else 'put it on PATH'}.")


def install_if_allowed(script: str, *arguments: str) -> None:
    """`make test ARGS=...` allows it, so that it installs only what the chosen tests use."""
    if not os.environ.get("INSTALL_ON_DEMAND"):
        return
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # several test processes may want it at once
        command = [sys.executable, "-m", f"scripts.{script}", *arguments]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def find_release_1() -> Path:
    """Its environment. Start its processes there, with that folder as their PYTHONPATH."""
    if not (RELEASE_1 / "installed").exists():
        install_if_allowed("install_release")
    mend = f"run `.venv/bin/python -m scripts.install_release` in {ROOT}"
    assert (RELEASE_1 / "installed").exists(), f"This test needs release 1: {mend}."
    return RELEASE_1
