"""One try at a run: what the worker was handed, and what the handler has done so far."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeVar, cast

import orjson

from dispatcher.clock import Clock
from dispatcher.errors import TooLarge
from dispatcher.model.header import Header
from dispatcher.model.redaction import secrets_in
from dispatcher.model.tasks import TaskDefinition
from dispatcher.runtime import Runtime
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

    def contribute(self, attempt: "Attempt", ending: Ending) -> None:
        """Add writes or notes to the ending. Called once, for any outcome."""


AnEffect = TypeVar("AnEffect", bound=Effect)


class Attempt:
    # Defaults stand on the class, since most attempts never change them and there are many.
    stop: Stop | None = None
    """Why the handler has been told to stop. From then on it is fenced."""
    runner: "asyncio.Task[None] | None" = None
    started = False
    interrupt: Callable[[], object] | None = None
    """Stops the handler, for as long as that can be done."""
    thread: int | None = None
    """The one that a plain handler is in."""
    jobs: "set[ThreadJob]" = cast("set[ThreadJob]", frozenset())
    progress: dict[str, float] | None = None
    output_bytes = 0
    """Of the children and artifacts that it has made."""
    lineage: Mapping[str, Any] | None = None
    """More of `meta`, which a feature has found in the arguments."""
    ending = Ending("unstarted")
    ended_seconds: float | None = None

    def __init__(
        self,
        runtime: Runtime,
        claim: Claim,
        id: str,
        task: TaskDefinition,
        header: Header,
        arguments: bytes,
    ) -> None:
        self.runtime = runtime
        self.claim = claim
        self.id = id
        self.task = task
        self.header = header
        self.arguments = arguments
        self.effects: dict[type[Effect], Any] = {}
        self.deadline = claim.seconds + task.timeout_ms / 1000
        """By the local clock: when it times out or, once stopped, when it counts as stuck."""

    @property
    def number(self) -> int:
        return self.header.attempts + 1

    @property
    def meta(self) -> dict[str, Any]:
        """What was passed down by whatever made the run."""
        return {**orjson.loads(self.header.meta), **(self.lineage or {})}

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

    def abandoned_threads(self) -> list[int]:
        """Those that still run a call which the handler has stopped waiting for."""
        return [job.thread for job in tuple(self.jobs) if self.stop or job.is_given_up]

    def now(self) -> int:
        """Redis's time, carried forward by the local clock."""
        claim = self.claim
        return claim.now + round((claim.clock.seconds() - claim.seconds) * 1000)

    def effect(self, kind: type[AnEffect]) -> AnEffect:
        """The attempt's one effect of this kind, to add to."""
        if self.ended_seconds is not None:
            raise self._too_late()
        return self.state(kind)

    def state(self, kind: type[AnEffect]) -> AnEffect:
        """The same to read from, which stays possible after the handler has returned."""
        effect: AnEffect = self.effects.get(kind) or self.effects.setdefault(kind, kind())
        return effect

    def count_output(self, size: int) -> None:
        """Count bytes that are to commit with the run, all of which must fit in one call."""
        if self.ended_seconds is not None:
            raise self._too_late()
        most = _PAYLOADS_IN_A_COMMIT * self.runtime.settings.max_payload_bytes
        if self.output_bytes + size > most:
            raise TooLarge(
                f"A run's children and artifacts may take {most:,} bytes together, which is "
                f"{_PAYLOADS_IN_A_COMMIT} times DISPATCHER_MAX_PAYLOAD_BYTES. Share the work "
                "among more runs, or pass references to the data."
            )
        self.output_bytes += size

    def end(self, ending: Ending) -> None:
        self.ending, self.ended_seconds = ending, self.claim.clock.seconds()
        for effect in [*self.effects.values()]:  # A thread that is left over may add one.
            effect.contribute(self, ending)

    def _too_late(self) -> RuntimeError:
        return RuntimeError(
            f"The handler of run {self.id} has returned, so nothing more can commit with it. "
            "Await or join whatever uses ctx before returning."
        )
