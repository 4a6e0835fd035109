"""The faults. Each breaks something, waits, and mends it. Several are under way at once."""

import asyncio
import contextlib
import random
import signal
from collections.abc import Awaitable, Callable, Collection
from typing import cast

from chaos import workload
from chaos.backends import PREFIX, Replicated
from chaos.fleet import LEASE, Fleet, Member
from chaos.history import true_time
from dispatcher import Dispatcher
from tests.support.waiting import eventually

WEIGHTS = {
    "kill": 4,
    "terminate": 2,
    "freeze": 5,
    "drop-connections": 4,
    "lose-replies": 6,
    "silence": 2,
    "restart-redis": 1,
    "flush-scripts": 2,
    "maxmemory": 1,
    "step-clock": 1,
    "kill-twice": 1,
    "cancel-and-edit": 1,
    "planned-failover": 1,
    "failover": 1,
    "cut-and-failover": 1,
}
_FAILOVERS = {"planned-failover", "failover", "cut-and-failover"}
_ON_LINKS = {"drop-connections", "lose-replies", "silence"}
_ON_MEMBERS = {"kill", "terminate", "freeze", *_ON_LINKS}
_FAILED_BY_RELEASE_1 = {"step-clock", "kill-twice", "cancel-and-edit"}
SELDOM = _FAILOVERS | _FAILED_BY_RELEASE_1
"""These hold everything up for seconds, so most decks leave them out."""
_DECKS_PER_SELDOM = 4
_LONG_RUNS = 64
# What is in the request of an enqueue, a publish, a fire, a claim, a finish, a renewal, or any.
_MARKERS = {
    "producer": (b'"groups"', b'{"task"', b'"key"', b'"receipt"', b"Note"),
    "scheduler": (b'"plans"', b'"holder"', b"EVAL"),
    "worker": (b'"wanted"', b'"done"', b'"details"', b'"progress"', b"EVAL"),
}


def possible_faults(topology: str, *, mixed: bool = False) -> list[str]:
    left_out = _FAILOVERS if topology == "single" else {"restart-redis", *_ON_LINKS}
    return [x for x in WEIGHTS if x not in left_out and not (mixed and x in _FAILED_BY_RELEASE_1)]


class Nemesis:
    def __init__(self, fleet: Fleet, app: Dispatcher, seed: int, kinds: Collection[str]) -> None:
        self._fleet, self._app = fleet, app
        self._backend, self._history = fleet.backend, fleet.history
        self._decks_dealt = 0
        self._random = random.Random(seed)
        self._deck: list[str] = []
        self._kinds = kinds
        self._under_way: set[asyncio.Task[None]] = set()
        self._all_are_under_fault = False

    def strike(self) -> None:
        """Start the next fault, if it has a target that is not under one already."""
        for task in [task for task in self._under_way if task.done()]:
            self._under_way.remove(task)
            task.result()
        while not self._deck:
            self._deal()
        kind = self._deck[-1]
        fault = getattr(self, "_" + kind.replace("-", "_"))
        if kind not in _ON_MEMBERS:
            if self._all_are_under_fault:
                return
            self._all_are_under_fault = True
            work = self._on_all(kind, fault)
        else:
            if (member := self._choose_member()) is None:
                return
            member.is_under_fault = True
            work = self._on_member(kind, fault, member)
        self._deck.pop()
        self._under_way.add(asyncio.create_task(work))

    async def calm_down(self) -> None:
        await asyncio.gather(*self._under_way)

    def _deal(self) -> None:
        """Dealt rather than drawn, so that even a short run has every kind."""
        is_whole = self._decks_dealt % _DECKS_PER_SELDOM == 0
        kinds = [kind for kind in self._kinds if is_whole or kind not in SELDOM]
        self._deck = [kind for kind in kinds for _ in range(WEIGHTS[kind])]
        self._random.shuffle(self._deck)
        self._decks_dealt += 1

    def _choose_member(self) -> Member | None:
        fleet = self._fleet
        free = [x for x in fleet.members if not x.is_under_fault and fleet.is_ready(x)]
        # With more of the fleet down than this, little would be going on for a fault to disturb.
        if len(free) <= len(fleet.members) // 2:
            return None
        return self._random.choices(free, [2 if x.role == "worker" else 1 for x in free])[0]

    async def _on_member(
        self, kind: str, fault: Callable[[Member], Awaitable[None]], member: Member
    ) -> None:
        self._history.add("fault", name=kind, target=member.life)
        await fault(member)
        member.is_under_fault = False

    async def _on_all(self, kind: str, fault: Callable[[], Awaitable[None]]) -> None:
        since = true_time()
        self._history.add("fault", name=kind, target="all")
        await fault()
        self._history.add("mended", name=kind, since=since)
        self._all_are_under_fault = False

    async def _pause(self, least: float, most: float) -> None:
        await asyncio.sleep(self._random.uniform(least, most) * LEASE)

    async def _kill(self, member: Member) -> None:
        self._fleet.replace(member)

    async def _terminate(self, member: Member) -> None:
        member.process.terminate()
        with contextlib.suppress(AssertionError):
            await member.process.wait()
        if member.process.returncode not in (0, -signal.SIGTERM):
            self._fleet.note_exit(member)
        self._fleet.replace(member)

    async def _freeze(self, member: Member) -> None:
        member.process.freeze()
        await self._pause(1.2, 3)
        member.process.thaw()

    async def _drop_connections(self, member: Member) -> None:
        member.proxy.refuse()
        await self._pause(0, 0.6)
        member.proxy.heal()

    async def _lose_replies(self, member: Member) -> None:
        for marker in _MARKERS[member.role]:
            member.proxy.lose_reply(marker, hang_up=self._random.random() < 0.95)

    async def _silence(self, member: Member) -> None:
        member.proxy.go_silent()
        await self._pause(0.3, 2.5)
        member.proxy.heal()

    async def _restart_redis(self) -> None:
        self._backend.primary.kill()
        await self._pause(0, 2)
        await asyncio.to_thread(self._backend.primary.start)

    async def _flush_scripts(self) -> None:
        await self._backend.command("SCRIPT", "FLUSH")

    async def _maxmemory(self) -> None:
        await self._backend.command("CONFIG", "SET", "maxmemory", "1")
        await self._pause(0.5, 2)
        await self._backend.command("CONFIG", "SET", "maxmemory", "0")

    async def _step_clock(self) -> None:
        """Scripts take the time from this field while it is set: two steps, with a halt between."""
        # What is put off by a step ahead waits for its time, so that step has to be a short one.
        to = round(true_time()) + self._random.choice([-3_600_000, -4000, 4000])
        self._history.add("step", to=to)
        await self._backend.command("HSET", PREFIX + "meta", "clock", to)
        await self._pause(0.5, 2)
        self._history.add("step", to=true_time())
        await self._backend.command("HDEL", PREFIX + "meta", "clock")
        await asyncio.sleep((to - true_time()) / 1000)

    async def _kill_twice(self) -> None:
        """Make suspects of many innocent runs, by killing every worker under them twice."""
        workers = [member for member in self._fleet.members if member.role == "worker"]
        for worker in workers:
            await self._reserve(worker)

        async def until_ready() -> None:
            await self._until(lambda: all(map(self._fleet.is_ready, workers)), "workers start")

        await until_ready()
        ids = await self._start_long_runs("long")
        for worker in workers:
            self._fleet.replace(worker)
        await until_ready()
        await self._until_started(ids, attempt=2)
        for worker in workers:
            self._fleet.replace(worker)
            worker.is_under_fault = False

    async def _cancel_and_edit(self) -> None:
        """A cancelled slot that is a month away must not hold back the slots of an edit."""
        await self._fleet.run_once("chaos.editor", f"edited-{len(self._history['fault'])}")

    async def _planned_failover(self) -> None:
        await self._start_long_runs("long", "long_once_only")
        await cast(Replicated, self._backend).switch_over()

    async def _failover(self) -> None:
        await self._start_long_runs("long", "long_once_only")
        await cast(Replicated, self._backend).crash()

    async def _cut_and_failover(self) -> None:
        backend = cast(Replicated, self._backend)
        await self._start_long_runs("long", "long_once_only")
        backend.cut_replication()
        await self._pause(0.2, 1)
        await backend.crash()

    async def _reserve(self, member: Member) -> None:
        await self._until(lambda: not member.is_under_fault, f"{member.name} is under no fault")
        member.is_under_fault = True

    async def _start_long_runs(self, *tasks: str) -> set[str]:
        ids = set[str]()
        for name in tasks:
            count = _LONG_RUNS // len(tasks)
            runs = await asyncio.gather(*(self._app.enqueue(name) for _ in range(count)))
            self._history.add("acked", task=name, runs=[run.id for run in runs])
            ids.update(run.id for run in runs)
        await self._until_started(ids, attempt=1)
        return ids

    async def _until_started(self, ids: set[str], attempt: int) -> None:
        """Or for half as long as such a run takes, so that the first are still there to hit."""

        async def have_started() -> bool:
            running = await self._app.runs.list(status="running", limit=1000)
            return ids <= {run.id for run in running if run.attempts >= attempt}

        with contextlib.suppress(AssertionError):
            await eventually(have_started, timeout=workload.LONG_SECONDS / 2, every=0.1)

    async def _until(self, condition: Callable[[], bool], what: str) -> None:
        try:
            await eventually(condition, every=0.1)
        except AssertionError:
            self._history.add("timeout", waiting_for=what)
