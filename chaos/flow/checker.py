"""Tests flow control against a history and the runs' records. Pure: it does no I/O.

Beside `start`, the history has `acked` (task, run, and the account, document, revision or tenant),
in the order of each sender's calls, and `paused` (since, until).
"""

import bisect
import itertools
import statistics
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime

from chaos.checker import crashes
from chaos.flow import workload
from chaos.history import Event, History
from chaos.violation import Violation, Violations
from dispatcher import RunInfo

_CLOCK_READING_ERROR = 2  # milliseconds
_TURNS_OF_THE_OTHERS = 2


def _millis(time: datetime | None) -> float:
    return float("inf") if time is None else round(time.timestamp() * 1000)


class Checker:
    def __init__(self, history: History, runs: Mapping[str, RunInfo]) -> None:
        self.history, self.runs = history, runs
        self.starts: dict[str, list[Event]] = defaultdict(list)
        for start in history["start"]:
            self.starts[start["run"]].append(start)

    def check_every_run_ends_as_it_should(self) -> Violations:
        for id, run in self.runs.items():
            if run.status != "succeeded" and (run.task, run.error) != ("ping", "expired"):
                yield Violation("stuck", f"{run.task} {id} is {run.status}: {run.error}", [])

    def check_each_account_keeps_its_order(self) -> Violations:
        for account, acked in self._acked("book", "account").items():
            yield from self._one_after_another("out-of-order", f"account {account}", acked)

    def check_the_last_debounced_arguments_run(self) -> Violations:
        for document, acked in self._acked("reindex", "document").items():
            yield from self._one_after_another("overlap", f"document {document}", acked)
            for id, revision in {each["run"]: each["revision"] for each in acked}.items():
                # A later revision may be there too, from a call whose outcome was unknown.
                if (self.runs[id].result or 0) < revision:
                    yield Violation("edit-lost", f"{id} did not get revision {revision}", [])

    def check_no_expired_run_starts(self) -> Violations:
        for id, run in self.runs.items():
            deadline = _millis(run.enqueued_at) + workload.EXPIRES_MS
            for start in self.starts[id] if run.task == "ping" else ():
                is_late = start["attempt"] == 1 and start["claimed_at"] >= deadline
                if is_late or run.error == "expired":
                    yield Violation("expired-but-started", f"{id} started", [start])
            if run.error == "expired" and _millis(run.ended_at) < deadline:
                yield Violation("expired-early", f"{id} had time left", [])

    def check_nothing_is_claimed_in_a_pause(self) -> Violations:
        starts = [x for x in self.history["start"] if x["task"] in ("mail", "ping")]
        for pause, start in itertools.product(self.history["paused"], starts):
            since, until = pause["since"], pause["until"]
            if since + _CLOCK_READING_ERROR < start["claimed_at"] < until - _CLOCK_READING_ERROR:
                yield Violation("started-in-pause", f"{start['run']} started", [pause, start])

    def check_a_small_tenant_is_not_kept_waiting(self) -> Violations:
        """By the median, since a run whose worker is lost waits for recovery, and not its turn."""
        claims: dict[str, list[float]] = defaultdict(list)
        for start in sorted(self.history["start"], key=lambda start: start["claimed_at"]):
            claims[start.get("tenant", "")].append(start["claimed_at"])

        def turns_meanwhile(tenant: str, id: str) -> int:
            claimed_at = min(start["claimed_at"] for start in self.starts[id])
            before = bisect.bisect_right(claims[tenant], _millis(self.runs[id].enqueued_at))
            return max(0, bisect.bisect_left(claims[tenant], claimed_at) - before)

        # Each of the small tenant's own earlier runs is rightly followed by one of the big one's.
        passed_by = [
            turns_meanwhile("big", id) - turns_meanwhile("small", id)
            for id in (each["run"] for each in self._acked("export", "tenant")["small"])
            if self.starts[id]
        ]
        if (median := statistics.median(passed_by)) > _TURNS_OF_THE_OTHERS:
            yield Violation("starved", f"{median} runs of the big tenant went first", [])

    def check_no_process_crashes(self) -> Violations:
        return crashes(self.history)

    def _acked(self, task: str, field: str) -> dict[object, list[Event]]:
        groups = defaultdict(list)
        for acked in self.history["acked"]:
            if acked["task"] == task:
                groups[acked[field]].append(acked)
        return groups

    def _one_after_another(self, kind: str, owner: str, acked: list[Event]) -> Violations:
        for before, after in itertools.pairwise(dict.fromkeys(each["run"] for each in acked)):
            for start in self.starts[after]:
                if start["claimed_at"] < _millis(self.runs[before].ended_at):
                    yield Violation(kind, f"{owner}: {after} started beside {before}", [start])
