"""A real PostgreSQL server on loopback."""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.programs import find_program
from tests.support.servers import HOST, free_port
from tests.support.waiting import PATIENCE

USER = "postgres"


class PostgresServer:
    """`with PostgresServer(fsync="off") as server: ...`

    Keywords are configuration parameters. It trusts the user "postgres" without a password.
    """

    def __init__(self, **config):
        self.programs = Path(find_program("postgres")).resolve().parent
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="dispatcher-postgres-"))
        self.process = None
        self.config = {
            "port": self.port,
            "listen_addresses": HOST,
            "unix_socket_directories": "",
            **config,
        }
        self._as_owner = {}
        if os.geteuid() == 0:  # which PostgreSQL refuses to be
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._as_owner = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    @property
    def url(self):
        return f"postgresql://{USER}@{HOST}:{self.port}/postgres"

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def start(self):
        """Returns once it accepts connections."""
        if not (self.folder / "data").exists():
            options = ["--auth=trust", "--no-sync", "--no-locale", "--encoding=UTF8"]
            made = self._spawn("initdb", f"--username={USER}", *options)
            assert made.wait(PATIENCE) == 0, self.log
        self.process = self._spawn("postgres", *(f"--{k}={v}" for k, v in self.config.items()))
        give_up_at = time.monotonic() + PATIENCE
        while "ready to accept connections" not in self.log:
            if self.process.poll() is not None or time.monotonic() > give_up_at:
                raise AssertionError(f"PostgreSQL did not start:\n{self.log}")
            time.sleep(0.01)
        return self

    def close(self):
        if self.process is not None:
            self.process.send_signal(signal.SIGQUIT)  # ends its children too, with no checkpoint
            self.process.wait(PATIENCE)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _spawn(self, program, *arguments):
        with (self.folder / "log").open("wb") as output:
            return subprocess.Popen(
                [self.programs / program, "-D", "data", *arguments],
                cwd=self.folder,
                env=os.environ | {"LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                **self._as_owner,
            )

    def __enter__(self):
        with contextlib.ExitStack() as undo:
            undo.callback(self.close)
            self.start()
            undo.pop_all()
        return self

    def __exit__(self, *exception):
        self.close()
