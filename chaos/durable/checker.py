"""The promises of durable runs, each tested against the journals."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from chaos.checker import crashes
from chaos.durable.workload import MARKS, expected
from chaos.history import Event, History
from chaos.violation import Violation, Violations
from dispatcher import RunInfo


def _grouped(events: Iterable[Event], *fields: str) -> dict[tuple[str, ...], list[Event]]:
    groups = defaultdict(list)
    for event in events:
        groups[tuple(event[field] for field in fields)].append(event)
    return groups


class Checker:
    def __init__(self, history: History, orders: Mapping[int, RunInfo]) -> None:
        self._history, self._orders = history, orders
        self._got = _grouped(history["got"], "run", "step")

    def check_that_no_stored_step_runs_again(self) -> Violations:
        """A pass that has lost its run unawares may still start it, so passes count, not times."""
        for step, tries in _grouped(self._history["ran"], "run", "step").items():
            got = self._got.get(step, [])
            if len({each["nonce"] for each in got}) > 1:
                yield Violation("stored-twice", f"{step} has had two values", got)
            if got and max(x["rank"] for x in tries) > min(x["rank"] for x in got):
                yield Violation("ran-again", f"{step} ran after it was stored", [got[0], *tries])

    def check_that_each_effect_commits_once(self) -> Violations:
        marked = _grouped(self._history["marked"], "run", "step")
        for step in ((run.id, name) for run in self._orders.values() for name in MARKS):
            seen, got = marked.get(step, []), self._got.get(step, [])
            if len({each["artifact"] for each in seen}) > 1:
                yield Violation("stored-twice", f"{step} has published twice", seen)
            elif not seen or (got and got[0]["nonce"] != seen[0]["nonce"]):
                yield Violation("effect-lost", f"{step} has not published its mark", got + seen)
        for (name,), starts in _grouped(self._history["child"], "name").items():
            if len({each["run"] for each in starts}) > 1:
                yield Violation("stored-twice", f"the {name} is two runs", starts)

    def check_that_a_child_keeps_its_id(self) -> Violations:
        started = {each["run"] for each in self._history["child"]}
        for (run,), told in _grouped(self._history["enqueued"], "run").items():
            if max(told, key=lambda each: each["rank"])["child"] not in started:
                yield Violation("effect-lost", f"{run} was told the id of no run", told)

    def check_that_results_are_those_of_undisturbed_runs(self) -> Violations:
        for n, run in self._orders.items():
            if run.status == "waiting":
                yield Violation("stuck", f"order {n}, {run.id}: {run.wait_reason}", [])
            elif run.result != expected(n):
                yield Violation("wrong-result", f"{run.id}: {run.error or run.result}", [])

    def check_that_no_process_crashed(self) -> Violations:
        return crashes(self._history)
