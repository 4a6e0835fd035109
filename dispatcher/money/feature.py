"""What an app knows about money."""

from collections.abc import Callable, Iterable

from dispatcher.context.attempt import Attempt
from dispatcher.duty import Duty
from dispatcher.money.ledger import Call
from dispatcher.money.prices import Multipliers, Price, PriceList
from dispatcher.money.reporter import Reporter
from dispatcher.runtime import Feature, Runtime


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
