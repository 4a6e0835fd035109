"""The token ledger's arithmetic: what a schedule's wakes cost, by the kind of wake."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Literal, NamedTuple, get_args

from pydantic import BaseModel, ConfigDict, Field

from dispatcher.money.prices import Currency, Multipliers, PriceList
from dispatcher.money.usage import Charge, Usage

Category = Literal["active-polling", "idle-backoff", "keep-warm", "post-idle", "work"]
CATEGORIES: tuple[Category, ...] = get_args(Category)


@dataclass(frozen=True, slots=True)
class Call:
    """One model call. Its `usage` is None if that is unknown, and its `cost` if it has no price."""

    model: str
    usage: Usage | None
    started_at: int = 0
    cost: float | None = None


@dataclass(frozen=True, slots=True)
class Tally:
    """One minute's counts for one model. `measured` attempts are those with usage."""

    model: str
    at: int = 0
    """When it last grew."""
    currency: Currency | None = None
    """Of `cost`. None if its calls had no price."""
    wakes: int = 0
    measured: int = 0
    calls: int = 0
    unknown_calls: int = 0
    usage: Usage = Usage()  # noqa: RUF009 (immutable)
    cost: float = 0


@dataclass(frozen=True, slots=True)
class Account:
    """Who pays: a schedule, or the task itself for runs that no schedule led to."""

    schedule: str | None
    task: str | None
    category: Category


class Entry(NamedTuple):
    account: Account
    tally: Tally


class LedgerRow(BaseModel):
    """What one category of one schedule's wakes used. None means unknown, which is not zero."""

    model_config = ConfigDict(frozen=True)

    schedule: str | None
    task: str | None = Field(description="Set instead of `schedule` for runs that had none.")
    category: Category
    wakes: int
    calls: int
    unknown_calls: int = Field(description="Calls without usage: they are in no figure below.")
    input_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    mean_tokens: float | None = Field(description="Prompt and output, per attempt with usage.")
    cache_hit_rate: float | None = Field(description="The share of prompt tokens read from cache.")
    relative_cost: float | None = Field(description="The prompts' cost, in uncached tokens.")
    cost: float | None = Field(description="Money; None unless every model used has a price.")
    unpriced_models: tuple[str, ...]
    currency: Literal["USD"] | None = Field(
        default=None, description="Of `cost`, if that is from genai-prices and not the app's own."
    )


def summarise(
    entries: Sequence[Entry], prices: PriceList, *, reprice: bool = False
) -> list[LedgerRow]:
    """Schedules by id, then tasks by name; the categories of each in a fixed order.

    Unless told to `reprice`, it keeps recorded costs, and uses `prices` only for the rest.
    """
    currency = prices.currency
    if not (prices.own or reprice):
        priced = [tally for _, tally in entries if tally.currency]
        currency = max(priced, key=lambda tally: tally.at).currency if priced else currency
    accounts: dict[Account, list[Tally]] = defaultdict(list)
    for account, tally in entries:
        if reprice or tally.currency != currency:
            cost = _cost_of(tally, prices) if currency == prices.currency else None
            tally = replace(tally, currency=None if cost is None else currency, cost=cost or 0)
        accounts[account].append(tally)
    ordered = sorted(
        accounts, key=lambda a: (a.task or "", a.schedule or "", CATEGORIES.index(a.category))
    )
    return [_row(account, accounts[account], prices.multipliers) for account in ordered]


def _cost_of(tally: Tally, prices: PriceList) -> float | None:
    if not (calls := tally.calls - tally.unknown_calls):
        return None
    if prices.own or not tally.usage.total_tokens:
        return prices.cost(tally.model, Charge(tally.usage), tally.at)
    # Some models charge more for a long prompt, so a minute's calls must not look like one.
    mean = Usage(*(-(-count // calls) for count in astuple(tally.usage)))
    cost = prices.cost(tally.model, Charge(mean), tally.at)
    return cost and cost * tally.usage.total_tokens / mean.total_tokens


def _row(account: Account, tallies: list[Tally], multipliers: Multipliers) -> LedgerRow:
    used = [tally for tally in tallies if tally.calls > tally.unknown_calls]
    total = sum((tally.usage for tally in used), Usage())
    # `since` can cut off the first call of an attempt, which is the one that counts it.
    measured = max(sum(tally.measured for tally in tallies), 1)
    unpriced = {tally.model for tally in used if tally.currency is None}
    is_priced, prompt = used and not unpriced, total.prompt_tokens
    return LedgerRow(
        schedule=account.schedule,
        task=account.task,
        category=account.category,
        wakes=sum(tally.wakes for tally in tallies),
        calls=sum(tally.calls for tally in tallies),
        unknown_calls=sum(tally.unknown_calls for tally in tallies),
        input_tokens=total.input_tokens if used else None,
        cache_read_tokens=total.cache_read_tokens if used else None,
        cache_write_tokens=total.cache_write_tokens if used else None,
        output_tokens=total.output_tokens if used else None,
        mean_tokens=total.total_tokens / measured if used else None,
        cache_hit_rate=total.cache_read_tokens / prompt if prompt else None,
        relative_cost=multipliers.relative_cost(total) if used else None,
        cost=round(sum(tally.cost for tally in used), 12) if is_priced else None,
        unpriced_models=tuple(sorted(unpriced)),
        currency="USD" if is_priced and used[0].currency == "USD" else None,
    )
