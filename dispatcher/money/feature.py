"""What an app knows about money."""

from collections.abc import Callable, Iterable

from dispatcher.context.attempt import Attempt
from dispatcher.duty import Duty
from dispatcher.money.budgets import has_room
from dispatcher.money.ledger import Call
from dispatcher.money.prices import Multipliers, Price, PriceList, no_price
from dispatcher.money.reporter import Reporter
from dispatcher.runtime import Feature, Runtime
from dispatcher.store.fleet import require_ability


class Money(Feature):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self.prices: dict[str, Price] = {}
        self.on_call: list[Callable[[Attempt, Call], None]] = []
        """Called, on the handler's thread, with each model call that it records."""
        self.reporter = Reporter()

    @property
    def price_list(self) -> PriceList:
        return PriceList(self.prices, Multipliers.of(self.runtime.settings))

    def worker_duties(self) -> Iterable[Duty]:
        return [self.reporter]


class Budgets(Feature):
    """Checks the budgets of tasks and schedules, so it comes after the features that add those."""

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        runtime.hooks.before_step.append(has_room)

    def compile(self) -> None:
        runtime = self.runtime
        budgets = {f"task:{name}": task.budget for name, task in runtime.tasks.items()}
        budgets |= {f"schedule:{id}": each.budget for id, each in runtime.schedules.items()}
        if runtime.feature(Money).price_list.currency is None:
            for owner, budget in budgets.items():
                if budget and budget.amount:
                    raise ValueError(no_price(owner))

    async def declare(self, *, restoring: bool) -> None:
        if not restoring:
            await self.check_fleet()

    async def check_fleet(self) -> None:
        """Release 0.1 would neither count a task's calls nor hold its runs back."""
        for name, task in self.runtime.tasks.items():
            if task.budget:
                what = f"The budget of the task {name!r}"
                await require_ability(self.runtime.store, "budgets", what)
