"""What a budget is. The core only stores one; `dispatcher/money/` enforces it."""

import math
import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, model_validator

from dispatcher.model.durations import DAY, MINUTE, Duration, format_millis, to_millis
from dispatcher.model.names import nearest, shown

_LONGEST = 366 * DAY
_MOST = 10**12
_TEXT = re.compile(r"\s*(\d[\d_]*(?:\.\d+)?)\s*(tokens)?\s*/\s*(\S.*?)\s*")
_EXAMPLES = 'Budget(5.00, per="1d") or Budget(tokens=2_000_000, per="1h")'


class Budget(BaseModel):
    """The most that runs and their children may spend on models in any stretch of `per`.

    `amount` is money, in the currency of the app's prices. `tokens` counts prompts, cached or
    not, and output. While a budget is spent, the runs that it covers wait.
    """

    model_config = ConfigDict(frozen=True)

    amount: float | None = None
    tokens: int | None = None
    per: timedelta

    def __init__(
        self,
        amount: float | None = None,
        *,
        tokens: int | None = None,
        per: Duration | None = None,
        **others: Any,
    ) -> None:
        super().__init__(**_checked({"amount": amount, "tokens": tokens, "per": per, **others}))

    @classmethod
    def read(cls, given: "BudgetLike") -> Self:
        """Also takes a mapping, or text such as "5/1d" and "2000000 tokens/1h"."""
        return given if isinstance(given, cls) else cls(**_fields_of(given))

    @property
    def limit(self) -> float:
        return self.tokens or self.amount or 0

    @property
    def per_ms(self) -> int:
        return round(self.per.total_seconds() * 1000)

    def describe(self) -> str:
        return f"{self.describe_amount(self.limit)} per {format_millis(self.per_ms)}"

    def describe_amount(self, amount: float) -> str:
        if self.tokens:
            return f"{amount:,.0f} tokens"
        return re.sub(r"0{1,4}$", "", f"{amount:,.6f}")

    def stored(self) -> dict[str, Any]:
        unit = "tokens" if self.tokens else "money"
        return {"unit": unit, "limit": self.limit, "per": self.per_ms}

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return _fields_of(given) if isinstance(given, str) else given


BudgetLike: TypeAlias = Budget | Mapping[str, Any] | str


def read_budget(given: BudgetLike | None) -> Budget | None:
    try:
        return None if given is None else Budget.read(given)
    except ValueError as error:
        raise ValueError(f"budget: {error}") from None


def _fields_of(given: object) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return {str(name): value for name, value in given.items()}
    if not (isinstance(given, str) and (parts := _TEXT.fullmatch(given))):
        raise ValueError(
            f'must be like {_EXAMPLES}, or text like "5/1d" or "2000000 tokens/1h", '
            f"but got {shown(given)}."
        )
    number, in_tokens, per = parts.groups()
    return {
        "tokens" if in_tokens else "amount": float(number) if "." in number else int(number),
        "per": f"1{per}" if per.isalpha() else per,
    }


def _checked(given: dict[str, Any]) -> dict[str, Any]:
    for name in given.keys() - (known := Budget.model_fields):
        raise ValueError(f"A budget has no {shown(name)}.{nearest(name, known)}")
    if (given["amount"] is None) == (given["tokens"] is None) or given["per"] is None:
        raise ValueError(f"A budget has either an amount or tokens, and per: {_EXAMPLES}.")
    name, kinds = ("tokens", int) if given["amount"] is None else ("amount", int | float)
    limit = given[name]
    if isinstance(limit, bool) or not isinstance(limit, kinds) or not -math.inf < limit <= _MOST:
        kind = "a whole number" if kinds is int else "a number"
        raise ValueError(f"A budget's {name} must be {kind} up to 10**12, but got {shown(limit)}.")
    if limit <= 0:
        raise ValueError(
            f"A budget's {name} must be above zero, or nothing could ever run. To stop runs, "
            "pause their schedule or task."
        )
    per = to_millis(given["per"], name="per")
    if not MINUTE <= per <= _LONGEST:
        raise ValueError(f"A budget's per must be from 1m to 366d, but got {shown(given['per'])}.")
    return given | {"per": timedelta(milliseconds=per)}
