"""One try at a run: what the worker was handed, and what the handler has done so far."""

import asyncio
import contextlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias, TypeVar

import orjson

from dispatcher.clock import Clock
from dispatcher.errors import TooLarge
from dispatcher.model.header import Header
from dispatcher.model.redaction import REDACTED, hide_in_text, secrets_in
from dispatcher.model.tasks import TaskDefinition
from dispatcher.runtime import Runtime
from dispatcher.settings import Settings
from dispatcher.store.endings import Ending

Stop: TypeAlias = Literal["timeout", "cancel", "drain", "lost"]

_PAYLOADS_IN_A_COMMIT = 8


@dataclass(slots=True)
class Claim:
    """What the attempts that one call has claimed share."""

    worker: str
    session: str
    token: str
    now: int
    """Redis's time of the claim."""
    seconds: float
    """The local clock's."""
    clock: Clock
    snapshot: Mapping[str, str]
    """The fields that features.lua asks for, as they were at the claim."""
    resources: Any


class ThreadJob:
    """A call that a handler has put in a thread, as with `asyncio.to_thread`."""

    thread = 0
    awaited: "asyncio.Future[Any] | None" = None

    @property
    def is_given_up(self) -> bool:
        return self.awaited is not None and self.awaited.cancelled()


class Effect:
    """What a feature gathers as an attempt runs. It is the only way to commit with one."""

    __slots__ = ()

    def meta(self) -> Mapping[str, Any]:
        """More of the attempt's `meta`, which the feature has from elsewhere than the header."""
        return {}

    def contribute(self, attempt: "Attempt", ending: Ending) -> None:
        """Add writes or notes to the ending. Called for any outcome, and changes nothing else."""


AnEffect = TypeVar("AnEffect", bound=Effect)


class Journal(Protocol):
    """A durable run's, through which its effects go, and which decides how its attempt ends."""

    is_suspended: bool

    @property
    def why_suspended(self) -> str: ...

    def add(self, kind: str, name: str, item: Any, size: int) -> str:
        """Take a child or an artifact. Returns the id that a child had on the first pass."""

    def is_repeat(self, kind: str, name: str) -> bool:
        """Whether an earlier pass made this call outside steps, and has committed since."""

    async def end(self, value: object, error: BaseException | None) -> Ending: ...


class Stoppable(Protocol):
    def cancel(self) -> object: ...


_UNSTARTED = Ending("unstarted")


@dataclass(slots=True, eq=False, init=False, repr=False)
class Attempt:
    runtime: Runtime
    claim: Claim
    id: str
    task: TaskDefinition
    header: Header
    arguments: bytes
    deadline: float
    """By the local clock: when it times out or, once stopped, when it counts as stuck."""
    stop: Stop | None
    """Why the handler has been told to stop. From then on it is fenced."""
    started: bool
    runner: "asyncio.Task[None] | None"
    stoppable: Stoppable | None
    """What the handler is running in, for as long as that can be stopped."""
    thread: int | None
    """The one that a plain handler is in."""
    jobs: set[ThreadJob] | None
    progress: dict[str, float] | None
    effects: dict[type[Effect], Any]
    output_bytes: int
    """Of the children and artifacts that it has made."""
    journal: Journal | None
    ending: Ending
    ended_seconds: float | None
    _inputs: dict[str, Any] | None

    def __init__(
        self,
        runtime: Runtime,
        claim: Claim,
        id: str,
        task: TaskDefinition,
        header: Header,
        arguments: bytes,
    ) -> None:
        self.runtime, self.claim, self.id = runtime, claim, id
        self.task, self.header, self.arguments = task, header, arguments
        self.deadline = claim.seconds + task.timeout_ms / 1000
        self.started, self.output_bytes, self.ending = False, 0, _UNSTARTED
        self.effects = {}
        self.stop = self.runner = self.stoppable = self.thread = self.jobs = None
        self.progress = self.journal = self.ended_seconds = self._inputs = None

    @property
    def number(self) -> int:
        return self.header.attempts + 1

    @property
    def meta(self) -> dict[str, Any]:
        """What was passed down by whatever made the run."""
        meta = {**orjson.loads(self.header.meta)}
        for effect in [*self.effects.values()]:
            meta |= effect.meta()
        return meta

    @property
    def inputs(self) -> dict[str, Any]:
        """What the handler reads as of its start: `now`, the claim's snapshot, and whatever a
        feature adds. A run's first stored step or wait fixes them for every later pass."""
        if self._inputs is None:
            fixed, claim = self.header.inputs, self.claim
            self._inputs = orjson.loads(fixed) if fixed else {"now": claim.now, **claim.snapshot}
        return self._inputs

    @property
    def schedule_settings(self) -> dict[str, Any]:
        """The `timezone` and `cadence` of the run's schedule."""
        return dict(orjson.loads(self.header.brief))

    def inheritance(self) -> dict[str, Any]:
        """The `meta` of the runs and artifacts that this attempt makes."""
        meta = self.meta
        meta.pop("trigger", None)
        if self.header.schedule is not None:
            meta["origin"] = self.header.schedule
        return meta

    @property
    def secrets(self) -> list[str]:
        """What no error or log of this attempt may show."""
        return secrets_in(self.arguments, {*self.task.redact, *self.header.redact})

    def redact_record(self, record: logging.LogRecord) -> None:
        if not (secrets := self.secrets):
            return
        with contextlib.suppress(Exception):  # The handler reports a record that cannot be printed.
            if (hidden := hide_in_text(text := record.getMessage(), secrets)) != text:
                record.msg, record.args = hidden, ()
        if record.exc_info and not record.exc_text:
            stack = logging.Formatter().formatException(record.exc_info)
            record.exc_text = hide_in_text(stack, secrets)
        for name, value in list(vars(record).items()):
            if isinstance(value, str) and value in secrets:
                setattr(record, name, REDACTED)

    def abandoned_threads(self) -> list[int]:
        """Those that still run a call which the handler has stopped waiting for."""
        return [job.thread for job in tuple(self.jobs or ()) if self.stop or job.is_given_up]

    def must_wait_for_threads(self, ending: Ending) -> bool:
        """No retry may start beside a thread that the handler has stopped waiting for."""
        return ending.outcome != "succeeded" and bool(self.abandoned_threads())

    def now(self) -> int:
        """Redis's time, carried forward by the local clock."""
        claim = self.claim
        return claim.now + round((claim.clock.seconds() - claim.seconds) * 1000)

    def effect(self, kind: type[AnEffect]) -> AnEffect:
        """The attempt's one effect of this kind, to add to."""
        if self.ended_seconds is not None:
            raise self.too_late()
        return self.state(kind)

    def state(self, kind: type[AnEffect]) -> AnEffect:
        """The same to read from, which stays possible after the handler has returned."""
        effect: AnEffect = self.effects.get(kind) or self.effects.setdefault(kind, kind())
        return effect

    def count_output(self, size: int) -> None:
        """Count bytes that are to commit with the run, all of which must fit in one call."""
        if self.ended_seconds is not None:
            raise self.too_late()
        check_output(self.runtime.settings, self.output_bytes + size)
        self.output_bytes += size

    def end(self, ending: Ending) -> None:
        self.ending, self.ended_seconds = ending, self.claim.clock.seconds()
        if self.effects:
            self.gather(ending)
        self.journal = None  # It points back, and would keep both until a collection.

    def gather(self, ending: Ending) -> None:
        for effect in [*self.effects.values()]:  # Another thread may add one meanwhile.
            effect.contribute(self, ending)

    def too_late(self) -> RuntimeError:
        return RuntimeError(
            f"The handler of run {self.id} has returned, so nothing more can commit with it. "
            "Await or join whatever uses ctx before returning."
        )


def check_output(settings: Settings, size: int) -> None:
    if size > (most := _PAYLOADS_IN_A_COMMIT * settings.max_payload_bytes):
        raise TooLarge(
            f"A run's children and artifacts may take {most:,} bytes together, which is "
            f"{_PAYLOADS_IN_A_COMMIT} times DISPATCHER_MAX_PAYLOAD_BYTES. Share the work "
            "among more runs, or pass references to the data."
        )
