"""One seed: enqueue and pause while things break, let the fleet finish, and check."""

import asyncio
import contextlib
import itertools
import random
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chaos.backends import NAMESPACE, start_backend
from chaos.faults import SELDOM, Nemesis, possible_faults
from chaos.fleet import Fleet
from chaos.flow import workload
from chaos.flow.checker import Checker
from chaos.history import History, true_time
from chaos.mutants import Mutant
from chaos.patience import until_acknowledged
from chaos.violation import Violation, apply_rules
from dispatcher import Dispatcher, RedisUnavailable, RunInfo
from tests.support.programs import ROOT
from tests.support.proxy import Proxy
from tests.support.waiting import eventually

UNORDERED = Mutant(
    "out-of-order",
    ("kill", "lose-replies"),
    (
        (
            "../../features.lua",
            "admit = 'saving',\n",
            "requeue = true,\n",
        ),
        (
            "../../flow/lua/lib/ordering.lua",
            "ordering.describe =",
            "ordering.requeue = ordering.finish\nordering.describe =",
        ),
    ),
)
_ACCOUNTS, _DOCUMENTS, _BACKLOG = 4, 3, 1000
_PATIENCE = 180


@dataclass
class Trial:
    seed: int
    faults: int
    folder: Path
    kinds: Collection[str] = tuple(x for x in possible_faults("single") if x not in SELDOM)
    source: Path = ROOT
    history: History = field(default_factory=History)
    runs: dict[str, RunInfo] = field(default_factory=dict)

    async def run(self) -> list[Violation]:
        self._random, name = random.Random(self.seed), f"{workload.__name__}:app"
        self._numbers, self._is_over = itertools.count(1), False
        async with start_backend("single") as backend, contextlib.AsyncExitStack() as exits:
            where = backend, self.folder, self.source, self.seed, 0, self.history
            self._fleet = exits.enter_context(Fleet(*where, mixed=False, app=name))
            self._proxy = exits.enter_context(Proxy(backend.primary.port))
            self._app = Dispatcher(backend.url, namespace=NAMESPACE)
            # One sender has the tasks, and one knows only their names.
            self._senders = [Dispatcher(self._proxy.url, namespace=NAMESPACE) for _ in range(2)]
            self._senders[0].task(concurrency_key="account", ordered=True)(workload.book.handler)
            # Fairness is exact only for these. A steady stream by name may cost a few more turns.
            for app in (self._app, *self._senders):
                app.task(concurrency_key="tenant", fair=True, priority=-1)(workload.export.handler)
                await exits.enter_async_context(app)
            await (await self._app.enqueue("mail")).result(_PATIENCE)
            await self._break_things()
            with contextlib.suppress(AssertionError):  # the checker says what is left
                await eventually(self._is_done, timeout=_PATIENCE, every=0.3)
            for id in {acked["run"] for acked in self.history["acked"]}:
                self.runs[id] = await (await self._app.runs.get(id)).info()
        self.history.read(self.folder)
        return apply_rules(Checker(self.history, self.runs))

    async def _break_things(self) -> None:
        nemesis = Nemesis(self._fleet, self._app, self.seed, self.kinds)
        async with asyncio.TaskGroup() as group:
            for account in range(_ACCOUNTS):
                group.create_task(self._repeat(self._book, account))
            for document in range(_DOCUMENTS):
                group.create_task(self._repeat(self._edit, f"document-{document}"))
            for act in (self._mail, self._pause, self._flood, self._export):
                group.create_task(self._repeat(act))
            while len(self.history["fault"]) < self.faults:
                self._fleet.replace_the_dead()
                nemesis.strike()
                self._proxy.lose_reply(self._random.choice([b'"debounce"', b"account", b'"kind"']))
                await asyncio.sleep(self._random.uniform(0.2, 1.2))
            await nemesis.calm_down()
            self._is_over = True

    async def _repeat(self, act: Callable[..., Awaitable[None]], *arguments: object) -> None:
        while not self._is_over:
            with contextlib.suppress(RedisUnavailable):
                await act(*arguments)
            await asyncio.sleep(self._random.uniform(0, 0.25))

    async def _enqueue(self, task: str, args: Any, note: Any = None, **options: Any) -> None:
        run = await self._random.choice(self._senders).enqueue(task, args, **options)
        self.history.add("acked", task=task, run=run.id, **args, **note or {})

    async def _book(self, account: int) -> None:
        priority, delay = self._random.randrange(3), self._random.choice([0, 0, 0.1])
        args = {"account": account, "n": next(self._numbers)}
        await self._enqueue("book", args, priority=priority, delay=delay)

    async def _edit(self, document: str) -> None:
        args = {"revision": next(self._numbers)}
        await self._enqueue("reindex", args, {"document": document}, key=document, debounce=0.15)

    async def _mail(self) -> None:
        await self._enqueue(self._random.choice(["mail", "ping"]), {})

    async def _pause(self) -> None:
        queues = self._senders[0].queues
        await until_acknowledged(lambda: queues.pause(workload.PAUSED_QUEUE))
        since = true_time()
        await asyncio.sleep(self._random.uniform(0.2, 1))
        self.history.add("paused", since=since, until=true_time())
        await until_acknowledged(lambda: queues.resume(workload.PAUSED_QUEUE))
        await asyncio.sleep(self._random.uniform(0.2, 1))

    async def _flood(self) -> None:
        waiting = sum(x.waiting for x in await self._app.queues.list() if x.task == "export")
        await self._app.enqueue_many("export", [{"tenant": "big"}] * (_BACKLOG - waiting))

    async def _export(self) -> None:
        await self._enqueue("export", {"tenant": "small"})

    async def _is_done(self) -> bool:
        self._fleet.replace_the_dead()
        runs = (await self._app.status()).runs
        return runs["waiting"] == runs["running"] == 0
