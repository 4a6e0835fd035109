"""Install release 1 from this repository's history, for the tests and benchmarks to run beside."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.programs import RELEASE_1, RELEASE_1_COMMIT, ROOT

# What a process of that release may import from this checkout. `dispatcher` must not be among them.
_SHARED = "benchmarks", "chaos", "tests"


def install() -> None:
    stamp = RELEASE_1 / "installed"
    if stamp.exists():
        return
    _check_history()
    print(f"Installing release 1 ({RELEASE_1_COMMIT})", file=sys.stderr)
    uv = shutil.which("uv", path=Path(sys.executable).parent) or "uv"
    source = f"cadence-dispatcher @ git+{ROOT.as_uri()}@{RELEASE_1_COMMIT}"
    python = str(RELEASE_1 / "bin" / "python")
    # The same redis-py as here, so that a comparison is between the releases alone.
    others = "psutil", "time-machine", "redis<6"
    for command in (
        ["venv", "--clear", "--python", sys.executable, str(RELEASE_1)],
        ["pip", "install", "--compile-bytecode", "--python", python, source, *others],
    ):
        subprocess.run([uv, "--quiet", *command], check=True)
    for name in _SHARED:
        (RELEASE_1 / name).symlink_to(ROOT / name)
    stamp.touch()


def _check_history() -> None:
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        sys.exit("Release 1 is built from the history, so this needs git and a clone made with it.")
    asking = ["git", "cat-file", "-e", RELEASE_1_COMMIT]
    if subprocess.run(asking, cwd=ROOT, capture_output=True, check=False).returncode:
        sys.exit("Release 1 is not in this clone's history. Run: git fetch --unshallow")


if __name__ == "__main__":
    install()
