"""The faults. Each breaks something, waits, and mends it. Several are under way at once."""

import asyncio
import contextlib
import random
import signal
from collections.abc import Awaitable, Callable, Collection

from chaos.fleet import LEASE, Fleet, Member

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
}
# What is in the request of an enqueue, a publish, a fire, a claim, a finish, a renewal, or any.
_MARKERS = {
    "producer": (b'"groups"', b'{"task"', b'"key"', b'"receipt"', b"Note"),
    "scheduler": (b'"plans"', b'"holder"', b"EVAL"),
    "worker": (b'"wanted"', b'"done"', b'"details"', b'"progress"', b"EVAL"),
}


class Nemesis:
    def __init__(self, fleet: Fleet, seed: int, kinds: Collection[str]) -> None:
        self._fleet = fleet
        self._random = random.Random(seed)
        self._deck: list[str] = []
        self._kinds = kinds
        self._under_way: set[asyncio.Task[None]] = set()
        self._redis_is_under_fault = False

    def strike(self) -> None:
        """Start the next fault, if it has a target that is not under one already."""
        for task in [task for task in self._under_way if task.done()]:
            self._under_way.remove(task)
            task.result()
        if not self._deck:  # Dealt rather than drawn, so that even a short run has every kind.
            self._deck = [kind for kind in self._kinds for _ in range(WEIGHTS[kind])]
            self._random.shuffle(self._deck)
        kind = self._deck[-1]
        fault = getattr(self, "_" + kind.replace("-", "_"))
        if kind in ("restart-redis", "flush-scripts", "maxmemory"):
            if self._redis_is_under_fault:
                return
            self._redis_is_under_fault = True
            work = self._on_redis(kind, fault)
        else:
            if (member := self._choose_member()) is None:
                return
            member.is_under_fault = True
            work = self._on_member(kind, fault, member)
        self._deck.pop()
        self._under_way.add(asyncio.create_task(work))

    async def calm_down(self) -> None:
        await asyncio.gather(*self._under_way)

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
        self._fleet.history.add("fault", name=kind, target=member.life)
        await fault(member)
        member.is_under_fault = False

    async def _on_redis(self, kind: str, fault: Callable[[], Awaitable[None]]) -> None:
        self._fleet.history.add("fault", name=kind, target="redis")
        await fault()
        self._redis_is_under_fault = False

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
        self._fleet.redis.kill()
        await self._pause(0, 2)
        await asyncio.to_thread(self._fleet.redis.start)

    async def _flush_scripts(self) -> None:
        await self._command("SCRIPT", "FLUSH")

    async def _maxmemory(self) -> None:
        await self._command("CONFIG", "SET", "maxmemory", "1")
        await self._pause(0.5, 2)
        await self._command("CONFIG", "SET", "maxmemory", "0")

    async def _command(self, *words: str) -> None:
        with self._fleet.redis.client() as client:
            await asyncio.to_thread(client.execute_command, *words)
