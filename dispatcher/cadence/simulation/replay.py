"""A real schedule's audit as a world. Its work is taken to arise when a real run found it."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from dispatcher.cadence.loop import Findings
from dispatcher.cadence.simulation.worlds import World

Event = Mapping[str, Any]


class _Change(NamedTuple):
    at: float
    waiting: tuple[str, ...]
    worked: bool


class Recording:
    def __init__(self, events: Sequence[Event], until: datetime) -> None:
        """`events` are one schedule's, oldest first, and at least one is a `dispatched`."""
        self.start = next(event["ts"] for event in events if event["event"] == "dispatched")
        self.seconds = max((until - self.start).total_seconds(), 1)
        self.wakes: list[float] = []
        self.calls: list[float] = []
        self.changes: list[_Change] = []
        dispatch: Event | None = None
        for event in events:
            if event["event"] == "dispatched":
                dispatch = event
                self._note_start(event)
            elif event["event"] == "wakeup_scheduled" and dispatch:
                if not dispatch.get("keep_warm"):
                    self._note_decision(event)
                dispatch = None

    def _note_start(self, event: Event) -> None:
        self.wakes.append(at := (event["ts"] - self.start).total_seconds())
        wakes, reason = event.get("wakes", ()), event.get("reason", "")
        was_asked_for = reason.startswith("follow-up: ") or reason.endswith(" by hand")
        if was_asked_for or not all(wake.get("watch") for wake in wakes):
            self.calls.append(at)
        if was_asked_for or wakes:
            self.changes.append(_Change(at, self._waiting, not event.get("self_paced")))

    def _note_decision(self, event: Event) -> None:
        at, waiting = self.wakes[-1], tuple(event.get("waiting_for", ()))
        # Release 0.1 says only whether the run was idle.
        worked = event.get("worked", not (waiting or event["consecutive_idle"]))
        if self.changes and self.changes[-1].at == at:
            self.changes[-1] = _Change(at, waiting, worked or self.changes[-1].worked)
        elif worked or waiting != self._waiting:
            self.changes.append(_Change(at, waiting, worked))

    @property
    def _waiting(self) -> tuple[str, ...]:
        return self.changes[-1].waiting if self.changes else ()


class Replay(World):
    def __init__(self, recording: Recording) -> None:
        super().__init__(recording.seconds, [x.at for x in recording.changes], recording.calls)
        self._recorded, self._answered = recording.changes, 0

    def view(self, now: float, before: Any = None) -> int:
        return bisect_right(self.changes, now)

    def run(self, now: float) -> Findings:
        found = self._recorded[self._answered : self.view(now)]
        self._answered += len(found)
        self.reactions += [now - change.at for change in found]
        waiting = self._recorded[self._answered - 1].waiting if self._answered else ()
        return Findings(dict.fromkeys(waiting, "as recorded"), any(each.worked for each in found))
