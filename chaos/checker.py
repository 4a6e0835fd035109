"""Tests each guarantee against a history and the outcome in Redis. Pure: it does no I/O."""

import bisect
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable

from chaos import workload
from chaos.history import Event, History
from chaos.outcome import Outcome
from chaos.violation import Violation, Violations, apply_rules

__all__ = ["Violation", "check"]

_CLOCK_READING_ERROR = 2  # milliseconds
_NOT_RUN = ("slots_missed", "overlap_skipped")
# A process that starts during an outage says so and exits, for its orchestrator to try again.
_EXCUSED_EXITS = ("Cannot reach Redis", "did not answer a write", "is at its maxmemory")


def check(history: History, outcome: Outcome) -> list[Violation]:
    return apply_rules(_Checker(history, outcome))


def _group(
    events: Iterable[Event], key: Callable[[Event], Hashable]
) -> dict[Hashable, list[Event]]:
    groups = defaultdict(list)
    for event in events:
        groups[key(event)].append(event)
    return dict(groups)


def _mark(event: Event) -> str:
    return f"{event['run']} {event['attempt']}"


class _Checker:
    def __init__(self, history: History, outcome: Outcome) -> None:
        self.history, self.outcome = history, outcome
        self.starts = history["start"]
        self.by_run = _group(self.starts, lambda start: start["run"])
        self.scheduled = _group(self.starts, lambda start: start.get("schedule"))
        self.scheduled.pop(None, None)
        self.audit = _group(outcome.audit, lambda event: event["event"])
        self.deaths = Counter(event["run_id"] for event in self.audit.get("lease_lost", []))
        self.ended_at = {_mark(end): end["at"] for end in history["end"]}

        # An agent returns an artifact, and a task the number of its attempt.
        echoes = set(outcome.echoes)
        self.committed = [
            start
            for start in self.starts
            if outcome.status.get(start["run"]) == "succeeded"
            and (
                _mark(start) in echoes
                if start["task"] in workload.AGENTS
                else outcome.reports.get(start["run"], {}).get("value") == start["attempt"]
            )
        ]

    # Guarantee 1

    def check_acknowledged_work_is_kept(self) -> Violations:
        for acked in self.history["acked"]:
            for run in acked["runs"]:
                if run not in self.outcome.status:
                    yield Violation("lost", f"run {run} never ended", self.by_run.get(run, []))
        notes = set(self.outcome.notes)
        for published in self.history["published"]:
            if published["label"] not in notes:
                yield Violation("lost", "an artifact is not on the board", [published])

    def check_refused_work_is_not_done(self) -> Violations:
        done = {start.get("label") for start in self.starts} | set(self.outcome.notes)
        for refused in self.history["refused"]:
            if done.intersection(refused["labels"]):
                yield Violation("refused-but-done", "a refused write took effect", [refused])

    def check_each_ending_has_a_cause(self) -> Violations:
        cancelled = {event["run"] for event in self.history["cancel"]}
        cancelled |= {event["run_id"] for event in self.audit.get("run_replaced", [])}
        lost = {event["run_id"] for event in self.audit.get("run_lost", [])}
        committed = {start["run"] for start in self.committed}
        for run, status in self.outcome.status.items():
            starts, report = self.by_run.get(run, []), self.outcome.reports.get(run, {})
            error, doomed = report.get("error", ""), any(x.get("doomed") for x in starts)
            if status == "succeeded":
                has_cause = run in committed and not doomed
            elif status == "failed":
                has_cause = self.deaths[run] >= 3 or ("as planned" in error and doomed)
            elif status == "lost":
                has_cause = run in lost and all(x["task"] in workload.AT_MOST_ONCE for x in starts)
            else:
                has_cause = run in cancelled
            if not has_cause:
                yield Violation("wrong-ending", f"run {run} ended {status} ({error})", starts)

    # Guarantees 2 and 6

    def check_one_write_makes_one_run(self) -> Violations:
        labelled = (start for start in self.starts if "label" in start)
        for label, starts in _group(labelled, lambda start: start["label"]).items():
            if len(starts) > 1 and len({start["run"] for start in starts}) > 1:
                yield Violation("doubled-run", f"{label} became several runs", starts)
        keyed = (start for start in self.committed if "dedup" in start)
        for key, starts in _group(keyed, lambda start: start["dedup"]).items():
            if len(starts) > 1:
                yield Violation("doubled-run", f"{key} succeeded more than once", starts)

    def check_attempts_take_turns(self) -> Violations:
        for run, starts in self.by_run.items():
            if len(starts) == 1:
                continue
            if len({start["attempt"] for start in starts}) < len(starts):
                yield Violation("doubled-attempt", f"an attempt of {run} ran twice", starts)
            elif starts[0]["task"] in workload.AT_MOST_ONCE:
                yield Violation("doubled-attempt", f"{run} is at most once", starts)
            elif len({start.get("key") for start in starts}) > 1:
                yield Violation("dispatch-key", f"the dispatch key of {run} changed", starts)
            elif not self.deaths[run] and self._most_at_once(starts) > 1:
                yield Violation("overlap", f"attempts of {run} overlap, with no lease lost", starts)

    def check_limits(self) -> Violations:
        """A committed attempt held its lease throughout, so only those are sure to have counted."""
        for name, starts in _group(self.committed, lambda start: start.get("schedule")).items():
            if name not in (None, "allow") and self._most_at_once(starts) > 1:
                yield Violation("overlap", f"two runs of {name} were in flight", starts)
        for tenant, starts in _group(self.committed, lambda start: start.get("tenant")).items():
            if tenant is not None and self._most_at_once(starts) > workload.MAX_CONCURRENCY:
                yield Violation("limit", f"tenant {tenant} passed max_concurrency", starts)

    def check_rate_limit(self) -> Violations:
        """Times from the two sides of a step of Redis's clock cannot be compared."""
        steps = [step["at"] for step in self.history["step"]]
        halts = {step["to"] for step in self.history["step"]}
        paced = (x for x in self.starts if x["task"] == "paced" and x["claimed_at"] not in halts)
        for starts in _group(paced, lambda x: bisect.bisect(steps, x["claimed_at"])).values():
            claims = sorted(start["claimed_at"] for start in starts)
            for first, last in zip(claims, claims[workload.RATE_COUNT :], strict=False):
                if last - first < workload.RATE_WINDOW_MS:
                    yield Violation("limit", f"rate_limit was passed from {first} to {last}", [])

    # Guarantee 4

    def check_each_run_commits_once(self) -> Violations:
        for status, count in Counter(self.outcome.status.values()).items():
            if (commits := self.outcome.counters.get(f"runs_{status}", 0)) != count:
                yield Violation("double-commit", f"{count} runs {status} {commits} times", [])
        for start in self.committed:
            starts = self.by_run[start["run"]]
            if len(starts) > 1 and start["attempt"] < max(other["attempt"] for other in starts):
                yield Violation("double-commit", "a superseded attempt committed", starts)

    def check_effects_commit_with_their_attempt(self) -> Violations:
        parents = {_mark(start) for start in self.committed if start["task"] == "parent"}
        agents = {_mark(start) for start in self.committed if start["task"] in workload.AGENTS}
        children = {x["run"]: x["label"] for x in self.starts if x["task"] == "child"}
        # One that was taken for the cause of three deaths may never have got as far as starting.
        unseen = sum(x not in self.by_run for x, deaths in self.deaths.items() if deaths >= 3)
        for effect, marks, each, found in (
            ("child runs", parents, workload.CHILDREN, [x[:-2] for x in children.values()]),
            ("artifacts", parents, 1, [label for label in self.outcome.notes if " " in label]),
            ("outputs", agents, 1, self.outcome.echoes),
        ):
            counts = Counter(found)
            for mark in marks | counts.keys():
                expected = each if mark in marks else 0
                if counts[mark] == expected:
                    continue
                if effect == "child runs" and 0 < expected - counts[mark] <= unseen:
                    continue
                kind = "double-commit" if counts[mark] > expected else "lost"
                text = f"attempt {mark} left {counts[mark]} {effect} rather than {expected}"
                yield Violation(kind, text, self.by_run.get(mark.rpartition(" ")[0], []))

    def check_each_artifact_is_consumed_once(self) -> Violations:
        for label, count in Counter(self.outcome.notes).items():
            if count > 1:
                yield Violation("double-commit", f"artifact {label} is stored {count} times", [])
        for agent in workload.AGENTS:
            # A triggered run owns its inputs however it ends. A timer's run must succeed.
            attempts = self.committed if agent == "sweeper" else self.starts
            runs = defaultdict(set)
            for start in attempts:
                for label in start["notes"] if start["task"] == agent else ():
                    runs[label].add(start["run"])
            for label in set(self.outcome.notes) | runs.keys():
                if len(runs[label]) != 1:
                    kind = "doubled-run" if runs[label] else "lost"
                    yield Violation(kind, f"{agent} gave {label} to {sorted(runs[label])}", [])

    # Guarantees 3, 5 and 7

    def check_slots_run_once_and_never_early(self) -> Violations:
        for name, starts in self.scheduled.items():
            for field in ("slot", "iteration"):
                for value, same in _group(starts, lambda start, f=field: start[f]).items():  # type: ignore[misc]
                    if len({x["run"] for x in same}) > 1 or len({*map(_mark, same)}) < len(same):
                        yield Violation("doubled-slot", f"{name} ran {field} {value} twice", same)
            for start in starts:
                if self._latest_clock(start["at"]) + _CLOCK_READING_ERROR < start["slot"]:
                    yield Violation("early", f"{name} started before its slot", [start])

    def check_every_slot_is_accounted_for(self) -> Violations:
        excuses = [event for name in _NOT_RUN for event in self.audit.get(name, [])]
        for name, period in workload.GRIDS.items():
            ran = {
                event["fire_time"]
                for event in self.audit.get("dispatched", [])
                if event["schedule"] == name
            }
            if not ran:
                continue
            excused = {
                slot
                for event in excuses
                if event["schedule"] == name
                for slot in range(event["first"], event["last"] + 1, period)
            }
            grid = set(range(min(ran), max(ran) + 1, period))
            for slots, problem in (
                (grid - ran - excused, "neither ran nor were recorded"),
                (ran & excused, "ran, but were recorded as not run"),
                ({x["slot"] for x in self.scheduled.get(name, [])} - ran, "ran unrecorded"),
                (ran - grid, "are off the grid"),
            ):
                if slots:
                    yield Violation(
                        "unaccounted", f"slots of {name} {problem}: {sorted(slots)}", []
                    )

    def check_no_schedule_stops(self) -> Violations:
        calm = self.history["calm"][0]["at"]
        for name in sorted(active["schedule"] for active in self.history["active"]):
            starts = sorted(self.scheduled.get(name, []), key=lambda start: start["at"])
            if not any(start["slot"] > calm for start in starts):
                yield Violation("stopped", f"{name} did not run after the faults", starts[-2:])
        dispatched = Counter(event["schedule"] for event in self.audit.get("dispatched", []))
        for single in self.history["single"]:
            if dispatched[name := single["schedule"]] != single["times"]:
                kind = "doubled-slot" if dispatched[name] else "stopped"
                yield Violation(kind, f"{name} ran {dispatched[name]} times", [])

    # Beyond the guarantees

    def check_nothing_is_left_behind(self) -> Violations:
        for leftover in self.outcome.leftovers:
            yield Violation("stranded", f"left behind: {leftover}", [])
        for timeout in self.history["timeout"]:
            yield Violation("stranded", f"waited in vain until {timeout['waiting_for']}", [])

    def check_no_process_crashes(self) -> Violations:
        return crashes(self.history)

    def _latest_clock(self, time: float) -> float:
        """The latest time that Redis's clock had shown by then."""
        return max([time, *(step["to"] for step in self.history["step"] if step["at"] <= time)])

    def _most_at_once(self, starts: list[Event]) -> int:
        spans = [(x["at"], self.ended_at[_mark(x)]) for x in starts if _mark(x) in self.ended_at]
        # Each process reads the clock with an error of its own.
        edges = [(start + _CLOCK_READING_ERROR, 1) for start, _ in spans]
        edges += [(end, -1) for _, end in spans]
        return max(itertools.accumulate(change for _, change in sorted(edges)), default=0)


def crashes(history: History) -> Violations:
    for exit in history["exit"]:
        last_words = exit["stderr"].strip()[-600:]
        if "Traceback" in last_words or not any(x in last_words for x in _EXCUSED_EXITS):
            yield Violation("crash", f"{exit['process']} ended with {exit['code']}", [exit])
