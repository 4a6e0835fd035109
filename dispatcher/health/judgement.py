"""Reads a namespace, and puts it through every check."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from dispatcher.board.rules.records import BoardInfo
from dispatcher.board.store import overview as board
from dispatcher.errors import DispatcherError
from dispatcher.health.agents import examine_board
from dispatcher.health.budgets import examine_budgets
from dispatcher.health.clock import examine_clock
from dispatcher.health.findings import Finding, Verdict
from dispatcher.health.fleet import examine_fleet
from dispatcher.health.pauses import examine_pauses
from dispatcher.health.server import examine_commands, examine_server
from dispatcher.health.watches import examine_watches
from dispatcher.model.records import ScheduleInfo, Status
from dispatcher.money import budgets
from dispatcher.money.budgets import BudgetInfo
from dispatcher.store import overview, schedules, server
from dispatcher.store.core import Store


@dataclass(frozen=True, slots=True)
class Snapshot:
    """What several checks need, read once."""

    status: Status
    host_now: datetime
    declared: list[ScheduleInfo]
    board: BoardInfo
    budgets: list[BudgetInfo]


FEATURE_CHECKS: tuple[Callable[[Store, Status], Awaitable[Iterable[Finding]]], ...] = (
    examine_watches,
)
"""Checks that read more. They run at every scrape, so their cost must not follow that of runs."""


async def read_snapshot(store: Store) -> Snapshot:
    status, host_now = await overview.read_status(store), datetime.now(UTC)
    return Snapshot(
        status,
        host_now,
        await schedules.read(store, declared=True),
        await board.read(store),
        await budgets.read_notable(store),
    )


async def judge_namespace(store: Store, snapshot: Snapshot) -> list[Finding]:
    findings = [
        *examine_fleet(snapshot.status, snapshot.declared),
        *examine_pauses(snapshot.status),
        *examine_clock(snapshot.status, snapshot.declared, snapshot.host_now),
        *examine_board(snapshot.board),
        *examine_budgets(snapshot.budgets, snapshot.status),
    ]
    for check in FEATURE_CHECKS:
        findings += await check(store, snapshot.status)
    return findings


async def judge_server(store: Store) -> list[Finding]:
    """Slower than the rest, since it tries a write and each blocking command."""
    findings = examine_server(await server.describe(store))
    try:
        refused = await server.find_refused_commands(store)
    except DispatcherError as error:  # its text has the mend, and reads may still work
        return [*findings, Finding("writes", Verdict.PROBLEM, str(error))]
    return [*findings, examine_commands(refused, store.link.replicas)]
