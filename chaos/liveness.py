"""Tests that work goes on, and in good time. Pure: it does no I/O.

A bound on the wall clock would blame the product for the faults and for a busy machine. So waits
are measured in *able time*, which passes only while two workers show by their pulses that they
have room and can write to Redis. It takes two, because one may be set aside for suspect runs.
"""

import bisect
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from chaos import workload
from chaos.history import Event, History
from chaos.outcome import Outcome
from chaos.violation import Violation, Violations, apply_rules

# A call whose answer is lost is sent again after 5 s, and its worker has a pulse meanwhile.
LONGEST_WAIT_MS = 8000
LONGEST_SCRIPT_MS = 1000
_TICK_MS = 100
_LONGEST_PULSE_GAP_MS = 1000
_LONGEST_LOOK_GAP_MS = 2000


def check_liveness(history: History, outcome: Outcome) -> list[Violation]:
    return apply_rules(_Liveness(history, outcome))


def measure_liveness(history: History, outcome: Outcome) -> dict[str, int]:
    """How near the trial came to each bound, in milliseconds."""
    liveness = _Liveness(history, outcome)
    return {
        "wait": max((wait.able_ms for wait in liveness.waits()), default=0),
        "silence": max((wait.able_ms for wait in liveness.silences()), default=0),
        "script": max((script["ms"] for script in history["script"]), default=0),
    }


def able_seconds(history: History) -> int:
    return len(_able_ticks(history)) * _TICK_MS // 1000


class _Wait(NamedTuple):
    able_ms: int
    name: str
    events: list[Event]


def _ticks(since: float, until: float) -> range:
    return range(math.ceil(since / _TICK_MS), math.ceil(until / _TICK_MS))


def _ticks_between(events: Iterable[Event], sign: str, longest_gap: int) -> set[int]:
    """The time between neighbours that are close together, and that both show `sign`."""
    return {
        tick
        for before, after in itertools.pairwise(events)
        if before[sign] and after[sign] and after["at"] - before["at"] <= longest_gap
        for tick in _ticks(before["at"], after["at"])
    }


def _able_ticks(history: History) -> set[int]:
    pulses = defaultdict(list)
    for pulse in history["pulse"]:
        pulses[pulse["process"]].append(pulse)
    workers = Counter[int]()
    for own in pulses.values():
        workers.update(_ticks_between(own, "has_room", _LONGEST_PULSE_GAP_MS))
    excused = {tick for span in history["mended"] for tick in _ticks(span["since"], span["at"])}
    return {tick for tick, count in workers.items() if count >= 2} - excused


def _time_within(ticks: list[int], since: float, until: float) -> int:
    first, last = (bisect.bisect_left(ticks, time / _TICK_MS) for time in (since, until))
    return max(0, last - first) * _TICK_MS


class _Liveness:
    def __init__(self, history: History, outcome: Outcome) -> None:
        self.history, self.outcome = history, outcome
        able = _able_ticks(history)
        self.able = sorted(able)
        self.led = sorted(able & _ticks_between(history["look"], "leader", _LONGEST_LOOK_GAP_MS))
        self.starts = sorted(history["start"], key=lambda start: start["at"])
        self.first_starts = {start["run"]: start for start in reversed(self.starts)}
        self.cancelled_at = {event["run"]: event["at"] for event in history["cancel"]}
        self.parked = {
            run for x in history["acked"] if x["task"] == workload.UNSERVED for run in x["runs"]
        }

    def check_due_work_starts(self) -> Violations:
        for wait in self.waits():
            if wait.able_ms > LONGEST_WAIT_MS:
                text = f"run {wait.name} waited for {wait.able_ms} ms while workers had room"
                yield Violation("stalled", text, wait.events)

    def check_active_schedules_keep_firing(self) -> Violations:
        for wait in self.silences():
            if wait.able_ms > LONGEST_WAIT_MS:
                text = f"{wait.name} was silent for {wait.able_ms} ms while it could have run"
                yield Violation("stopped", text, wait.events)

    def check_every_waiting_run_is_listed(self) -> Violations:
        waits = defaultdict[str, list[tuple[float, float, str]]](list)
        for acked in self.history["acked"]:
            waits[acked["task"]] += [(acked["at"], self._taken_at(x), x) for x in acked["runs"]]
        for listing in self.history["listing"]:
            since, until = listing["since"], listing["at"]
            if any(x["since"] < until and since < x["at"] for x in self.history["mended"]):
                continue  # Redis's clock or its primary may have changed under it
            waited = {
                run for due, taken, run in waits[listing["task"]] if due < since < until < taken
            }
            if unlisted := sorted(waited.difference(listing["runs"])):
                text = f"waiting runs of {listing['task']} were not listed at {since}: {unlisted}"
                yield Violation("unlisted", text, [])

    def check_no_script_is_long(self) -> Violations:
        for script in self.history["script"]:
            if script["ms"] > LONGEST_SCRIPT_MS:
                yield Violation("long-script", f"one held Redis for {script['ms']} ms", [script])

    def waits(self) -> Iterator[_Wait]:
        """From each enqueue to its claim, for the tasks that no limit or backlog holds back."""
        for acked in self.history["acked"]:
            for run in acked["runs"] if acked["task"] in workload.PROMPT else ():
                able_ms = _time_within(self.able, acked["at"], self._taken_at(run))
                start = self.first_starts.get(run)
                yield _Wait(able_ms, run, [acked, start] if start else [acked])

    def silences(self) -> Iterator[_Wait]:
        """Between a schedule's starts, from when it was active until it was paused at the end."""
        deaths = Counter(x["run_id"] for x in self.outcome.audit if x["event"] == "lease_lost")
        signs = {active["schedule"]: [active] for active in self.history["active"]}
        for start in self.starts:
            if start.get("schedule") in signs:
                signs[start["schedule"]].append(start)
        for name, events in signs.items():
            for before, after in itertools.pairwise([*events, *self.history["pausing"]]):
                # A suspect run waits its turn to be tried, and its schedule waits for it.
                if max(deaths[before.get("run")], deaths[after.get("run")]) < 2:
                    able_ms = _time_within(self.led, before["at"], after["at"])
                    yield _Wait(able_ms, name, [before, after])

    def _taken_at(self, run: str) -> float:
        """A time up to which the run was certainly waiting."""
        cancelled_at: float = self.cancelled_at.get(run, math.inf)
        if start := self.first_starts.get(run):
            # Nothing tells when an earlier attempt was claimed, whose worker died before it began.
            claimed_at: float = (
                min(start["claimed_at"], start["at"]) if start["attempt"] == 1 else 0
            )
            return min(claimed_at, cancelled_at)
        return cancelled_at if run in self.parked or run not in self.outcome.status else 0
