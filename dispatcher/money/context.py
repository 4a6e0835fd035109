"""`ctx.record_usage`."""

from collections import defaultdict
from collections.abc import Sequence

from dispatcher.context.base import BaseContext
from dispatcher.errors import Fail
from dispatcher.model.durations import Duration, to_millis
from dispatcher.model.names import check_name
from dispatcher.money.budgets import BudgetHeader
from dispatcher.money.feature import Money
from dispatcher.money.ledger import Call
from dispatcher.money.meter import Meter
from dispatcher.money.prices import UNKNOWN_MODEL, PriceList, no_price
from dispatcher.money.providers import read_charges, read_counts
from dispatcher.money.usage import Charge, Usage

_NOT_GIVEN = object()


class MoneyContext(BaseContext):
    __slots__ = ()

    def record_usage(
        self,
        usage: object = _NOT_GIVEN,
        *,
        model: str = UNKNOWN_MODEL,
        took: Duration = 0,
        **tokens: int | None,
    ) -> None:
        """Put one model call in the ledger, even if the attempt goes on to fail or to be killed.

        Give the response's `usage`, or the numbers `input_tokens` (uncached), `cache_read_tokens`,
        `cache_write_tokens`, of those `cache_write_1h_tokens`, and `output_tokens`. `took` is how
        long the call ran: the provider's cache ages from its start.

        Under a budget in money, a call with no price is recorded and then fails the run.
        """
        if (usage is _NOT_GIVEN) == (not tokens):
            raise TypeError(
                "record_usage takes either a response's usage, or numbers: input_tokens=, "
                "cache_read_tokens=, cache_write_tokens=, output_tokens=."
            )
        attempt = self._attempt
        charges = [Charge(read_counts(tokens))] if tokens else read_charges(usage)
        money, now = attempt.runtime.feature(Money), attempt.now()
        started_at, prices = now - to_millis(took, name="took"), money.price_list
        calls = _priced(check_name(model, kind="model name"), charges, prices, started_at)
        meter = attempt.effect(Meter)
        if meter.is_replayed(attempt, calls):
            return
        for call in calls:
            meter.add(call, now, prices.currency)
            for listener in money.on_call:
                listener(attempt, call)
        money.reporter.send_soon(attempt)
        if owner := BudgetHeader.of(attempt.header).money_budget:
            for call in calls:
                if call.usage is not None and call.cost is None:
                    raise Fail(no_price(owner, call.model))


def _priced(model: str, charges: Sequence[Charge], prices: PriceList, at: int) -> list[Call]:
    """One call for each model that has charged."""
    by_model: dict[str, list[Charge]] = defaultdict(list)
    for charge in charges:
        by_model[charge.model or model].append(charge)
    calls = []
    for name, parts in by_model.items():
        costs = [prices.cost(name, part, at) for part in parts]
        cost = None if None in costs else sum(filter(None, costs))
        calls.append(Call(name, sum((part.usage for part in parts), Usage()), at, cost))
    return calls or [Call(model, None, at)]
