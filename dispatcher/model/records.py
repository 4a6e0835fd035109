"""What the library reports about runs, schedules and the fleet."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, Field, field_serializer

from dispatcher.model.redaction import hide_arguments, hide_in_schedule
from dispatcher.model.schedule import ScheduleDefinition

RunStatus: TypeAlias = Literal["waiting", "running", "succeeded", "failed", "cancelled", "lost"]
ScheduleStatus: TypeAlias = Literal["active", "paused", "finished", "retired", "broken"]
Item = TypeVar("Item")


class Page(list[Item]):
    """A list, and the `cursor` that fetches the next one, or None after the last."""

    def __init__(self, items: Iterable[Item] = (), cursor: str | None = None) -> None:
        super().__init__(items)
        self.cursor = cursor


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class AttemptInfo(_Record):
    """An attempt that did not succeed."""

    started_at: datetime | None = None
    worker: str | None = None
    error: str | None = None
    error_class: str | None = None
    """The dotted path of the exception's class, if an exception ended it."""
    traceback: str | None = None


class Progress(_Record):
    done: float
    total: float | None = None


class StepInfo(_Record):
    """A step or a wait of a durable run."""

    kind: Literal["step", "sleep", "wait_for", "call", "map"]
    name: str
    """A step's own, a child's task, or the type and correlation id of an awaited artifact."""
    status: Literal["succeeded", "failed", "retrying", "waiting", "timed_out", "cancelled"]
    started_at: datetime
    ended_at: datetime | None = None
    ends_at: datetime | None = None
    """When a wait that is still open will be over at the latest."""
    failures: int = 0
    error: str | None = None
    """That of its latest failure, unless it has succeeded since."""


class RunInfo(_Record):
    id: str
    task: str
    status: RunStatus
    wait_reason: str | None = None
    """Why it is waiting, unless it only needs a free worker."""
    args: Any = Field(repr=False)
    redacted: list[str] = []
    """The arguments that are hidden once this record is serialised."""
    args_dropped: bool = False
    """It succeeded, and gave up its arguments when Redis was nearly full."""
    omitted: list[Literal["args", "result"]] = []
    """What a listing with `max_bytes` has left out."""
    queue: str
    priority: int
    attempts: int
    """How many have started."""
    enqueued_at: datetime
    due_at: datetime
    started_at: datetime | None = None
    """Of the latest attempt."""
    ended_at: datetime | None = None
    result: Any = None
    error: str | None = None
    """Why it did not succeed; or while it is `retrying`, why its last attempt did not."""
    traceback: str | None = None
    retrying: bool = False
    """It is waiting or running, and its last attempt failed."""
    cancel_requested: bool = False
    """It was cancelled while running, and its handler has yet to stop."""
    may_have_run: bool = False
    """It is at-most-once and has been started, so a retry may repeat its effect."""
    worker: str | None = None
    progress: Progress | None = None
    key: str | None = None
    parent_id: str | None = None
    schedule_id: str | None = None
    fire_time: datetime | None = None
    history: list[AttemptInfo] = []
    """The last ten attempts that did not succeed, oldest first. Lists leave it empty."""
    steps: list[StepInfo] = []
    """Its stored steps and its waits, in the order of their start. Lists leave it empty."""

    @property
    def shown_args(self) -> Any:
        return hide_arguments(self.args, self.redacted)

    @field_serializer("args")
    def _write_args(self, args: Any) -> Any:
        return self.shown_args


class Reminder(_Record):
    at: datetime
    reason: str


class WatchInfo(_Record):
    task: str
    every_seconds: float
    looked_at: datetime | None = None
    """The end of the last look that succeeded."""
    changed_at: datetime | None = None
    next_look_at: datetime | None = None
    failures: int = 0
    """How many of its latest looks have failed."""
    error: str | None = None


class MissedSlots(_Record):
    at: datetime
    """When they were found to be missed."""
    count: int
    first: datetime
    last: datetime


class BackfillInfo(_Record):
    waiting: int
    running: bool
    next_slot: datetime | None = None
    last_slot: datetime | None = None


class ScheduleInfo(_Record):
    id: str
    task: str
    status: ScheduleStatus
    definition: ScheduleDefinition | None
    """None only if the stored definition cannot be read."""
    declared: bool
    paused: bool
    iteration: int
    in_flight: int
    registered_at: datetime | None = None
    next_fire_time: datetime | None = None
    next_reason: str | None = None
    wait_reason: str | None = None
    """Why no run of it can start, if its task or its queue is paused."""
    current_run_id: str | None = None
    last_run_id: str | None = None
    last_status: RunStatus | None = None
    last_started_at: datetime | None = None
    last_ended_at: datetime | None = None
    last_success_at: datetime | None = None
    consecutive_idle: int = 0
    tracked_runs: list[str] = []
    next_keeps_warm: bool = False
    """Its next wake is made only to keep the prompt cache warm."""
    last_call_at: datetime | None = None
    """The start of its last recorded model call, from which the cache ages."""
    watch: WatchInfo | None = None
    reminders: list[Reminder] = []
    late: bool = False
    """It should have started a run over a minute ago."""
    missed: MissedSlots | None = None
    """The latest slots that it has missed."""
    backfill: BackfillInfo | None = None
    """The backfill that is under way. Lists leave it out."""
    history_from: datetime | None = None
    """Where its audit starts, if earlier events have been dropped. Lists leave it out."""
    warning: str | None = None
    """Why it will not do what its definition seems to ask for, with the mend."""
    error: str | None = None
    redacted: list[str] = []
    """The arguments that are hidden once this record is serialised."""

    @field_serializer("definition")
    def _write_definition(self, definition: ScheduleDefinition | None) -> ScheduleDefinition | None:
        return definition and hide_in_schedule(definition, self.redacted)


class _ProcessInfo(_Record):
    name: str
    version: str = "0.1.0"
    """Release 0.1 is the one that does not record its version."""
    abilities: list[str] = []
    """What it can do that release 0.1 cannot."""


class SchedulerInfo(_ProcessInfo):
    pass


class WorkerInfo(_ProcessInfo):
    concurrency: int
    queues: list[str] | None = None
    running: int
    alive: bool
    started_at: datetime
    renewed_at: datetime


class QueueInfo(_Record):
    """The waiting runs of one task in one queue."""

    queue: str
    task: str
    waiting: int
    due: int
    """Among thousands of values of a concurrency key, a lower bound."""
    next_due_at: datetime | None
    oldest_due_at: datetime | None = None
    """Since when the oldest of them has been due, whether or not a limit holds it back."""
    has_worker: bool
    waiting_in_line: int = 0
    """How many of them wait for something other than a worker, such as an earlier run."""
    unmet_needs: list[str] = []
    """Abilities that some of them need, and that no live worker has."""
    ready: int = 0
    """How many could start now, with workers enough: they are due, and not paused or held back."""
    paused: bool = False
    """The queue is, or the task."""


class PauseInfo(_Record):
    """The pause of either a queue or a task."""

    queue: str | None = None
    task: str | None = None
    since: datetime
    reason: str | None = None

    def describe(self) -> str:
        return f"queue {self.queue!r}" if self.task is None else f"task {self.task!r}"


class ClockStep(_Record):
    """The latest step of Redis's clock."""

    at: datetime
    """What the clock showed just after it."""
    by_seconds: float
    """Negative for a step back."""
    reached: datetime
    """The furthest that the clock had got before this or any earlier step."""


class Status(_Record):
    now: datetime
    namespace: str
    leader: str | None
    term: int
    schedulers: list[SchedulerInfo] = []
    workers: list[WorkerInfo]
    queues: list[QueueInfo]
    pauses: list[PauseInfo] = []
    runs: dict[RunStatus, int]
    """Runs on record, by status."""
    retrying: int = 0
    """Waiting and running runs whose last attempt failed."""
    waits: dict[str, int] = {}
    """Durable runs that are in a wait, by what for: `sleep`, `answer` or `children`."""
    counters: dict[str, int]
    """Totals since the namespace began: `runs_succeeded` and so on, and each audit event."""
    schedules: int
    broken_schedules: int
    planning_due_at: datetime | None
    """When the leader next has, or had, a schedule to plan."""
    clock_step: ClockStep | None = None
