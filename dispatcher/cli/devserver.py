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

_START_SECONDS = 60
_PORTS_TO_TRY = 5


def find_server() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


@contextlib.contextmanager
def private_server(program: str) -> Iterator[str]:
    """Yields its URL, which is also left where other commands in this folder look for it."""
    if dev_url() is not None:
        raise DispatcherError("`dispatcher dev` is already running in this folder. Stop it first.")
    DEV_FOLDER.mkdir(mode=0o700, exist_ok=True)
    (DEV_FOLDER / ".gitignore").write_text("*\n")
    password = secrets.token_hex(16)
    server, port = _start(program, password)
    try:
        url = f"redis://:{password}@127.0.0.1:{port}/0"
        DEV_URL_FILE.write_text(f"{os.getpid()} {url}\n")
        yield url
    finally:
        DEV_URL_FILE.unlink(missing_ok=True)
        server.terminate()
        server.wait()


def _start(program: str, password: str) -> tuple["subprocess.Popen[bytes]", int]:
    log = DEV_FOLDER / "redis.log"
    for _ in range(_PORTS_TO_TRY):
        port = _free_port()
        config = f'bind 127.0.0.1\nport {port}\nrequirepass {password}\nappendonly yes\nsave ""\n'
        with log.open("w") as output:
            # In its own session, so that Ctrl-C leaves it running while the worker drains.
            server = subprocess.Popen(
                [program, "-"],
                cwd=DEV_FOLDER,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        assert server.stdin is not None
        with server.stdin:
            server.stdin.write(config.encode())
        deadline = time.monotonic() + _START_SECONDS
        while server.poll() is None and time.monotonic() < deadline:
            if "Ready to accept connections" in log.read_text():
                return server, port
            time.sleep(0.02)
        server.kill()
        server.wait()
        if "already in use" not in log.read_text():
            break
    raise DispatcherError(f"{program} did not start. See {log}, or set DISPATCHER_URL.")


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
