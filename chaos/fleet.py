"""The processes around Redis, each with a proxy of its own.

Sentinel and Cluster give out the servers' own addresses, so there the proxies are not used.
"""

import contextlib
import random
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from chaos.backends import NAMESPACE, Backend, Replicated
from chaos.history import History
from chaos.workload import CONCURRENCY
from tests.support.processes import Process, Processes
from tests.support.programs import find_release_1
from tests.support.proxy import Proxy

LEASE = 1.0
APP = "chaos.workload:app"
_SKEWS = (0, 0, -300, -120, 120, 300)
_SETTINGS = {
    "DISPATCHER_NAMESPACE": NAMESPACE,
    "DISPATCHER_LEASE": LEASE,
    "DISPATCHER_LEADER_LEASE": LEASE / 2,
    "DISPATCHER_DRAIN": "2s",
    # The checker needs every record.
    "DISPATCHER_SUCCEEDED_LIMIT": 10**8,
    "DISPATCHER_FAILED_LIMIT": 10**8,
    "DISPATCHER_AUDIT_LIMIT": 10**8,
}


@dataclass
class Member:
    name: str
    role: str
    command: tuple[str, ...]
    proxy: Proxy
    is_old: bool
    process: Process = field(init=False)
    lives: int = 0
    is_under_fault: bool = False

    @property
    def life(self) -> str:
        return f"{self.name}.{self.lives}"


class Fleet:
    """`source` is the folder from which the processes import `dispatcher`. In a `mixed` fleet,
    every other member is of release 1. Only the usual `app` comes with producers."""

    def __init__(
        self,
        backend: Backend,
        folder: Path,
        source: Path,
        seed: int,
        rate: int,
        history: History,
        *,
        mixed: bool,
        app: str = APP,
    ) -> None:
        self.backend = backend
        self.soon = int(time.time()) + 20
        """When the one-time and the daily schedule are to fire."""
        self._mixed = mixed
        self.members: list[Member] = []
        self.proxies: list[Proxy] = []
        self.history = history
        self._folder, self._source = folder, source
        self._random = random.Random(seed)
        self._plan = [
            *[("scheduler", ("dispatcher", "scheduler", app))] * 2,
            *[("worker", ("dispatcher", "worker", app, "--concurrency", str(CONCURRENCY)))] * 3,
        ]
        for n in range(2 if app == APP else 0):
            self._plan.append(("producer", ("chaos.producer", f"{seed}.{n}", str(rate // 2))))
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            env = _SETTINGS | {"CHAOS_SOON": self.soon}
            if isinstance(self.backend, Replicated):
                env["DISPATCHER_REPLICAS"] = 1
            self._processes = stack.enter_context(Processes(self._folder, env))
            for index, (role, command) in enumerate(self._plan):
                name, proxy = (
                    f"{role}-{index}",
                    stack.enter_context(Proxy(self.backend.primary.port)),
                )
                self.proxies.append(proxy)
                member = Member(name, role, command, proxy, is_old=self._mixed and index % 2 == 1)
                self.members.append(member)
                self._start(member)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def replace(self, member: Member) -> None:
        member.process.close()
        member.lives += 1
        self._start(member)

    def replace_the_dead(self) -> None:
        """Do what an orchestrator would, and note each end that no fault asked for."""
        for member in self.members:
            if not member.is_under_fault and member.process.returncode is not None:
                self.note_exit(member)
                self.replace(member)

    def note_exit(self, member: Member) -> None:
        code, stderr = member.process.returncode, member.process.stderr[-1500:]
        self.history.add("exit", process=member.life, code=code, stderr=stderr)

    def is_ready(self, member: Member) -> bool:
        if member.role == "scheduler":
            return bool(member.process.stderr)
        return (self._folder / f"{member.life}.journal").exists()

    def stop_producers(self) -> None:
        for member in self.members:
            if member.role == "producer":
                member.process.close()
        self.members = [member for member in self.members if member.role != "producer"]

    async def run_once(self, module: str, name: str) -> None:
        """In a process of its own, because the trial's does not import from `source`."""
        env = {
            "DISPATCHER_URL": self.backend.url,
            "CHAOS_JOURNAL": self._folder / f"{name}.journal",
        }
        process = self._processes.python("-m", module, name, env=env, cwd=self._source)
        if code := await process.wait(timeout=120):
            self.history.add("exit", process=name, code=code, stderr=process.stderr[-1500:])
        self.history.read(self._folder)

    def _start(self, member: Member) -> None:
        skew, life = self._random.choice(_SKEWS), member.life
        env = {
            "DISPATCHER_URL": member.proxy.url,
            "CHAOS_JOURNAL": self._folder / f"{life}.journal",
        }
        if isinstance(self.backend, Replicated):
            env["DISPATCHER_URL"] = self.backend.url
        python, source = Path(sys.executable), self._source
        if member.is_old:
            env["PYTHONPATH"] = source = find_release_1()
            python = source / "bin" / "python"
        member.process = self._processes.spawn(
            python, "-m", "chaos.launch", skew, *member.command, env=env, cwd=source
        )
        pid = member.process.pid
        self.history.add("launch", process=life, skew=skew, pid=pid, is_old=member.is_old)
