"""Recovers the runs of dead workers, and trims what is past its retention."""

import asyncio
import time
from collections.abc import Sequence

from dispatcher.duty import Duty
from dispatcher.scheduler.election import Election
from dispatcher.store.core import Store
from dispatcher.worker.lease import renewal_interval

_LEAST_STEP = 5000


class Recovery(Duty):
    """A scheduler's, while it leads. Without `election` a worker's, while nobody leads."""

    def __init__(self, store: Store, election: Election | None) -> None:
        self.in_charge = asyncio.Event()
        self.interval = renewal_interval(store.settings.lease)
        self._store = store
        self._election = election
        self._last_look: tuple[int, float] | None = None
        self._stepped_by: int | None = None

    async def step(self) -> bool:
        if self._election is not None and self._election.term is None:
            self.in_charge.clear()
            return False
        request: dict[str, object] = {
            "lease": self._store.settings.lease,
            "unless_led": self._election is None,
        }
        request["stepped_by"], self._stepped_by = self._stepped_by, None
        asked_at = time.monotonic()
        answer = (await self._store.call("recover", request, patience=0)).answer
        if "now" in answer:
            self._compare_clocks(answer["now"], asked_at)
        if answer.get("led"):
            self.in_charge.clear()
        else:
            self.in_charge.set()
        return bool(answer.get("more"))

    def _compare_clocks(self, now: int, asked_at: float) -> None:
        """To Redis itself, a step forward looks like any time in which nobody called."""
        if self._last_look is not None:
            then, asked_then = self._last_look
            surplus = now - then - round((time.monotonic() - asked_then) * 1000)
            self._stepped_by = surplus if surplus >= _LEAST_STEP else None
        self._last_look = now, asked_at


class Reopening(Duty):
    """Lets runs that are held back follow a limit that has changed."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def step(self) -> bool:
        return "more" in (await self._store.call("reopen", patience=0)).answer


class Retention(Duty):
    def __init__(self, store: Store) -> None:
        self._store = store

    async def step(self) -> bool:
        settings = self._store.settings
        request = {
            "succeeded": {"age": settings.succeeded_retention, "count": settings.succeeded_limit},
            "failed": {"age": settings.failed_retention, "count": settings.failed_limit},
            "retired": settings.retired_retention,
            "resend_for": settings.resend_for,
        }
        return bool((await self._store.call("trim", request, patience=0)).answer["more"])


class Housekeeping(Duty):
    """Steps the duties that one process does for the whole namespace: whichever is recovering."""

    def __init__(self, recovery: Recovery, chores: Sequence[Duty]) -> None:
        self._recovery = recovery
        self._chores = chores

    async def step(self) -> bool:
        is_in_charge = self._recovery.in_charge.is_set()
        return is_in_charge and any([await chore.step() for chore in self._chores])

    async def wait(self) -> None:
        # The first step must not be late: in a new namespace, its sweeps then have nothing to scan.
        in_charge = self._recovery.in_charge
        await (super().wait() if in_charge.is_set() else in_charge.wait())


def upkeep(store: Store, election: Election | None, chores: Sequence[Duty]) -> list[Duty]:
    recovery = Recovery(store, election)
    return [recovery, Housekeeping(recovery, [Retention(store), Reopening(store), *chores])]
