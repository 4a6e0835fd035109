"""Real processes, their JSON logs, and their certain end."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from tests.support.programs import ROOT
from tests.support.waiting import PATIENCE, eventually


class Process:
    def __init__(self, command, *, env, cwd, output):
        self.command = command
        self._stdout, self._stderr = output.with_suffix(".out"), output.with_suffix(".err")
        # Files rather than pipes, which would block the process when nobody reads them.
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self.popen = subprocess.Popen(
                command,
                env=env,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        self.pid = self.popen.pid

    @property
    def returncode(self):
        """None while it runs."""
        return self.popen.poll()

    @property
    def stdout(self):
        return self._stdout.read_text(errors="replace")

    @property
    def stderr(self):
        return self._stderr.read_text(errors="replace")

    def logs(self, event=None, **fields):
        """The JSON lines on stderr so far, or those with this event name and these fields."""
        wanted = fields if event is None else {"event": event, **fields}
        records = []
        for line in self.stderr.split("\n"):
            with contextlib.suppress(ValueError):
                if line.startswith("{"):
                    records.append(json.loads(line))
        return [x for x in records if all(x.get(name) == wanted[name] for name in wanted)]

    async def logged(self, event=None, *, timeout=PATIENCE, **fields):
        """Wait for such a log line, and return the first."""

        def found_or_ended():
            return self.returncode is not None or self.logs(event, **fields)

        with contextlib.suppress(AssertionError):
            await eventually(found_or_ended, timeout=timeout)
        found = self.logs(event, **fields)
        assert found, f"Never logged {event} {fields}: {self!r}"
        return found[0]

    async def wait(self, timeout=PATIENCE):
        """Wait for it to end, and return its exit code."""
        with contextlib.suppress(AssertionError):
            await eventually(lambda: self.returncode is not None, timeout=timeout)
        assert self.returncode is not None, f"Still running after {timeout:g} s: {self!r}"
        return self.returncode

    def signal(self, number):
        self.popen.send_signal(number)

    def terminate(self):
        self.signal(signal.SIGTERM)

    def freeze(self):
        self.signal(signal.SIGSTOP)

    def thaw(self):
        self.signal(signal.SIGCONT)

    def kill(self):
        """SIGKILL it alone, as the kernel would."""
        self.popen.kill()
        self.popen.wait()

    def close(self):
        """SIGKILL it and whatever it started: they are the process group that it leads."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self.popen.wait()

    def __repr__(self):
        command = " ".join(self.command[1:])
        return f"<{command}: pid {self.pid}, exit {self.returncode}>\n{self.stderr[-3000:]}"


class Processes:
    """Starts processes with `env` added to their environment, and ends them all on closing."""

    def __init__(self, folder, env=None):
        self.folder = Path(folder)
        self.env = dict(env or {})
        self.started = []

    def start(self, *arguments, env=None, cwd=ROOT):
        """`python -m dispatcher ARGUMENTS`. A None in `env` removes that variable."""
        return self.python("-m", "dispatcher", *arguments, env=env, cwd=cwd)

    def python(self, *arguments, env=None, cwd=ROOT):
        return self.spawn(sys.executable, *arguments, env=env, cwd=cwd)

    def spawn(self, *command, env=None, cwd=ROOT):
        """Any program."""
        merged = {**os.environ, "PYTHONPATH": ROOT, **self.env, **(env or {})}
        self.folder.mkdir(parents=True, exist_ok=True)
        process = Process(
            [str(word) for word in command],
            env={name: str(value) for name, value in merged.items() if value is not None},
            cwd=cwd,
            output=self.folder / f"process-{len(self.started)}",
        )
        self.started.append(process)
        return process

    async def run(self, *arguments, env=None, cwd=ROOT):
        """`start`, and wait for the end. Read `returncode`, `stdout` and `stderr`."""
        process = self.start(*arguments, env=env, cwd=cwd)
        await process.wait()
        return process

    def close(self):
        for process in self.started:
            process.close()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()
