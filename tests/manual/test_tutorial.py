"""The tutorial, followed block by block.

With `TUTORIAL_BIN` set to the `bin` folder of another environment, it tries that install instead.
"""

import os
import re
import signal
import sys
from pathlib import Path

import pytest

from dispatcher.store.address import DEV_URL_FILE
from tests.support.programs import ROOT, find_program
from tests.support.waiting import eventually

BIN = Path(os.environ.get("TUTORIAL_BIN") or Path(sys.executable).parent)
# The page after its installation, as (prose, language, block).
STEPS = re.findall(
    r"(?s)(.*?)```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text().partition("## 1.")[2]
)
# These change nothing, so they can be repeated until the worker has caught up with the reader.
ONLY_LOOKS = re.compile(r"dispatcher (why|runs|artifacts|ledger)\b")


def fits(shown, printed):
    """Spacing does not count, and `…` stands for anything."""
    parts = (re.escape(" ".join(part.split())) for part in shown.split("…"))
    return re.fullmatch(".*".join(parts), " ".join(printed.split())) is not None


class Reader:
    """Has an editor and two terminals."""

    def __init__(self, processes, folder):
        self.processes, self.folder, self.devs, self.unsaved = processes, folder, [], {}
        self.enqueued = None
        path = [BIN, Path(find_program("redis-server")).parent, os.environ["PATH"]]
        self.env = dict.fromkeys(["DISPATCHER_URL", "DISPATCHER_NAMESPACE", "PYTHONPATH"])
        self.env |= {"PATH": os.pathsep.join(map(str, path)), "COLUMNS": 200}

    def write(self, name, code):
        self.unsaved[name] = f"{self.unsaved.get(name, '')}{code}\n\n"

    async def save(self):
        """Any Python file that is saved makes `dev` load the app again."""
        while self.unsaved:
            name, code = self.unsaved.popitem()
            before = self.devs and self.starts()
            with (self.folder / name).open("a") as file:
                file.write(code)
            if self.devs:
                await eventually(lambda before=before: self.starts() > before, what="a reload")

    def starts(self):
        assert self.devs[-1].returncode is None, self.devs[-1]
        return len(self.devs[-1].logs("worker_started"))

    async def start_dev(self, line):
        await self.stop_dev()
        await self.save()
        dev = self.processes.spawn(
            "sh", "-c", f"exec {line.strip()} --port 0", env=self.env, cwd=self.folder
        )
        self.devs.append(dev)
        await dev.logged("worker_started")
        await dev.logged("web_listening")

    async def stop_dev(self):
        if self.devs:
            self.devs[-1].signal(signal.SIGINT)
            assert await self.devs[-1].wait() == 0, self.devs[-1]

    async def type(self, line, shown):
        # A command finds this by itself. But if `dev` had died, it would try the default address.
        env = self.env | {"DISPATCHER_URL": (self.folder / DEV_URL_FILE).read_text().split()[1]}

        line = re.sub(r"\bID\b", lambda _: self.enqueued, line)

        async def prints_it():
            command = self.processes.spawn("sh", "-c", line, env=env, cwd=self.folder)
            assert await command.wait() == 0, command
            assert fits(shown, command.stdout), f"{line}\n{command.stdout}"
            if line.startswith("dispatcher enqueue"):
                self.enqueued = command.stdout.strip()
            return True

        await (eventually(prints_it, what=line) if ONLY_LOOKS.match(line) else prints_it())


@pytest.mark.timeout(600)
async def test_the_tutorial_works_as_written(processes, tmp_path):
    reader = Reader(processes, tmp_path)

    for prose, language, block in STEPS:
        if language == "python":
            reader.write(re.findall(r"`(\w+\.py)`", prose)[-1], block)
        elif language == "sh":
            await reader.start_dev(block)
        else:
            await reader.save()
            for line, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", block):
                await reader.type(line, shown)
    await reader.stop_dev()

    assert [dev.stdout.count("Reserving the money") for dev in reader.devs] == [1, 0]
    assert all("Dashboard: http://" in dev.stdout for dev in reader.devs)
