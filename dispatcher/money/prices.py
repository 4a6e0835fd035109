"""What tokens cost: by the app's own prices, or else by genai-prices."""

import functools
import importlib.util
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from dispatcher.model.durations import HOUR
from dispatcher.model.times import to_datetime
from dispatcher.money.usage import Charge, Usage
from dispatcher.settings import Settings

Currency: TypeAlias = Literal["own", "USD"]
"""Whatever the app's `prices=` are in, or the US dollars of genai-prices."""

UNKNOWN_MODEL = "unknown"

_PROVIDER = re.compile(r"([\w-]+)[/:](.+)")
_DATE = re.compile(r"[-@](\d{4}-\d\d-\d\d|\d{8}|[01]\d[0-3]\d|latest)$")


@dataclass(frozen=True, slots=True)
class Multipliers:
    """What a token read from the cache, or written to it, costs beside an uncached one."""

    read: float = 0.1
    write: float = 1.25
    write_1h: float = 2.0

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(
            settings.cache_read_multiplier,
            settings.cache_write_multiplier,
            settings.cache_write_1h_multiplier,
        )

    def write_for(self, lifetime_ms: int) -> float:
        return self.write_1h if lifetime_ms >= HOUR else self.write

    def relative_cost(self, usage: Usage) -> float:
        return _prompt_cost(usage, 1, self.read, self.write, self.write_1h)


class Price(BaseModel):
    """Money for a million tokens. A cache price that is left out follows from the multipliers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)
    cache_write_1h: float | None = Field(default=None, ge=0)

    def of(self, usage: Usage, multipliers: Multipliers) -> float:
        cache_prices = (
            self.input * multiplier if given is None else given
            for given, multiplier in (
                (self.cache_read, multipliers.read),
                (self.cache_write, multipliers.write),
                (self.cache_write_1h, multipliers.write_1h),
            )
        )
        prompt = _prompt_cost(usage, self.input, *cache_prices)
        return (prompt + usage.output_tokens * self.output) / 1_000_000


#: By model name, as users write them.
Prices = Mapping[str, Price | Mapping[str, float]]


@dataclass(frozen=True, slots=True)
class PriceList:
    """With any prices of its own it uses no others, since theirs may be another currency."""

    own: Mapping[str, Price]
    multipliers: Multipliers

    @property
    def currency(self) -> Currency | None:
        """None if there is nothing to take prices from."""
        return "own" if self.own else "USD" if _has_genai_prices() else None

    def cost(self, model: str, charge: Charge, at: int) -> float | None:
        if self.own:
            price = self._own_price(model)
            return None if price is None else price.of(charge.usage, self.multipliers)
        if self.currency is None or charge.dollars is not None:
            return self.currency and charge.dollars
        return None if model == UNKNOWN_MODEL else _in_dollars(model, charge, at)

    def _own_price(self, model: str) -> Price | None:
        """A name is also looked up without its provider, its date, or both."""
        names = [model, prefixed[2]] if (prefixed := _PROVIDER.match(model)) else [model]
        names += [_DATE.sub("", name) for name in names]
        return next((self.own[name] for name in names if name in self.own), None)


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
            " {'my-model': {'input': 2, 'output': 8}}; cache_read, cache_write and cache_write_1h"
            " are optional."
        ) from None


def no_price(owner: str, model: str | None = None) -> str:
    """The error for a budget in money that cannot count. `owner` is like "task:ask"."""
    kind, _, name = owner.partition(":")
    start = f"The budget of the {kind} {name!r} is in money, but"
    if model == UNKNOWN_MODEL:
        return f"{start} a call names no model, so it has no price. Give record_usage its model=."
    return (
        f"{start} there is no price for {f'the model {model!r}' if model else 'any model'}. Give "
        f"Dispatcher(prices={{{model or 'MODEL'!r}: {{'input': 2, 'output': 8}}}}), for a million "
        "tokens; or give no prices and install cadence-dispatcher[prices], which knows the "
        "well-known models; or use Budget(tokens=…)."
    )


def _prompt_cost(usage: Usage, plain: float, read: float, write: float, write_1h: float) -> float:
    return (
        usage.input_tokens * plain
        + usage.cache_read_tokens * read
        + (usage.cache_write_tokens - usage.cache_write_1h_tokens) * write
        + usage.cache_write_1h_tokens * write_1h
    )


@functools.cache
def _has_genai_prices() -> bool:
    return importlib.util.find_spec("genai_prices") is not None


def _in_dollars(model: str, charge: Charge, at: int) -> float | None:
    import genai_prices  # Its tables take a while to load, so not before they are needed.

    usage = charge.usage
    counts = {
        "input_tokens": usage.prompt_tokens,
        "cache_read_tokens": usage.cache_read_tokens,
        "cache_write_tokens": usage.cache_write_tokens,
        "cache_write_1h_tokens": usage.cache_write_1h_tokens,
        "output_tokens": usage.output_tokens,
        **{unit: count for unit, count in charge.units.items() if count},
    }
    prefixed = _PROVIDER.match(model)
    try:
        calculated = genai_prices.calc_price(
            genai_prices.Usage(**counts),
            prefixed[2] if prefixed else model,
            provider_id=prefixed[1] if prefixed else None,
            genai_request_timestamp=to_datetime(at),
            price_context=charge.terms or None,
        )
    except (LookupError, ValueError):  # an unknown model; counts that it cannot tell apart
        return None
    return float(calculated.total_price)
