"""One seed: deal out every misdeed on every executor, deploy meanwhile, and check."""

import asyncio
import contextlib
import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from chaos.handlers import workload
from chaos.handlers.workload import EXECUTORS, HAZARD, MISDEEDS, is_contained
from chaos.history import History
from chaos.violation import Violation
from dispatcher import Client, InvalidArguments, RunInfo
from tests.support.processes import Process, Processes
from tests.support.servers import RedisServer

_APP = f"{workload.__name__}:app"
_HEALTHY = *(f"good-{executor}" for executor in EXECUTORS), "fragile"
_MISDEEDS_BETWEEN_DEPLOYS = 7
_PATIENCE = 300


@dataclass
class Trial:
    seed: int
    rounds: int
    folder: Path
    history: History = field(default_factory=History)
    runs: list[RunInfo] = field(default_factory=list)
    deploys: int = 0
    survivors: list[str] = field(default_factory=list)
    """Processes that were still there after their workers were killed."""

    async def run(self) -> list[Violation]:
        with RedisServer() as redis, Processes(self.folder, {"DISPATCHER_URL": redis.url}) as procs:
            self._processes, self._version = procs, 1
            async with Client(redis.url) as self._client:
                self._workers = [self._start("default"), self._start("default")]
                self._exposed = self._start(HAZARD)
                await self._misbehave()
                await self._settle()
                await self._read_runs()
                await self._kill_workers()
        self.history.read(self.folder)
        return list(check(self.history, self.runs, self.survivors))

    def _start(self, queue: str) -> Process:
        env = {
            "CHAOS_VERSION": self._version,
            "CHAOS_JOURNAL": self.folder / f"{len(self._processes.started)}.journal",
            # Crashes are to be recovered soon, but elsewhere a busy machine must cost no lease.
            "DISPATCHER_LEASE": 2 if queue == HAZARD else 15,
            "DISPATCHER_DRAIN": 1 if queue == HAZARD else 6,
        }
        flags = "--queues", queue, "--process-slots", "1", "--max-memory", "200MiB"
        return self._processes.start("worker", _APP, *flags, env=env)

    async def _misbehave(self) -> None:
        deck = list(itertools.product(EXECUTORS, MISDEEDS)) * self.rounds
        random.Random(self.seed).shuffle(deck)
        await self._workers[0].logged("worker_started")
        for dealt, (executor, misdeed) in enumerate(deck, 1):
            queue = "default" if is_contained(executor, misdeed) else HAZARD
            await self._enqueue_healthy(queue)
            run = await self._client.enqueue(f"bad-{executor}", {"misdeed": misdeed}, queue=queue)
            while await run.status() == "waiting" and not (await run.info()).attempts:
                await self._enqueue_healthy("default")
            await self._enqueue_healthy(queue)
            if dealt % _MISDEEDS_BETWEEN_DEPLOYS == 0:
                await self._deploy()

    async def _enqueue_healthy(self, queue: str) -> None:
        for task in _HEALTHY[: -1 if queue == HAZARD else None]:
            await self._client.enqueue(task, queue=queue)
        await self._client.enqueue("greet", {"name": "Ada"})
        with contextlib.suppress(InvalidArguments):  # while no worker of version 2 lives
            await self._client.enqueue("greet", {"name": "Ada", "locale": "de"})
        await self._pause()

    async def _deploy(self) -> None:
        """Replaces one worker with one of the other version."""
        self._version, self.deploys = 3 - self._version, self.deploys + 1
        self._workers.append(new := self._start("default"))
        while not new.logs("worker_started") and new.returncode is None:
            await self._enqueue_healthy("default")
        self._workers.pop(0).terminate()

    async def _settle(self) -> None:
        self._version = 2
        self._workers.append(self._start("default"))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                while (runs := (await self._client.status()).runs)["waiting"] or runs["running"]:
                    await self._pause()

    async def _pause(self) -> None:
        await asyncio.sleep(0.15)
        if self._exposed.returncode is not None:  # as an orchestrator would
            self._exposed = self._start(HAZARD)
        for worker in self._workers:
            if worker.returncode is not None:
                self._workers[self._workers.index(worker)] = self._start("default")
                self.history.add("exit", code=worker.returncode, stderr=worker.stderr[-1500:])

    async def _read_runs(self) -> None:
        cursor = None
        while True:
            page = await self._client.runs.list(limit=1000, cursor=cursor)
            self.runs += page
            if (cursor := page.cursor) is None:
                return

    async def _kill_workers(self) -> None:
        family = []
        for worker in (*self._workers, self._exposed):
            with contextlib.suppress(psutil.Error):
                family += psutil.Process(worker.pid).children(recursive=True)
            worker.kill()
        for _ in range(300):
            await asyncio.sleep(0.1)
            if not (alive := list(filter(None, map(_command_if_alive, family)))):
                break
        self.survivors = alive


def _command_if_alive(process: psutil.Process) -> str | None:
    with contextlib.suppress(psutil.Error):
        if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            return " ".join(process.cmdline())
    return None


def check(history: History, runs: list[RunInfo], survivors: list[str]) -> Iterator[Violation]:
    starts = defaultdict(list)
    for start in history["start"]:
        starts[start["run"]].append(start)
    for run in runs:
        about = f"{run.task} {run.args} is {run.status} after {run.attempts} ({run.error})"
        if run.task.startswith("bad-"):
            # On the loop, a block keeps even its own timeout from firing.
            harmless = "fork", "leak", "block" if run.task == "bad-loop" else None
            is_harmless = run.args["misdeed"] in harmless
            if run.status != "failed" and not (is_harmless and run.status == "succeeded"):
                yield Violation("wrong-ending", about, starts[run.id])
        elif run.status != "succeeded" or not starts[run.id]:
            yield Violation("harmed", about, starts[run.id])
        elif run.queue != HAZARD and (run.attempts, len(starts[run.id])) != (1, 1):
            yield Violation("repeated", about, starts[run.id])
    tried = Counter((x["task"], x["misdeed"]) for x in history["start"] if "misdeed" in x)
    for executor, misdeed in itertools.product(EXECUTORS, MISDEEDS):
        if not tried[f"bad-{executor}", misdeed]:
            yield Violation("untried", f"{misdeed} never ran on the {executor} executor", [])
    for exit in history["exit"]:
        yield Violation("crash", f"a worker ended with {exit['code']}", [exit])
    for survivor in survivors:
        yield Violation("survivor", f"{survivor} outlived its worker", [])
