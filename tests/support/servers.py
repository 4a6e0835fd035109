"""Real Redis servers on loopback."""

import contextlib
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.programs import find_program
from tests.support.waiting import PATIENCE

HOST = "127.0.0.1"
# Below the kernel's own range, so that no outgoing connection takes a stopped server's port.
_PORTS = range(12_000, 32_000)
_CLAIMS: list[socket.socket] = []


def free_port():
    """A free loopback TCP port, which no other test process is given while this one lives.

    The claim is the UDP port of the same number: it leaves TCP alone and dies with the process.
    """
    while True:
        port = random.SystemRandom().choice(_PORTS)
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind((HOST, port))
            with socket.socket() as probe:
                probe.bind((HOST, port))
        except OSError:
            claim.close()
        else:
            _CLAIMS.append(claim)
            return port


class RedisServer:
    """`with RedisServer(maxmemory="8mb", appendonly="yes") as server: ...`

    Keywords are configuration directives, with `_` for `-`. `lines` are added as they are.
    `program` is a name that `find_program` knows.
    """

    def __init__(self, *lines, program="redis-server", **config):
        self.program = find_program(program)
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="dispatcher-redis-"))
        self.process = None
        self._lines = lines
        self.config = {"port": self.port, "bind": HOST, "save": '""', **config}

    @property
    def url(self):
        return f"redis://{HOST}:{self.port}/0"

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def client(self, **options):
        """A blocking redis-py client that behaves alike on every version of redis-py."""
        defaults = {
            "protocol": 2,
            "socket_timeout": PATIENCE,
            "retry": Retry(NoBackoff(), 0),
            "password": self.config.get("requirepass"),
        }
        return redis.Redis(HOST, self.port, **(defaults | options))

    def start(self):
        """Start, or start again on the same port and files. Returns once it has loaded its data."""
        conf = self.folder / "redis.conf"
        if not conf.exists():  # Sentinel keeps its state there
            directives = [f"{name.replace('_', '-')} {x}" for name, x in self.config.items()]
            conf.write_text("\n".join([*directives, *self._lines, ""]))
        log = self.folder / "log"
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [self.program, str(conf)],
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        give_up_at = time.monotonic() + PATIENCE
        # Its own log says so, whereas a PING might be answered by a stranger on the port.
        while not any(x in self.log for x in ("eady to accept connections", "Sentinel ID is")):
            if self.process.poll() is not None or time.monotonic() > give_up_at:
                self.kill()
                raise AssertionError(f"{self.program} did not start:\n{self.log}")
            time.sleep(0.01)
        return self

    def stop(self):
        """Shut down cleanly."""
        self.signal(signal.SIGCONT)
        self.signal(signal.SIGTERM)
        self.process.wait(PATIENCE)

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    def restart(self):
        """Kill and start. The data survives only with `appendonly="yes"`."""
        self.kill()
        self.start()

    def signal(self, number):
        self.process.send_signal(number)

    def close(self):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self):
        with contextlib.ExitStack() as undo:
            undo.callback(self.close)
            self.start()
            undo.pop_all()
        return self

    def __exit__(self, *exception):
        self.close()
