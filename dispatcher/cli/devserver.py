"""The private Redis of `dispatcher dev`."""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator

from dispatcher.errors import DispatcherError
from dispatcher.store.address import DEV_FOLDER, DEV_URL_FILE, dev_url

LOOPBACK = "127.0.0.1"

_START_SECONDS = 60
_PORTS_TO_TRY = 5
_POLL_SECONDS = 0.02
_LOG = DEV_FOLDER / "redis.log"
# Its input ends when this process does, however that comes about: SIGKILL, a closed terminal.
_WATCHDOG = 'read line; rm -f "$2"; kill "$1"'


def find_server() -> str | None:
    if os.name != "posix":
        return None
    found = shutil.which("redis-server") or shutil.which("valkey-server")
    return found and os.path.abspath(found)


@contextlib.contextmanager
def private_server(program: str) -> Iterator[str]:
    """Yields its URL, which is also left where other commands in this folder look for it."""
    password = secrets.token_hex(16)
    with _locked_folder() as lock:
        for _ in range(_PORTS_TO_TRY):
            port = _free_port()
            with _running(program, port, password, lock) as server:
                if _becomes_ready(server):
                    url = f"redis://:{password}@{LOOPBACK}:{port}/0"
                    DEV_URL_FILE.touch(mode=0o600)
                    DEV_URL_FILE.write_text(f"{os.getpid()} {url}\n")
                    yield url
                    return
            if "already in use" not in _LOG.read_text(errors="replace"):
                break
    raise DispatcherError(f"{program} did not start. See {_LOG}, or set DISPATCHER_URL.")


@contextlib.contextmanager
def _locked_folder() -> Iterator[int]:
    """The server inherits the lock, so two never write the same files, even if `dev` is killed."""
    import fcntl

    try:
        DEV_FOLDER.mkdir(mode=0o700, exist_ok=True)
        (DEV_FOLDER / ".gitignore").write_text("*\n")
    except OSError as error:
        raise DispatcherError(
            f"Cannot keep Redis's data in {DEV_FOLDER.absolute()}: {error.strerror}. "
            "Run this in a folder that you can write to, or set DISPATCHER_URL."
        ) from None
    give_up_at = time.monotonic() + _START_SECONDS
    with (DEV_FOLDER / "lock").open("w") as lock:
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if dev_url() is not None or time.monotonic() > give_up_at:
                raise DispatcherError(
                    "`dispatcher dev` is already running in this folder. Stop it first."
                )
            time.sleep(_POLL_SECONDS)
        DEV_URL_FILE.unlink(missing_ok=True)
        yield lock.fileno()


@contextlib.contextmanager
def _running(
    program: str, port: int, password: str, lock: int
) -> Iterator["subprocess.Popen[bytes]"]:
    config = f'bind {LOOPBACK}\nport {port}\nrequirepass {password}\nappendonly yes\nsave ""\n'
    # In sessions of their own, so that Ctrl-C leaves them running while the worker drains.
    with _LOG.open("w") as log:
        server = subprocess.Popen(
            [program, "-"],
            cwd=DEV_FOLDER,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[lock],
            start_new_session=True,
        )
    url_file = DEV_URL_FILE.absolute()  # a handler may change the working folder
    watchdog = subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG, "watchdog", str(server.pid), url_file],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.pathsep.join([*os.get_exec_path(), os.defpath])},
        start_new_session=True,
    )
    with server, watchdog:
        try:
            assert server.stdin is not None
            # Through a pipe, since anyone on the machine can read a command line.
            with contextlib.suppress(BrokenPipeError), server.stdin:
                server.stdin.write(config.encode())
            yield server
        finally:
            url_file.unlink(missing_ok=True)
            server.terminate()
            watchdog.kill()


def _becomes_ready(server: "subprocess.Popen[bytes]") -> bool:
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        if "ready to accept connections" in _LOG.read_text(errors="replace").lower():
            return True
        time.sleep(_POLL_SECONDS)
    return False


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])
