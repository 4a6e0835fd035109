"""Finds the suites and runs one, noting the conditions that it ran under."""

import importlib
import os
import pkgutil
import platform
import re
import subprocess
import time
import traceback
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import psutil

from benchmarks import suites
from benchmarks.bench import Bench
from benchmarks.results import Conditions, SuiteResult
from benchmarks.systems import System
from benchmarks.tally import BenchmarkFailed
from benchmarks.trial import redis_server

# The comparisons come first, in this order, and the other suites follow by name.
_LEADING = "drain", "io", "steady", "latency", "threads", "payload", "distant"
USUAL_ROUNDS = 3


def _order(name: str) -> tuple[int, str]:
    return _LEADING.index(name) if name in _LEADING else len(_LEADING), name


def suite_names() -> list[str]:
    names = (module.name for module in pkgutil.iter_modules(suites.__path__))
    return sorted((name for name in names if not name.startswith("_")), key=_order)


def _machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    processor = model[1] if model else platform.machine()
    return f"{os.cpu_count()} cores of {processor}, {platform.system()}"


def _software() -> str:
    # "Redis server v=7.0.15 sha=..."
    name, _, release, *_ = subprocess.check_output([redis_server(), "-v"], text=True).split()
    return f"{name} {release.removeprefix('v=')}, Python {platform.python_version()}"


def _busy() -> float:
    # The quietest sample: a trial's killed processes take a moment to go, and are not "others".
    return min(psutil.cpu_percent(interval=0.15) for _ in range(3)) / 100


def run_suite(
    name: str, systems: Sequence[System], rounds: int | None, scale: float
) -> SuiteResult:
    """With no `rounds`, the suite has its own `ROUNDS`, or else three."""
    conditions = Conditions(
        date=datetime.now(UTC).date().isoformat(),
        machine=_machine(),
        software=_software(),
        rounds=rounds or USUAL_ROUNDS,
        scale=scale,
        busy=_busy(),
    )
    result = SuiteResult(title=name, conditions=conditions)
    began = time.monotonic()
    try:
        module = importlib.import_module(f"{suites.__name__}.{name}")
        result.title = (module.__doc__ or name).splitlines()[0].rstrip(".")
        conditions.rounds = rounds or getattr(module, "ROUNDS", USUAL_ROUNDS)
        module.run(Bench(result, systems))
    except Exception as error:
        # One broken suite must not cost the others their run, nor leave half its figures.
        if not isinstance(error, BenchmarkFailed):
            traceback.print_exc()
        result.failed, result.figures, result.targets = str(error) or repr(error), [], []
    conditions.seconds = round(time.monotonic() - began, 1)
    conditions.busy = max(conditions.busy, _busy())
    return result
