"""One seed: start the fleet, break it until enough has happened, let it settle, and check."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from chaos import workload
from chaos.backends import NAMESPACE, Replicated, start_backend
from chaos.checker import check
from chaos.faults import Nemesis, possible_faults
from chaos.fleet import Fleet
from chaos.history import History
from chaos.liveness import able_seconds, check_liveness, measure_liveness
from chaos.observer import Observer
from chaos.outcome import read_outcome
from chaos.violation import Violation
from dispatcher import Dispatcher
from tests.support.programs import ROOT

_FAULTS_PER_SECOND = 2.5
_FAULTS_AHEAD = 5


@dataclass(frozen=True)
class Report:
    seed: int
    runs: int
    faults: Counter[str]
    seconds: float
    facts: Counter[str]
    """How often the faults hit something: leases lost, slots missed and so on."""
    longest: dict[str, int]
    """The milliseconds of the longest wait, silence and script, as the liveness rules count."""
    violations: list[Violation]


@dataclass
class Trial:
    seed: int
    runs: int
    faults: int
    folder: Path
    kinds: Collection[str] = ()
    """Of fault. By default, all that are possible."""
    source: Path = ROOT
    patience: float = 90
    """Seconds without progress after which the checker is left to say what is wrong."""
    mixed: bool = False
    """Half of the fleet is release 1, which is not held to the liveness rules."""
    topology: str = "single"

    async def run(self) -> Report:
        began, self.history = time.monotonic(), History()
        rate = round(self.runs * _FAULTS_PER_SECOND / max(self.faults, 1))
        history = self.history
        async with start_backend(self.topology) as backend:
            replicas = int(isinstance(backend, Replicated))
            app = Dispatcher(backend.url, namespace=NAMESPACE, replicas=replicas)
            fleet = Fleet(
                backend, self.folder, self.source, self.seed, rate, history, mixed=self.mixed
            )
            with fleet as self._fleet:
                async with app as self._app:
                    await self._observe(Observer(app, backend, history))
                    with backend.primary.client() as redis:
                        self.outcome = await read_outcome(app, redis)
                history.read(self.folder)
        return self._report(time.monotonic() - began)

    async def _observe(self, observer: Observer) -> None:
        await self._until(self._fleet_has_started)
        for name in workload.RECURRING:
            self.history.add("active", schedule=name)
        await observer.park_runs()
        async with asyncio.TaskGroup() as group:
            looking = group.create_task(observer.run())
            await self._break_things()
            await observer.cancel_parked_runs()
            await self._settle()
            looking.cancel()

    def _report(self, seconds: float) -> Report:
        history, outcome = self.history, self.outcome
        facts = Counter(event["event"] for event in outcome.audit)
        facts["replies_lost"] = sum(proxy.replies_lost for proxy in self._fleet.proxies)
        facts["writes_refused"] = len(history["refused"])
        facts["clocks_off"] = sum(launch["skew"] != 0 for launch in history["launch"])
        facts["artifacts"] = len(outcome.notes) + len(outcome.echoes)
        facts["listings"] = len(history["listing"])
        facts["able_seconds"] = able_seconds(history)
        faults = Counter(fault["name"] for fault in history["fault"])
        violations, longest = check(history, outcome), {}
        if not self.mixed:
            violations += check_liveness(history, outcome)
            longest = measure_liveness(history, outcome)
        return Report(self.seed, len(outcome.status), faults, seconds, facts, longest, violations)

    async def _break_things(self) -> None:
        kinds = self.kinds or possible_faults(self.topology, mixed=self.mixed)
        nemesis, gaps = Nemesis(self._fleet, self._app, self.seed, kinds), random.Random(self.seed)
        history, acked, progressed_at = self.history, 0, time.monotonic()
        while acked < self.runs or len(history["fault"]) < self.faults:
            self._watch()
            if (total := sum(len(event["runs"]) for event in history["acked"])) > acked:
                acked, progressed_at = total, time.monotonic()
            elif time.monotonic() > progressed_at + self.patience:
                history.add("timeout", waiting_for="an enqueue is acknowledged")
                break
            # On a slow machine, faults at the full rate would leave little time for the runs.
            if (len(history["fault"]) - _FAULTS_AHEAD) * self.runs <= self.faults * acked:
                nemesis.strike()
            await asyncio.sleep(gaps.expovariate(_FAULTS_PER_SECOND))
        await nemesis.calm_down()
        self._fleet.stop_producers()
        history.add("calm")

    async def _settle(self) -> None:
        app = self._app
        # A fleet that was slow to start has declared the daily schedule after today's slot.
        declared_at = (await app.schedules.get("daily")).registered_at
        is_in_time = declared_at is not None and declared_at.timestamp() <= self._fleet.soon
        self.history.add("single", schedule="daily", times=int(is_in_time))
        self.history.add("single", schedule="once", times=1)
        await self._until(self._schedules_have_run)
        self.history.add("pausing")
        for schedule in await app.schedules.list(limit=1000):
            if schedule.id != "sweeper":
                await app.schedules.pause(schedule.id)
        await self._until(self._producers_are_served)
        await app.publish(workload.Note(label=workload.LAST_NOTE))
        await self._until(self._agents_have_caught_up)
        await app.schedules.pause("sweeper")
        await self._until(self._fleet_is_idle)

    async def _fleet_has_started(self) -> bool:
        return all(map(self._fleet.is_ready, self._fleet.members))

    async def _schedules_have_run(self) -> bool:
        calm = self.history["calm"][0]["at"]
        starts = [start for start in self.history["start"] if "slot" in start]
        since_calm = {start["schedule"] for start in starts if start["slot"] > calm}
        ever = {start["schedule"] for start in starts}
        active = {event["schedule"] for event in self.history["active"]}
        single = {event["schedule"] for event in self.history["single"] if event["times"]}
        return since_calm >= active and ever >= single

    async def _producers_are_served(self) -> bool:
        """Whether no run is left that could publish a note."""
        for status in ("waiting", "running", "waiting"):
            if await self._app.runs.list(status=status, task="parent"):
                return False
        return True

    async def _agents_have_caught_up(self) -> bool:
        starts = [x for x in self.history["start"] if workload.LAST_NOTE in x.get("notes", ())]
        runs = [await (await self._app.runs.get(start["run"])).info() for start in starts]
        return {run.task for run in runs if run.status == "succeeded"} == workload.AGENTS

    async def _fleet_is_idle(self) -> bool:
        runs = (await self._app.status()).runs
        return runs["waiting"] == runs["running"] == 0

    async def _until(self, condition: Callable[[], Awaitable[bool]]) -> None:
        try:
            async with asyncio.timeout(self.patience):
                while not await condition():
                    await asyncio.sleep(0.2)
                    self._watch()
        except TimeoutError:
            self.history.add("timeout", waiting_for=condition.__name__.replace("_", " ").strip())

    def _watch(self) -> None:
        self._fleet.replace_the_dead()
        self.history.read(self.folder)
