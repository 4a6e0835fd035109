"""Reads a namespace, and puts it through every check."""

import time
import weakref
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from dispatcher.board.rules.records import BoardInfo
from dispatcher.board.store import overview as board
from dispatcher.errors import DispatcherError
from dispatcher.health.agents import examine_board
from dispatcher.health.budgets import examine_budgets
from dispatcher.health.clock import examine_clock
from dispatcher.health.failures import examine_failures
from dispatcher.health.findings import Finding, Judgement, Verdict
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
    examine_failures,
    examine_watches,
)
"""Checks that read more. They run at every scrape, so their cost must not follow that of runs."""

# Trying every command is slow, and adds to Redis's count of errors, so a pass is kept for a while.
_PASS_LASTS_SECONDS = 600
_passed_until = weakref.WeakKeyDictionary[Store, float]()


async def judge(store: Store, snapshot: Snapshot | None = None) -> Judgement:
    """A Redis that cannot be read is a finding like any other."""
    findings = list[Finding]()
    try:
        findings += examine_server(await server.describe(store))
        findings.append(await _examine_writes(store))
        findings += await judge_namespace(store, snapshot or await read_snapshot(store))
    except DispatcherError as error:
        # The server's own facts are in doubt only if it would not give them.
        # If reads fail too, the trial write has nothing to add.
        findings = [each for each in findings if each.check not in ("server", "writes")]
        findings.append(Finding("redis", Verdict.PROBLEM, str(error)))
    return Judgement.of(findings)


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


async def _examine_writes(store: Store) -> Finding:
    refused = list[str]()
    try:
        if time.monotonic() < _passed_until.get(store, 0):
            await server.try_a_write(store)
        elif not (refused := await server.find_refused_commands(store)):
            _passed_until[store] = time.monotonic() + _PASS_LASTS_SECONDS
    except DispatcherError as error:  # its text has the mend, and reads may still work
        return Finding("writes", Verdict.PROBLEM, str(error))
    return examine_commands(refused, store.link.replicas)
