"""The phrases that every explanation shares."""

import shlex
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta, tzinfo
from typing import Any

from dispatcher.model.durations import format_millis
from dispatcher.model.records import PauseInfo, RunInfo, Status

Event = Mapping[str, Any]

NOTICEABLY_LATE = timedelta(seconds=5)


class Narrator:
    """Words for times and runs, in one zone."""

    def __init__(self, status: Status, zone: tzinfo) -> None:
        self.status = status
        self.now = status.now
        self._zone = zone

    def time(self, moment: datetime) -> str:
        return f"{moment.astimezone(self._zone):%Y-%m-%d %H:%M:%S %Z}"

    def relative(self, moment: datetime) -> str:
        distance = span(abs(moment - self.now))
        return (
            f"{self.time(moment)} ({f'in {distance}' if moment > self.now else f'{distance} ago'})"
        )

    def outcome(self, run: RunInfo) -> str:
        tries = f" after {run.attempts} attempts" if run.attempts > 1 else ""
        if run.status == "running":
            return f"Run {run.id} is still running, on {run.worker}."
        if run.status == "waiting":
            error = f" Its last attempt ended with {run.history[-1].error}" if run.history else ""
            return f"Run {run.id} is waiting, due at {self.relative(run.due_at)}.{error}"
        verb = run.status if run.status in ("succeeded", "failed") else f"was {run.status}"
        return f"Run {run.id} {verb}{tries}{f': {run.error}' if run.error else '.'}"

    def obstacles(self, task: str) -> Iterator[str]:
        """Why a run of the task that is due would not start."""
        queues = [queue for queue in self.status.queues if queue.task == task]
        paused = {queue.queue for queue in queues if queue.paused}
        if pauses := [x for x in self.status.pauses if x.task == task or x.queue in paused]:
            yield from map(self._pause, pauses)
        elif not any(worker.alive for worker in self.status.workers):
            yield "No worker is running, so nothing can start."
        elif unserved := [queue.queue for queue in queues if not queue.has_worker]:
            yield f"No running worker knows the task {task} and serves the queue {unserved[0]}."
        elif any(q.oldest_due_at and self.now - q.oldest_due_at > NOTICEABLY_LATE for q in queues):
            yield "Its runs are held up: the workers are full, or the task is at one of its limits."

    def _pause(self, pause: PauseInfo) -> str:
        reason = f" Reason: {pause.reason}." if pause.reason else ""
        name = (
            shlex.quote(pause.queue) if pause.queue else f"--task {shlex.quote(pause.task or '')}"
        )
        return (
            f"The {pause.describe()} has been paused since {self.relative(pause.since)}.{reason}"
            f" To go on: dispatcher queues resume {name}"
        )


def span(length: timedelta) -> str:
    return format_millis(round(length.total_seconds()) * 1000)
