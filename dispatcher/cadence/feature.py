"""What an app knows about cadence."""

from dispatcher.cadence.ledger import Prices, read_prices
from dispatcher.cadence.pacing import Pacing
from dispatcher.context.attempt import Attempt
from dispatcher.runtime import Feature, Runtime


class Cadences(Feature):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self.prices: Prices = read_prices(None)
        runtime.hooks.on_load.append(_decide_in_any_case)


def _decide_in_any_case(attempt: Attempt) -> None:
    """A self-paced run decides on its next wake even if its handler says nothing."""
    if attempt.header.schedule is not None and "cadence" in attempt.schedule_settings:
        attempt.effect(Pacing)
