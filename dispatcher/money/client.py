"""Reading the token ledger and the budgets."""

from dataclasses import replace
from datetime import datetime

from dispatcher.model.durations import Duration, to_millis
from dispatcher.model.names import check_name
from dispatcher.model.options import read_instant
from dispatcher.model.times import has_date
from dispatcher.money import budgets, store
from dispatcher.money.budgets import BudgetInfo
from dispatcher.money.feature import Money
from dispatcher.money.ledger import LedgerRow, summarise
from dispatcher.money.prices import Prices, read_prices
from dispatcher.runtime import HasRuntime


class LedgerCalls(HasRuntime):
    async def ledger(
        self,
        schedule: str | None = None,
        *,
        since: datetime | Duration | None = None,
        prices: Prices | None = None,
    ) -> list[LedgerRow]:
        """Wakes, tokens and cost, by schedule and category of wake.

        `since` is a time, or a duration back from now. Calls cost what they did when they were
        recorded; with `prices`, what they would have cost at those.
        """
        if schedule is not None:
            check_name(schedule, kind="schedule id")
        runtime = self._runtime
        price_list = runtime.feature(Money).price_list
        if prices is not None:
            price_list = replace(price_list, own=read_prices(prices))
        if since is None:
            start = 0
        elif isinstance(since, datetime) or (isinstance(since, str) and has_date(since)):
            start = read_instant(since, "since", runtime.timezone)
        else:
            back = to_millis(since, name="since")
            start = await runtime.store.now() - back
        entries = await store.read(runtime.store, schedule=schedule, since=start)
        return summarise(entries, price_list, reprice=prices is not None)

    async def budgets(
        self, *, schedule: str | None = None, task: str | None = None
    ) -> list[BudgetInfo]:
        """Every budget with what it has left, or only that of a schedule, or a task or agent."""
        owners = []
        if schedule is not None:
            owners.append(f"schedule:{check_name(schedule, kind='schedule id')}")
        if task is not None:
            owners.append(f"task:{check_name(task, kind='task name')}")
        return await budgets.read(self._runtime.store, owners)
