"""Install the programs that the tests run: `python3 -m scripts.install_programs [NAME...]`.

Each comes from conda-forge into .tools/, or else from the system's package manager if that can be
done without a password. Whatever is still missing is listed with the command that installs it.
"""

import os
import shlex
import shutil
import subprocess
import sys

from tests.support.programs import OPTIONAL, PROGRAMS, Program


def main(names: list[str]) -> None:
    known = PROGRAMS | OPTIONAL
    if unknown := set(names) - known.keys():
        sys.exit(f"Unknown: {', '.join(sorted(unknown))}. Choose from: {', '.join(known)}.")
    missing = [name for name in names or PROGRAMS if not _provide(name, known[name])]
    if missing:
        commands = dict.fromkeys(_advice(known[name]) for name in missing)
        lines = [f"Missing: {', '.join(missing)}. Run this, then try again:"]
        if any(command.startswith("micromamba") for command in commands) and not _conda():
            lines.append(_get_micromamba())
        sys.exit("\n  ".join([*lines, *commands]))


def _provide(name: str, program: Program) -> bool:
    for commands in (_from_conda(program), _from_system(program)):
        if commands and not program.find():
            print(f"Installing {name}: {shlex.join(commands[-1])}", flush=True)
            for command in commands:
                _run(command)
    return program.find() is not None


def _run(command: list[str]) -> None:
    env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        print(done.stdout[-2000:], done.stderr[-2000:], file=sys.stderr)


def _conda() -> str | None:
    return next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)


def _conda_command(tool: str, program: Program) -> list[str]:
    channel = ["--override-channels", "-c", "conda-forge"]
    return [tool, "create", "-y", "-q", "-p", str(program.folder), *channel, str(program.conda)]


def _from_conda(program: Program) -> list[list[str]]:
    tool = _conda()
    return [_conda_command(tool, program)] if tool and program.conda else []


def _from_system(program: Program) -> list[list[str]]:
    if program.apt and shutil.which("apt-get") and os.geteuid() == 0:
        install = ["apt-get", "install", "-y", "--no-install-recommends", program.apt]
        return [["apt-get", "update"], install]
    if program.brew and shutil.which("brew"):
        return [["brew", "install", program.brew]]
    return []


def _advice(program: Program) -> str:
    if program.apt and shutil.which("apt-get"):
        return f"sudo apt-get install {program.apt}"
    if program.brew and sys.platform == "darwin":
        return f"brew install {program.brew}"
    if program.conda:
        return shlex.join(_conda_command(_conda() or "micromamba", program))
    return f"# install {program.executables[0]} with your package manager, so that it is on PATH"


def _get_micromamba() -> str:
    if sys.platform == "darwin":
        return "brew install micromamba"
    return '"${SHELL}" <(curl -L micro.mamba.pm/install.sh)  # and open a new shell'


if __name__ == "__main__":
    main(sys.argv[1:])
