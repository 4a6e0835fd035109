"""The token ledger's arithmetic: what a schedule's wakes cost, by the kind of wake."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from dispatcher.cadence.usage import Usage

Category = Literal["active-polling", "idle-backoff", "post-idle", "work"]
CATEGORIES: tuple[Category, ...] = get_args(Category)


@dataclass(frozen=True, slots=True)
class Multipliers:
    """What a token read from the cache, or written to it, costs beside an uncached one."""

    read: float = 0.1
    write: float = 1.25

    def relative_cost(self, usage: Usage) -> float:
        return (
            usage.input_tokens
            + usage.cache_read_tokens * self.read
            + usage.cache_write_tokens * self.write
        )


class Price(BaseModel):
    """Money for a million tokens. A cache price that is left out follows from the multipliers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)

    def of(self, usage: Usage, multipliers: Multipliers) -> float:
        read = self.input * multipliers.read if self.cache_read is None else self.cache_read
        write = self.input * multipliers.write if self.cache_write is None else self.cache_write
        return (
            usage.input_tokens * self.input
            + usage.cache_read_tokens * read
            + usage.cache_write_tokens * write
            + usage.output_tokens * self.output
        ) / 1_000_000


#: By model name, as users write them.
Prices = Mapping[str, Price | Mapping[str, float]]


@dataclass(frozen=True, slots=True)
class Call:
    """One model call. Its `usage` is None if the provider did not say."""

    model: str
    usage: Usage | None


@dataclass(frozen=True, slots=True)
class Tally:
    """Counts that can be added up, for one model. `measured` attempts are those with usage."""

    model: str
    wakes: int = 0
    measured: int = 0
    calls: int = 0
    unknown_calls: int = 0
    usage: Usage = Usage()  # noqa: RUF009 (immutable)


@dataclass(frozen=True, slots=True)
class Account:
    """Who pays: a schedule, or the task itself for runs that no schedule led to."""

    schedule: str | None
    task: str | None
    category: Category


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


def read_prices(prices: Prices | None) -> dict[str, Price]:
    try:
        return TypeAdapter(dict[str, Price]).validate_python(prices or {})
    except ValidationError as error:
        problems = "; ".join(
            f"{'.'.join(map(str, problem['loc'])) or 'prices'}: {problem['msg']}"
            for problem in error.errors()
        )
        raise ValueError(
            f"Bad prices ({problems}). Give money for a million tokens by model, as in"
            " {'my-model': {'input': 2, 'output': 8}}; cache_read and cache_write are optional."
        ) from None


def categorise(*, idle: bool, polling: bool, consecutive_idle: int) -> Category:
    """The category of a self-paced run, from what it found and the idle streak before it."""
    if idle:
        return "idle-backoff"
    if consecutive_idle:
        return "post-idle"
    return "active-polling" if polling else "work"


def tally_attempt(calls: Sequence[Call], *, is_wake: bool) -> list[Tally]:
    """One tally for each model that an attempt called. The first also counts the attempt."""
    by_model: dict[str, list[Usage | None]] = defaultdict(list)
    for call in calls:
        by_model[call.model].append(call.usage)
    measured = any(call.usage is not None for call in calls)
    return [
        Tally(
            model,
            wakes=int(is_wake and position == 0),
            measured=int(measured and position == 0),
            calls=len(usages),
            unknown_calls=usages.count(None),
            usage=sum(filter(None, usages), Usage()),
        )
        for position, (model, usages) in enumerate((by_model or {"": []}).items())
    ]


def summarise(
    entries: Iterable[tuple[Account, Tally]], multipliers: Multipliers, prices: Mapping[str, Price]
) -> list[LedgerRow]:
    """Schedules by id, then tasks by name; the categories of each in a fixed order."""
    accounts: dict[Account, list[Tally]] = defaultdict(list)
    for account, tally in entries:
        accounts[account].append(tally)
    ordered = sorted(
        accounts, key=lambda a: (a.task or "", a.schedule or "", CATEGORIES.index(a.category))
    )
    return [_row(account, accounts[account], multipliers, prices) for account in ordered]


def _row(
    account: Account, tallies: list[Tally], multipliers: Multipliers, prices: Mapping[str, Price]
) -> LedgerRow:
    by_model: dict[str, Usage] = defaultdict(Usage)
    for tally in tallies:
        if tally.calls > tally.unknown_calls:
            by_model[tally.model] += tally.usage
    total = sum(by_model.values(), Usage())
    measured = sum(tally.measured for tally in tallies)
    money, unpriced = 0.0, []
    for model, usage in by_model.items():
        # "openai/gpt-4.1" is also priced by an entry for "gpt-4.1".
        if price := prices.get(model) or prices.get(model.partition("/")[2]):
            money += price.of(usage, multipliers)
        else:
            unpriced.append(model)
    prompt = total.prompt_tokens
    return LedgerRow(
        schedule=account.schedule,
        task=account.task,
        category=account.category,
        wakes=sum(tally.wakes for tally in tallies),
        calls=sum(tally.calls for tally in tallies),
        unknown_calls=sum(tally.unknown_calls for tally in tallies),
        input_tokens=total.input_tokens if measured else None,
        cache_read_tokens=total.cache_read_tokens if measured else None,
        cache_write_tokens=total.cache_write_tokens if measured else None,
        output_tokens=total.output_tokens if measured else None,
        mean_tokens=(prompt + total.output_tokens) / measured if measured else None,
        cache_hit_rate=total.cache_read_tokens / prompt if prompt else None,
        relative_cost=multipliers.relative_cost(total) if measured else None,
        cost=money if measured and not unpriced else None,
        unpriced_models=tuple(sorted(unpriced)),
    )
