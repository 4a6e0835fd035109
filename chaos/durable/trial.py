"""One seed: start orders and answer them while things break, let the fleet finish, and check."""

import asyncio
import contextlib
import random
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chaos.backends import NAMESPACE, start_backend
from chaos.durable import workload
from chaos.durable.checker import Checker
from chaos.faults import SELDOM, Nemesis, possible_faults
from chaos.fleet import Fleet
from chaos.history import History
from chaos.mutants import Mutant
from chaos.patience import until_acknowledged
from chaos.violation import Violation, apply_rules
from dispatcher import Dispatcher, Run, RunInfo
from tests.support.programs import ROOT
from tests.support.waiting import eventually

UNFENCED = Mutant(
    "stored-twice",
    ("freeze", "silence"),
    (("../../steps/lua/commit.lua", "if is_fenced(id, token, holder) then", "if false then"),),
)
_ORDERS_BETWEEN_FAULTS = 6
_PATIENCE = 180


@dataclass
class Trial:
    seed: int
    faults: int
    folder: Path
    kinds: Collection[str] = tuple(x for x in possible_faults("single") if x not in SELDOM)
    source: Path = ROOT
    history: History = field(default_factory=History)
    orders: dict[int, RunInfo] = field(default_factory=dict)
    leases_lost: int = 0

    async def run(self) -> list[Violation]:
        self._random, name = random.Random(self.seed), f"{workload.__name__}:app"
        async with start_backend("single") as backend:
            where = backend, self.folder, self.source, self.seed, 0, self.history
            with Fleet(*where, mixed=False, app=name) as self._fleet:
                async with Dispatcher(backend.url, namespace=NAMESPACE) as self._app:
                    runs = await self._break_things()
                    with contextlib.suppress(AssertionError):  # the checker says what is left
                        await eventually(self._is_done, timeout=_PATIENCE, every=0.3)
                    self.orders = {n: await run.info() for n, run in enumerate(runs, 1)}
                    self.leases_lost = (await self._app.status()).counters.get("lease_lost", 0)
        self.history.read(self.folder)
        return apply_rules(Checker(self.history, self.orders))

    async def _break_things(self) -> list[Run[Any]]:
        nemesis = Nemesis(self._fleet, self._app, self.seed, self.kinds)
        orders = [asyncio.create_task(self._order(1))]
        await (await orders[0]).result(_PATIENCE)
        async with asyncio.TaskGroup() as group:
            while len(self.history["fault"]) < self.faults:
                self._fleet.replace_the_dead()
                nemesis.strike()
                for _ in range(_ORDERS_BETWEEN_FAULTS):
                    orders.append(group.create_task(self._order(len(orders) + 1)))
                    await asyncio.sleep(self._random.uniform(0, 0.25))
            await nemesis.calm_down()
        return [order.result() for order in orders]

    async def _order(self, n: int) -> Run[Any]:
        app, answer, key = self._app, workload.Answer(number=-n), f"outside-{n}"
        run = await until_acknowledged(lambda: app.enqueue("order", {"n": n}, key=key))
        await asyncio.sleep(self._random.uniform(0, 1))
        await until_acknowledged(lambda: app.publish(answer, correlation_id=key, key=key))
        return run

    async def _is_done(self) -> bool:
        self._fleet.replace_the_dead()
        # Twice, since the last order can publish and end between a look at each.
        return await self._is_idle() and await self._is_idle()

    async def _is_idle(self) -> bool:
        types, runs = (await self._app.board.overview()).types, (await self._app.status()).runs
        is_read = not any(each.unread for kind in types for each in kind.consumers)
        return is_read and runs["waiting"] == runs["running"] == 0
