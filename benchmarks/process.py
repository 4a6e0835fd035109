"""A process that a trial started, with all that it forked."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.tally import BenchmarkFailed

ROOT = Path(__file__).resolve().parent.parent


class Process:
    def __init__(
        self, argv: Sequence[str], env: Mapping[str, str], log: Path, *, piped: bool = False
    ) -> None:
        self.log = log
        self.stopped = False
        with log.open("wb") as output:
            self.popen = subprocess.Popen(
                argv,
                cwd=ROOT,
                env=env,
                bufsize=0,
                stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
                stdout=subprocess.PIPE if piped else output,
                stderr=output,
                start_new_session=True,
            )

    def _family(self) -> list[psutil.Process]:
        self.require_no_crash()
        parent = psutil.Process(self.popen.pid)
        return [parent, *parent.children(recursive=True)]

    def cpu(self) -> float:
        """Seconds of CPU used so far, children included. It moves in steps of 10 ms."""
        return sum(sum(member.cpu_times()[:2]) for member in self._family())

    def rss(self) -> int:
        """Resident bytes, children included."""
        return sum(member.memory_info().rss for member in self._family())

    def settle(self, timeout: float = 120) -> None:
        """Wait until start-up is over: a fifth of a second with next to no CPU used or wanted."""
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            before = self.cpu()
            time.sleep(0.2)
            asleep = all(member.status() == psutil.STATUS_SLEEPING for member in self._family())
            if asleep and self.cpu() - before < 0.025:
                return
        raise BenchmarkFailed(f"{self.log.stem} was still busy after {timeout:g} s")

    def last_words(self) -> str:
        lines = self.log.read_text(errors="replace").strip().splitlines()
        return lines[-1][:200] if lines else "it logged nothing"

    def require_no_crash(self) -> None:
        if not self.stopped and (code := self.popen.poll()):
            raise BenchmarkFailed(f"{self.log.stem} exited with {code}: {self.last_words()}")

    def stop(self, timeout: float = 60) -> None:
        """Ask it to drain and exit, and wait until it has."""
        self.stopped = True
        self.popen.terminate()
        self.popen.wait(timeout)

    def kill(self) -> None:
        self.stopped = True
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.communicate()
