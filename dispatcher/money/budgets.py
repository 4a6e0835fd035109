"""Reading budgets, and what a worker does to keep within them. See lua/lib/budgets.lua."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from dispatcher.context.attempt import Attempt
from dispatcher.duty import Outage
from dispatcher.errors import RedisUnavailable
from dispatcher.model.budgets import Budget
from dispatcher.model.header import Header
from dispatcher.money import store as ledger
from dispatcher.money.meter import Meter
from dispatcher.store.core import Store
from dispatcher.store.runs import optional_time

_PAGE = 500


class BudgetHeader(Header):
    money_budget: str | None = None
    """The owner of one of its budgets that is in money."""
    over_budget: dict[str, str | int] | None = None


class BudgetInfo(BaseModel):
    """A budget, and what has been spent in its window up to now."""

    model_config = ConfigDict(frozen=True)

    schedule: str | None
    task: str | None = Field(description="Set instead of `schedule` for a task's or an agent's.")
    declared: bool = Field(description="False for that of a schedule made at run time.")
    budget: Budget
    used: float = Field(description="Money or tokens, as the budget is.")
    spent_until: datetime | None = Field(description="When it has room again, if it is spent.")
    waiting: int = Field(description="Runs that it has held back.")
    uncounted_calls: int = Field(description="Calls without usage or a price: not in `used`.")

    @property
    def share_used(self) -> float:
        return self.used / self.budget.limit

    @property
    def owner(self) -> str:
        return f"schedule {self.schedule!r}" if self.schedule else f"task {self.task!r}"


async def read(store: Store, owners: Sequence[str] | None = None) -> list[BudgetInfo]:
    """Those of these owners, or all."""
    request: dict[str, Any] = {"owners": owners} if owners else {"cursor": "0", "limit": _PAGE}
    found = []
    while True:
        answer = (await store.call("money/read_budgets", request)).answer
        found += answer["budgets"]
        if answer["cursor"] == "0":
            return _describe_all(found)
        request["cursor"] = answer["cursor"]


async def read_notable(store: Store) -> list[BudgetInfo]:
    """The declared and the spent. Its cost does not follow the number of run-time schedules."""
    answer = (await store.call("money/read_budgets", {"limit": _PAGE})).answer
    return _describe_all(answer["budgets"])


async def has_room(attempt: Attempt) -> bool:
    """Counts the attempt's own latest calls first. An outage is waited out, as a step's is."""
    if not attempt.header.budgets:
        return True
    meter, outage = attempt.state(Meter), Outage("budgets")
    while not attempt.stop:
        try:
            statements = [meter.statement(attempt)] if meter.calls else []
            return not await ledger.record(
                attempt.runtime.store, statements, attempt.header.budgets
            )
        except RedisUnavailable as error:
            await outage.wait(error)
    return True  # Its step is refused for having been stopped.


def _describe_all(found: list[dict[str, Any]]) -> list[BudgetInfo]:
    by_owner = {each["owner"]: each for each in found}
    return [_describe(by_owner[owner]) for owner in sorted(by_owner)]


def _describe(found: dict[str, Any]) -> BudgetInfo:
    kind, _, name = found["owner"].partition(":")
    per, limit = timedelta(milliseconds=found["per"]), found["limit"]
    in_money = found["unit"] == "money"
    return BudgetInfo(
        schedule=name if kind == "schedule" else None,
        task=name if kind == "task" else None,
        budget=Budget(limit, per=per) if in_money else Budget(tokens=int(limit), per=per),
        declared=found["declared"],
        used=found["used"],
        spent_until=optional_time(found.get("spent_until")),
        waiting=found["held"],
        uncounted_calls=found["uncounted"],
    )
