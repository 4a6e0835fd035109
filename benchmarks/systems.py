"""The systems under comparison: what to install, how to start each, and what it guarantees."""

import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from benchmarks.process import ROOT
from benchmarks.tally import BenchmarkFailed
from benchmarks.trial import CONCURRENCY

ENVIRONMENTS = ROOT / ".tools" / "bench"
_SPEEDUPS = "uvloop==0.24.0", "hiredis==3.5.0"


@dataclass(frozen=True)
class System:
    name: str
    adapter: str
    # Commands begin with a program in the system's own environment.
    worker: str
    # A rough no-op rate. It only sizes the work, so that slow systems do not take all the time.
    pace: int
    # Empty for Dispatcher, which runs in the runner's own environment.
    requirements: tuple[str, ...] = ()
    scheduler: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    delays_in_redis: bool = True
    # Why it cannot fire on each whole second, if it cannot.
    no_schedule: str | None = None

    @property
    def key(self) -> str:
        return self.name.lower()

    @property
    def version(self) -> str:
        pins = ", ".join(self.requirements).replace("==", " ")
        return (
            pins or f"cadence-dispatcher {version('cadence-dispatcher')}, redis {version('redis')}"
        )

    def program(self, name: str) -> str:
        folder = ENVIRONMENTS / self.key / "bin" if self.requirements else None
        return str((folder or Path(sys.executable).parent) / name)

    def argv(self, command: str) -> list[str]:
        program, *arguments = command.format(adapter=self.adapter, slots=CONCURRENCY).split()
        return [self.program(program), *arguments]

    def install(self) -> None:
        """Build the peer's environment, unless it is there with these very pins."""
        if not self.requirements:
            return
        folder, pins = ENVIRONMENTS / self.key, [*self.requirements, *_SPEEDUPS]
        stamp, wanted = folder / "installed", "\n".join([sys.version, *pins])
        if stamp.exists() and stamp.read_text() == wanted:
            return
        print(f"Installing {self.name}", file=sys.stderr)
        _uv("venv", "--clear", "--python", sys.executable, str(folder))
        _uv("pip", "install", "--compile-bytecode", "--python", self.program("python"), *pins)
        stamp.write_text(wanted)


def _uv(*arguments: str) -> None:
    uv = shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")
    if uv is None:
        raise BenchmarkFailed("not installed: uv is missing; run `pip install uv`")
    done = subprocess.run([uv, "--quiet", *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        raise BenchmarkFailed("not installed: " + " ".join(done.stderr.split())[:200])


DISPATCHER = System(
    "Dispatcher",
    "benchmarks.app",
    worker="dispatcher worker {adapter}:app --concurrency {slots}",
    scheduler="dispatcher scheduler {adapter}:app",
    pace=25_000,
)

# Dramatiq, Docket and BullMQ drain faster on an older redis-py than on 8, so they get the older.
PEERS = (
    System(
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
        delays_in_redis=False,
        no_schedule="no scheduler",
    ),
    System(
        "arq",
        "benchmarks.peers.arq",
        requirements=("arq==0.28.0", "redis==5.3.1"),
        worker="python -m {adapter} {slots}",
        pace=2_000,
    ),
    System(
        "SAQ",
        "benchmarks.peers.saq",
        requirements=("saq==0.26.4", "redis==7.4.1", "typing-extensions==4.16.0"),
        worker="python -m {adapter} {slots}",
        pace=2_500,
    ),
    System(
        "streaQ",
        "benchmarks.peers.streaq",
        requirements=("streaq==7.2.0", "coredis==6.9.0"),
        worker="python -m {adapter} {slots}",
        pace=1_300,
    ),
    System(
        "Docket",
        "benchmarks.peers.docket",
        requirements=("pydocket==0.36.1", "redis==6.4.0"),
        worker="python -m {adapter} {slots}",
        pace=1_500,
    ),
    System(
        "BullMQ",
        "benchmarks.peers.bullmq",
        requirements=("bullmq==3.4.4", "redis==6.4.0"),
        worker="python -m {adapter} {slots}",
        pace=2_300,
    ),
    System(
        "Celery",
        "benchmarks.peers.celery",
        requirements=("celery[redis]==5.7.0", "kombu==5.7.0", "redis==8.2.1"),
        worker="celery --app {adapter} worker --pool prefork --concurrency {slots}"
        " --loglevel WARNING --without-gossip --without-mingle --without-heartbeat",
        pace=900,
        delays_in_redis=False,
        no_schedule="cron by the minute only",
    ),
)
FASTEST_PEERS = PEERS[:2]
