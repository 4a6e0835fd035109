"""One measurement's world: an empty Redis, a tally, and the processes started against them."""

import json
import os
import select
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, Self, cast

import redis

from benchmarks.process import ROOT, Process
from benchmarks.tally import BenchmarkFailed, Tally
from scripts import install_programs
from tests.support.programs import find_program

Steps = Generator[Any, Any, None]

CONCURRENCY = 64
FAILED_LOGS = ROOT / ".tools" / "bench" / "failed"
_DISPATCHER = str(Path(sys.executable).with_name("dispatcher"))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def provide(program: str) -> str:
    """The path of one of tests/support/programs.py, installed first if need be."""
    try:
        install_programs.main([program])
    except SystemExit as advice:
        raise BenchmarkFailed(f"not installed: {' '.join(str(advice).split())}") from None
    return str(find_program(program))


@cache
def redis_server() -> str:
    """conda-forge's newest, for every system, because ChasquiMQ needs 8.6 or later."""
    return provide("newest-redis")


class Trial:
    """A context manager. Leaving it ends every process that it started, Redis included."""

    def __init__(self, jobs: int = 0, *, append_only: bool = False) -> None:
        self._jobs = jobs
        self._append_only = append_only
        self._processes: list[Process] = []
        self._port = free_port()
        self.url = f"redis://127.0.0.1:{self._port}/0"

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
            self._exits = stack
            self.tally = Tally.create(self.folder, self._jobs)
            flags = ["--bind", "127.0.0.1", "--port", str(self._port), "--save", ""]
            flags += ["--appendonly", "yes" if self._append_only else "no"]
            self.start(redis_server(), *flags, "--dir", str(self.folder), name="redis")
            self.wait_for_port(self._port)
            self.redis = stack.enter_context(redis.Redis("127.0.0.1", self._port))
            self._exits = stack.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._exits:
            if kind is not None:
                FAILED_LOGS.mkdir(parents=True, exist_ok=True)
                for process in self._processes:
                    shutil.copy(process.log, FAILED_LOGS)

    def start(self, *argv: str, name: str = "process", piped: bool = False, **env: str) -> Process:
        """Start a command in the repository's root, pointed at this trial's Redis and tally."""
        # The caller's DISPATCHER_* would replace the default settings, or name a real server.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("DISPATCHER_")}
        # Hundreds of processes are started, and each would compile the package again.
        inherited.pop("PYTHONDONTWRITEBYTECODE", None)
        ours = {
            "DISPATCHER_URL": self.url,
            "BENCH_URL": self.url,
            "BENCH_FOLDER": str(self.folder),
            "PYTHONPATH": str(ROOT),
        }
        log = self.folder / f"{name}-{len(self._processes)}.log"
        process = Process(argv, inherited | ours | env, log, piped=piped)
        self._exits.callback(process.kill)
        self._processes.append(process)
        return process

    def worker(self, app: str, *flags: str, concurrency: int = CONCURRENCY, **env: str) -> Process:
        argv = _DISPATCHER, "worker", app, "--concurrency", str(concurrency), *flags
        return self.start(*argv, name="worker", piped=False, **env)

    def scheduler(self, *app_and_flags: str, **env: str) -> Process:
        argv = _DISPATCHER, "scheduler", *app_and_flags
        return self.start(*argv, name="scheduler", piped=False, **env)

    def call(self, function: Callable[..., Any], *arguments: object, timeout: float = 600) -> Any:
        """Run a module-level coroutine function in a new process. Values travel as JSON."""
        return next(self.steps(function, *arguments, timeout=timeout))

    def steps(
        self,
        function: Callable[..., Any] | str,
        *arguments: object,
        python: str = sys.executable,
        timeout: float = 600,
    ) -> Steps:
        """Like `call`, for an async generator: each `next` runs it as far as its next `yield`.

        A function that only `python` can import is given as "module:name".
        """
        target = (
            function if isinstance(function, str) else f"{function.__module__}:{function.__name__}"
        )
        name = target.partition(":")[2]
        argv = python, "-m", "benchmarks.child", target, json.dumps(arguments)
        return self.converse(argv, name, timeout)

    def converse(self, argv: Sequence[str], name: str, timeout: float, **env: str) -> Steps:
        """Step through a program that speaks as child.py does. `send` gives it a value."""
        child = self.start(*argv, name=name, piped=True, **env)
        requests, answers = child.popen.stdin, child.popen.stdout
        assert requests is not None
        assert answers is not None
        while True:
            if not select.select([answers], [], [], timeout)[0]:
                raise BenchmarkFailed(f"{name} gave no answer in {timeout:g} s")
            if not (line := answers.readline()):
                child.popen.wait()
                raise BenchmarkFailed(f"{name} failed: {child.last_words()}")
            request = yield json.loads(line)
            requests.write(json.dumps(request).encode() + b"\n")

    def distant_url(self, delay: float) -> str:
        """The address of a proxy to this Redis that adds `delay` seconds to each round trip."""
        port = free_port()
        ports = str(port), str(self._port)
        self.start(sys.executable, "-m", "benchmarks.proxy", *ports, str(delay), name="proxy")
        self.wait_for_port(port)
        return f"redis://127.0.0.1:{port}/0"

    def wait_until(self, condition: Callable[[], object], what: str, timeout: float = 60) -> None:
        deadline = time.monotonic() + timeout
        while not condition():
            self._require_no_crash()
            if time.monotonic() > deadline:
                raise BenchmarkFailed(f"waited {timeout:g} s for {what}")
            time.sleep(0.02)

    def wait_for_jobs(self, count: int | None = None, *, patience: float = 30) -> None:
        """Wait until `count` jobs have run; by default all, and then each exactly once.

        Fails when a process crashes, or `patience` seconds pass in which no job runs.
        """
        wanted = self.tally.jobs if count is None else count
        seen, progressed = 0, time.monotonic()
        while (ran := self.tally.ran()) < wanted:
            self._require_no_crash()
            if ran > seen:
                seen, progressed = ran, time.monotonic()
            elif time.monotonic() - progressed > patience:
                raise BenchmarkFailed(f"{wanted - ran:,} of {wanted:,} jobs never ran")
            time.sleep(0.05)
        if count is None:
            self.tally.require_each_ran_once()

    def info(self, section: str) -> dict[str, Any]:
        return cast("dict[str, Any]", self.redis.info(section))

    def redis_cpu(self) -> float:
        """Seconds of CPU that Redis has used, user and system."""
        cpu = self.info("cpu")
        return float(cpu["used_cpu_user"] + cpu["used_cpu_sys"])

    def redis_bytes(self) -> int:
        """What Redis has allocated, less its clients' buffers."""
        memory = self.info("memory")
        return int(memory["used_memory"] - memory["mem_clients_normal"])

    def stored_bytes(self) -> int:
        """The size of every key. Slower than `redis_bytes`, but buffers and scripts are no part."""
        with self.redis.pipeline(transaction=False) as sizes:
            for key in set(self.redis.scan_iter(count=10_000)):
                sizes.memory_usage(key, samples=0)
            return sum(size or 0 for size in sizes.execute())

    def _require_no_crash(self) -> None:
        for process in self._processes:
            process.require_no_crash()

    def wait_for_port(self, port: int) -> None:
        def listening() -> bool:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return True
            return False

        self.wait_until(listening, f"port {port} to open")
