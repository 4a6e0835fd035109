"""Runs the compose file's services as plain processes, since the tests have no Docker.

Commands, environments and mounted files are the file's own. Only places differ: addresses become
loopback, ports become free ones, and each service sees its mounts under a folder of its own.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.programs import ROOT, find_program
from tests.support.servers import free_port

DOCKERFILE = (ROOT / "deploy" / "Dockerfile").read_text()


def read_services(**shell):
    command = [
        find_program("docker-compose"),
        "--env-file",
        os.devnull,
        "config",
        "--format",
        "json",
    ]
    env = {"PATH": os.environ["PATH"], **shell}
    text = subprocess.check_output(command, cwd=ROOT, env=env, text=True)
    return json.loads(text.replace("$$", "$"))["services"]


STAGES = dict(re.findall(r"(?ms)^FROM \S+ AS (\w+)\n(.*?)(?=^FROM |\Z)", DOCKERFILE))


def copied_into(stage):
    """From each path in that stage's image to the clone's file or folder that is copied there."""
    found = re.findall(r"(?m)^COPY --chmod=755 (\S+) (\S+)$", STAGES[stage])
    return {target: ROOT / source for source, target in found}


def build_image(folder):
    """Copies what the Dockerfile copies for the app, and runs its install command."""
    for line in (STAGES["build"] + STAGES["app"]).splitlines():
        instruction, *words = line.split() or [""]
        if instruction == "WORKDIR":
            here = folder / words[0].lstrip("/")
        elif instruction == "COPY" and not words[0].startswith("--from"):
            for source in (word for word in words[:-1] if not word.startswith("--")):
                if (ROOT / source).is_dir():
                    shutil.copytree(ROOT / source, here / words[-1])
                else:
                    (here / words[-1]).mkdir(parents=True, exist_ok=True)
                    shutil.copy(ROOT / source, here / words[-1])
        elif instruction == "RUN" and "install.sh" in line:
            path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
            script = " ".join(words).replace(" python ", f" {sys.executable} ")
            script = script.replace("/opt/", f"{folder}/opt/")
            subprocess.run(
                ["sh", "-c", script], cwd=here, env=os.environ | {"PATH": path}, check=True
            )
    shutil.rmtree(folder / "source")


class Container:
    def __init__(self, stack, service, root):
        self._stack, self._service, self._root = stack, service, root
        self.ports = {"6379": stack.redis_port, "9100": free_port(), "8000": free_port()}
        for mount in service.get("volumes", ()):
            target = root / mount["target"].lstrip("/")
            target.parent.mkdir(parents=True, exist_ok=True)
            (stack.volumes / mount["source"]).mkdir(parents=True, exist_ok=True)
            target.symlink_to(stack.volumes / mount["source"])
        if stage := service["build"].get("target"):
            for path, source in copied_into(stage).items():
                target = root / path.lstrip("/")
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_text(self._moved(source.read_text()))
        self.process = self.execute(*service["command"])

    def execute(self, *command):
        environment = {
            name: self._moved(x) for name, x in self._service.get("environment", {}).items()
        }
        image, redis = self._stack.image, Path(find_program("redis-server")).parent
        path = os.pathsep.join([str(image / "opt/venv/bin"), str(redis), os.defpath])
        alone = dict.fromkeys([*os.environ, *self._stack.processes.env, "PYTHONPATH"])
        return self._stack.processes.spawn(
            *map(self._moved, command), env=alone | environment | {"PATH": path}, cwd=image / "app"
        )

    async def is_healthy(self):
        if self.process.returncode is not None:
            raise RuntimeError(f"It has ended: {self.process!r}{self.process.stdout}")
        return await self.passes_health_check()

    async def passes_health_check(self):
        kind, *words = self._service["healthcheck"]["test"]
        return await self.execute(*(words if kind == "CMD" else ["sh", "-c", *words])).wait() == 0

    def _moved(self, text):
        text = text.replace("0.0.0.0", "127.0.0.1").replace("//redis:", "//127.0.0.1:")
        text = re.sub(r"\b(6379|9100|8000)\b", lambda port: str(self.ports[port[0]]), text)
        return re.sub(r"(?<![\w/])/(secrets|data|etc)\b", lambda top: f"{self._root}{top[0]}", text)


class Stack:
    def __init__(self, processes, folder):
        self.processes = processes
        self.services = read_services()
        self.image, self.volumes = folder / "image", folder / "volumes"
        self.redis_port = free_port()
        self._folder = folder
        build_image(self.image)

    def start(self, name):
        root = self._folder / f"{name}-{len(self.processes.started)}"
        return Container(self, self.services[name], root)

    def start_replicas(self, name):
        count = self.services[name].get("deploy", {}).get("replicas", 1)
        return [self.start(name) for _ in range(count)]
