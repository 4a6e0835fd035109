"""`python -m chaos.failovers --replicas 1 --failovers 100`: what do failovers under load lose?

A primary and one replica stand behind one address, as in a managed service. The trial promotes the
replica itself, since Sentinel would take several times as long. The evidence is what producers
were told and what handlers saw, and none of it is kept in Redis.
"""

import argparse
import asyncio
import contextlib
import itertools
import logging
import random
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import BaseModel

from dispatcher import BatchSpec, Context, Dispatcher, RedisUnavailable
from dispatcher.duty import stop_all
from tests.support.proxy import Proxy
from tests.support.servers import HOST, RedisServer
from tests.support.topologies import info, raw
from tests.support.waiting import eventually

KINDS = "cut, then killed", "killed", "replaced while up"
_WORKERS = 2
_PRODUCERS_OF_A_KIND = 2
_SECONDS_BETWEEN_WRITES = 0.01
_RUNS_BETWEEN_FAILOVERS = 20
# Work waits in Redis for longer than a doomed primary lives. Else a write could be carried out
# before it is forgotten, and no replica would have a run and yet miss its claim.
_DELAY = 0.5
_DOOMED_SECONDS = 0.15, 0.4


class Note(BaseModel):
    number: int


@dataclass
class Ledger:
    """For one kind of write, by the number that each carries."""

    acknowledged: set[int] = field(default_factory=set)
    starts: Counter[int] = field(default_factory=Counter)

    @property
    def lost(self) -> int:
        return len(self.acknowledged - self.starts.keys())

    @property
    def repeated(self) -> int:
        return sum(count > 1 for count in self.starts.values())


@dataclass
class Evidence:
    enqueues: Ledger = field(default_factory=Ledger)
    publishes: Ledger = field(default_factory=Ledger)
    at_most_once: Ledger = field(default_factory=Ledger)
    failovers: Counter[str] = field(default_factory=Counter)

    @property
    def violations(self) -> int:
        return self.enqueues.lost + self.publishes.lost + self.at_most_once.repeated

    def __str__(self) -> str:
        enqueues, publishes, once = self.enqueues, self.publishes, self.at_most_once
        return (
            f"Failovers: {'; '.join(f'{n} {kind}' for kind, n in self.failovers.items())}\n"
            f"Acknowledged enqueues lost: {enqueues.lost:,} of {len(enqueues.acknowledged):,}\n"
            f"Acknowledged publishes lost: {publishes.lost:,} of {len(publishes.acknowledged):,}\n"
            f"At-most-once runs started twice: {once.repeated:,} of {len(once.starts):,}\n"
            f"Allowed: {enqueues.repeated:,} ordinary runs started again, and {once.lost:,} "
            "at-most-once runs never started"
        )


class Service:
    """A primary behind `url`, and a replica whose link to it can be cut."""

    def __enter__(self) -> Self:
        self._primary = self._replica = self._start_server()
        self._front = Proxy(self._primary.port).__enter__()
        self._link = Proxy(self._primary.port).__enter__()
        self.url: str = self._front.url
        return self

    def __exit__(self, *exception: object) -> None:
        for part in self._front, self._link, self._primary, self._replica:
            part.__exit__()

    async def add_replica(self) -> None:
        self._link.target_port = self._primary.port
        self._link.heal()
        self._replica = await asyncio.to_thread(self._start_server)
        raw(self._replica, "REPLICAOF", HOST, self._link.port)
        await eventually(lambda: info(self._replica, "replication")["master_link_status"] == "up")

    async def fail_over(self, kind: str, doomed_seconds: float) -> None:
        if kind == "cut, then killed":
            self._link.go_silent()
            await asyncio.sleep(doomed_seconds)
        if kind != "replaced while up":
            self._primary.kill()
        raw(self._replica, "REPLICAOF", "NO", "ONE")
        if kind == "replaced while up":
            await asyncio.sleep(doomed_seconds)
        self._front.target_port = self._replica.port
        self._front.drop_connections()
        self._link.drop_connections()
        self._primary.close()
        self._primary = self._replica
        await self.add_replica()

    @staticmethod
    def _start_server() -> Any:
        # Both make a new replica's first copy come sooner.
        return RedisServer(repl_diskless_sync="no", hz=100).__enter__()


def build_app(url: str, replicas: int, evidence: Evidence) -> Dispatcher:
    app = Dispatcher(url, namespace="failovers", replicas=replicas, lease="2s", drain="1s")

    @app.task
    async def ordinary(ctx: Context, number: int) -> None:
        evidence.enqueues.starts[number] += 1

    @app.task(delivery="at-most-once")
    async def once(ctx: Context, number: int) -> None:
        evidence.at_most_once.starts[number] += 1

    @app.agent("reader").consumes(Note, batch=BatchSpec(size=1000, timeout=_DELAY)).handler
    async def read(ctx: Context) -> None:
        evidence.publishes.starts.update(note.number for note in ctx.artifacts)

    return app


async def run_trial(replicas: int, failovers: int, seed: int = 1) -> Evidence:
    evidence, choose = Evidence(), random.Random(seed)
    async with contextlib.AsyncExitStack() as exits:
        service = exits.enter_context(Service())
        await service.add_replica()
        client, *workers = [
            await exits.enter_async_context(build_app(service.url, replicas, evidence))
            for _ in range(1 + _WORKERS)
        ]
        serving = [asyncio.create_task(app.serve()) for app in workers]
        exits.push_async_callback(stop_all, serving)

        async def have_joined() -> bool:
            return len((await client.status()).workers) == _WORKERS

        await eventually(have_joined)
        producers = _start_producers(client, evidence)
        exits.push_async_callback(stop_all, producers)
        for kind in itertools.islice(itertools.cycle(KINDS), failovers):
            await _work_goes_on(evidence)
            await service.fail_over(kind, choose.uniform(*_DOOMED_SECONDS))
            evidence.failovers[kind] += 1
        await _work_goes_on(evidence)
        await stop_all(producers)
        await eventually(lambda: _is_idle(client))
    return evidence


def _start_producers(client: Dispatcher, evidence: Evidence) -> list[asyncio.Task[None]]:
    numbers = itertools.count()

    async def enqueue(task: str, number: int) -> None:
        await client.enqueue(task, {"number": number}, delay=_DELAY)

    async def produce(ledger: Ledger, write: Callable[[int], Awaitable[object]]) -> None:
        for number in numbers:
            with contextlib.suppress(RedisUnavailable):
                await write(number)
                ledger.acknowledged.add(number)
            await asyncio.sleep(_SECONDS_BETWEEN_WRITES)

    return [
        asyncio.create_task(producer)
        for _ in range(_PRODUCERS_OF_A_KIND)
        for producer in (
            produce(evidence.enqueues, lambda n: enqueue("ordinary", n)),
            produce(evidence.publishes, lambda n: client.publish(Note(number=n))),
            produce(evidence.at_most_once, lambda n: enqueue("once", n)),
        )
    ]


async def _work_goes_on(evidence: Evidence) -> None:
    """Until writes of each kind that are acknowledged from now on have been carried out."""
    ledgers = evidence.enqueues, evidence.publishes, evidence.at_most_once
    last = max(max(each.acknowledged, default=0) for each in ledgers)
    await eventually(
        lambda: all(
            sum(number > last for number in each.starts) >= _RUNS_BETWEEN_FAILOVERS
            for each in ledgers
        )
    )


async def _is_idle(client: Dispatcher) -> bool:
    """In this order, since an artifact that is read becomes a run."""
    board = await client.board.overview()
    if any(agent.unread or agent.waiting for agent in board.agents):
        return False
    runs = (await client.status()).runs
    return not runs["waiting"] and not runs["running"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m chaos.failovers", description=__doc__)
    parser.add_argument("--replicas", type=int, choices=(0, 1), default=1)
    parser.add_argument("--failovers", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    logging.disable()  # every failover is rightly logged as an outage
    began = time.monotonic()
    evidence = asyncio.run(run_trial(arguments.replicas, arguments.failovers, arguments.seed))
    print(f"replicas={arguments.replicas}, in {time.monotonic() - began:.0f} s\n{evidence}")
    # Without the setting, a trial that loses nothing has shown that it cannot see a loss.
    return int(bool(evidence.violations) == bool(arguments.replicas))


if __name__ == "__main__":
    sys.exit(main())
