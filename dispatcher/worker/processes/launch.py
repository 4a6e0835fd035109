"""Starts a child in a process group of its own, which ends with the worker, however that ends."""

import contextlib
import multiprocessing
import os
import signal
import socket
import subprocess
from collections.abc import Callable

import psutil

from dispatcher.worker.containment import Forks

# It leads the group, and kills that once the worker's end of its input has closed. It is a shell,
# since a thread of the child's could not run while a handler held the GIL.
_WATCHDOG = "trap '' HUP INT TERM; read _; kill -s KILL 0"


class ChildProcess:
    def __init__(self, main: Callable[[socket.socket], None]) -> None:
        """`main` is pickled, and called in the child with its end of `socket`."""
        self.socket, theirs = socket.socketpair()
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG], stdin=subprocess.PIPE, process_group=0
        )
        assert self._watchdog.stdin is not None
        self._lifeline = self._watchdog.stdin
        Forks.to_close |= {self._lifeline, self.socket}
        self._process = multiprocessing.get_context("spawn").Process(
            target=_join_group, args=(self._watchdog.pid, main, theirs), name="dispatcher-child"
        )
        try:
            with theirs:
                self._process.start()
        except BaseException:
            self.socket.close()
            self._release()
            raise
        self.pid = self._process.pid

    def kill(self) -> None:
        """It and whatever it has started, also what has left its group."""
        family = []
        if self._process.exitcode is None:
            with contextlib.suppress(psutil.Error):
                family = psutil.Process(self.pid).children(recursive=True)
            self._process.kill()
        if self._watchdog.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._watchdog.pid, signal.SIGKILL)
        for member in family:
            with contextlib.suppress(psutil.Error):
                member.kill()

    @property
    def exit_code(self) -> int | None:
        return self._process.exitcode

    def reap(self) -> str:
        """Call it once there is an exit code. Says how the child ended."""
        code = self._process.exitcode or 0
        self.kill()
        self._release()
        self._process.close()
        if code >= 0:
            return f"exited with code {code}"
        name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
        hint = ", perhaps for using too much memory" if name == "SIGKILL" else ""
        return f"was killed by {name}{hint}"

    def _release(self) -> None:
        Forks.to_close -= {self._lifeline, self.socket}
        self._lifeline.close()
        self._watchdog.kill()
        self._watchdog.wait()


def _join_group(group: int, main: Callable[[socket.socket], None], theirs: socket.socket) -> None:
    os.setpgid(0, group)
    theirs.set_inheritable(False)
    # Spawning has made that the default here, and a handler expects its platform's.
    multiprocessing.set_start_method(None, force=True)
    main(theirs)
