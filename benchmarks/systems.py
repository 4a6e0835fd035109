"""The systems under comparison: what to install, and how to start each."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from benchmarks.process import ROOT, Process
from benchmarks.tally import BenchmarkFailed
from benchmarks.trial import CONCURRENCY, Steps, Trial, provide

ENVIRONMENTS = ROOT / ".tools" / "bench"
_SPEEDUPS = "uvloop==0.24.0", "hiredis==3.5.0"


@dataclass(frozen=True)
class System:
    name: str
    adapter: str
    # Commands begin with a program in the system's own environment.
    worker: str
    # A rough no-op rate. It only sizes the first drain.
    pace: int
    # Empty for Dispatcher, which runs in the runner's own environment.
    requirements: tuple[str, ...] = ()
    # The interpreter that it needs, if the runner's may be too old.
    python: str | None = None
    scheduler: str | None = None
    # Its client has no coroutines, so the callers of one event loop cannot overlap.
    blocks: bool = False

    @property
    def key(self) -> str:
        return self.name.lower()

    @property
    def folder(self) -> Path:
        return ENVIRONMENTS / self.key

    @property
    def version(self) -> str:
        pins = [*self.requirements, *filter(None, [self.python])]
        ours = [f"{name} {version(name)}" for name in ("cadence-dispatcher", "redis")]
        return ", ".join(pins or ours).replace("==", " ").replace("python3", "Python 3")

    def program(self, name: str) -> str:
        folder = self.folder / "bin" if self.requirements else Path(sys.executable).parent
        return str(folder / name)

    def start(self, trial: Trial, command: str, name: str, **env: str) -> Process:
        """Start its `worker` or its `scheduler`."""
        program, *arguments = command.format(adapter=self.adapter, slots=CONCURRENCY).split()
        return trial.start(self.program(program), *arguments, name=name, piped=False, **env)

    def steps(self, trial: Trial, function: Callable[..., Any], *arguments: object) -> Steps:
        """Step through a function that takes the adapter first, in the system's environment."""
        python = self.program("python")
        return trial.steps(function, self.adapter, *arguments, python=python, timeout=120)

    def install(self) -> None:
        """Build the peer's environment, unless it is there with these very pins."""
        if not self.requirements:
            return
        stamp = self.folder / "installed"
        wanted = "\n".join([sys.version, self.version, *_SPEEDUPS])
        if stamp.exists() and stamp.read_text() == wanted:
            return
        print(f"Installing {self.name}", file=sys.stderr)
        self._build()
        stamp.write_text(wanted)

    def _build(self) -> None:
        uv = shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")
        if uv is None:
            raise BenchmarkFailed("not installed: uv is missing; run `pip install uv`")
        base = provide(self.python) if self.python else sys.executable
        _run(uv, "--quiet", "venv", "--clear", "--python", base, str(self.folder))
        into = "--compile-bytecode", "--python", self.program("python")
        _run(uv, "--quiet", "pip", "install", *into, *self.requirements, *_SPEEDUPS)


class NodeSystem(System):
    """Its adapter is a folder with a worker.js and a producer.js, and its pins are npm's."""

    @property
    def version(self) -> str:
        node = subprocess.check_output([self.program("node"), "--version"], text=True)
        pins = [pin.replace("@", " ") for pin in self.requirements]
        return ", ".join([*pins, f"Node {node.strip().removeprefix('v')}"])

    @property
    def _env(self) -> dict[str, str]:
        return {"NODE_PATH": str(self.folder / "node_modules"), "NODE_ENV": "production"}

    def program(self, name: str) -> str:
        return provide(name)

    def start(self, trial: Trial, command: str, name: str, **env: str) -> Process:
        return super().start(trial, command, name, **self._env, **env)

    def steps(self, trial: Trial, function: Callable[..., Any], *arguments: object) -> Steps:
        name = function.__name__
        argv = self.program("node"), f"{self.adapter}/producer.js", name, json.dumps(arguments)
        return trial.converse(argv, name, 120, **self._env)

    def _build(self) -> None:
        npm = shutil.which("npm", path=Path(self.program("node")).parent) or shutil.which("npm")
        if npm is None:
            raise BenchmarkFailed("not installed: npm is missing; run `sudo apt-get install npm`")
        shutil.rmtree(self.folder, ignore_errors=True)
        flags = "--prefix", str(self.folder), "--ignore-scripts", "--no-audit", "--no-fund"
        _run(npm, "install", *flags, *self.requirements)


def _run(*argv: str) -> None:
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    if done.returncode:
        raise BenchmarkFailed("not installed: " + " ".join(done.stderr.split())[:200])


DISPATCHER = System(
    "Dispatcher",
    "benchmarks.app",
    worker="dispatcher worker {adapter}:app --concurrency {slots}",
    scheduler="dispatcher scheduler {adapter}:app",
    pace=65_000,
)

FASTEST_PEERS = (
    System(
        "ChasquiMQ",
        "benchmarks.peers.chasquimq",
        requirements=("chasquimq==1.3.0", "msgpack==1.2.4"),
        worker="python -m {adapter} {slots}",
        pace=15_000,
    ),
    BULLMQ := NodeSystem(
        "BullMQ",
        "benchmarks/peers/bullmq",
        requirements=("bullmq@6.9.0", "ioredis@6.2.0"),
        worker="node {adapter}/worker.js {slots}",
        pace=13_000,
    ),
    System(
        "ArdiQ",
        "benchmarks.peers.ardiq",
        requirements=("ardiq==1.2.0", "msgpack==1.2.4"),
        python="python3.12",
        worker="python -m {adapter} {slots}",
        pace=10_000,
    ),
    System(
        "BlitzQ",
        "benchmarks.peers.blitzq",
        requirements=("blitzq==1.1.0", "redis==5.3.1", "msgspec==0.23.0"),
        python="python3.12",
        worker="python -m {adapter} {slots}",
        pace=10_000,
    ),
)
# Dramatiq and BlitzQ drain faster on an older redis-py than on 8, so they get the older.
PEERS = (
    *FASTEST_PEERS,
    TASKIQ := System(
        "taskiq",
        "benchmarks.peers.taskiq",
        requirements=("taskiq==0.13.0", "taskiq-redis==1.2.4", "redis==8.2.1", "orjson==3.13.0"),
        worker="taskiq worker {adapter}:broker --workers 1 --log-level WARNING"
        " --max-async-tasks {slots} --max-threadpool-threads {slots}",
        scheduler="taskiq scheduler {adapter}:scheduler --update-interval 1 --log-level WARNING",
        pace=3_000,
    ),
    System(
        "Dramatiq",
        "benchmarks.peers.dramatiq",
        requirements=("dramatiq==2.2.1", "redis==5.3.1", "gevent==26.9.0"),
        worker="dramatiq-gevent {adapter} --processes 1 --threads {slots}",
        pace=3_500,
        blocks=True,
    ),
    System(
        "arq",
        "benchmarks.peers.arq",
        requirements=("arq==0.28.0", "redis==5.3.1"),
        worker="python -m {adapter} {slots}",
        pace=2_000,
    ),
    System(
        "Celery",
        "benchmarks.peers.celery",
        requirements=("celery[redis]==5.7.0", "kombu==5.7.0", "redis==8.2.1"),
        worker="celery --app {adapter} worker --pool prefork --concurrency {slots}"
        " --loglevel WARNING --without-gossip --without-mingle --without-heartbeat",
        pace=900,
        blocks=True,
    ),
)
