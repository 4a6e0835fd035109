"""One try at a run: what the worker was handed, and what the handler has done so far."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypeVar

import orjson

from dispatcher.client.task import Task
from dispatcher.client.writer import Writer
from dispatcher.clock import Clock
from dispatcher.errors import TooLarge
from dispatcher.model.tasks import TaskDefinition
from dispatcher.store.board.drafts import Draft, Outlet
from dispatcher.store.core import Blobs

Outcome: TypeAlias = Literal["succeeded", "retry", "failed", "interrupted", "unstarted"]
Stop: TypeAlias = Literal["timeout", "cancel", "drain", "lost"]

_PAYLOADS_IN_A_COMMIT = 8


@dataclass(slots=True)
class Host:
    """What all the attempts of one worker share."""

    name: str
    writer: Writer
    clock: Clock
    find_task: Callable[[str], Task[..., Any] | None]
    resources: Any = None
    outlets: dict[tuple[str, type], Outlet] = field(default_factory=dict)
    """By agent and declared type, for what is published with no options."""


@dataclass(slots=True)
class Claim:
    """What all the attempts of one claim share."""

    host: Host
    session: str
    token: str
    now: int
    """Redis's time of the claim."""
    seconds: float
    """The local clock's."""
    board_head: str | None


class Effect(ABC):
    """Something that an attempt gathers as it runs, to be committed when it ends."""

    def __init__(self, attempt: "Attempt") -> None:
        self.attempt = attempt

    @abstractmethod
    def contribute(self, ending: dict[str, Any], blobs: Blobs) -> None:
        """Add to the `ending` that `endings.settle` in Lua gets. Called once, for any outcome."""


AnEffect = TypeVar("AnEffect", bound=Effect)


class Attempt:
    # Defaults stand on the class, since most attempts never change them and there are many.
    outcome: Outcome = "unstarted"
    report: bytes = b"{}"
    """The result or the error, as it will be stored."""
    retry_delay = 0
    effect_bytes = 0
    stop: Stop | None = None
    """Why the handler has been told to stop. From then on it is fenced."""
    runner: "asyncio.Task[None]"
    started = False
    in_thread = False
    ended_seconds: float | None = None
    lineage: tuple[str, int] | None = None
    """The correlation id and depth from the artifacts that started the run. They are part of
    `meta`, but not stored there, so that many runs can share one header."""
    progress: dict[str, float] | None = None
    effects: dict[type[Effect], Any] | None = None

    def __init__(
        self,
        claim: Claim,
        id: str,
        task: TaskDefinition,
        header: Mapping[str, Any],
        arguments: bytes,
    ) -> None:
        self.claim = claim
        self.id = id
        self.task = task
        self.header = header
        self.arguments = arguments
        self.drafts: list[Draft] = []
        """What it has published. Not an `Effect`, since runs that do no more end in one batch."""
        self.deadline = claim.seconds + task.timeout_ms / 1000
        """By the local clock: when it times out or, once stopped, when it counts as stuck."""

    @property
    def number(self) -> int:
        return int(self.header.get("attempts", 0)) + 1

    @property
    def meta(self) -> dict[str, Any]:
        """What was passed down by whatever made the run."""
        meta = {**orjson.loads(self.header.get("meta", "{}"))}
        if self.lineage:
            meta["correlation_id"], meta["depth"] = self.lineage
        return meta

    @property
    def brief(self) -> dict[str, Any]:
        """The `timezone` and `cadence` of the run's schedule."""
        return dict(orjson.loads(self.header.get("brief", "{}")))

    def inheritance(self) -> dict[str, Any]:
        """The `meta` of the runs and artifacts that this attempt makes."""
        meta = self.meta
        meta.pop("trigger", None)
        if "schedule" in self.header:
            meta["origin"] = self.header["schedule"]
        return meta

    def now(self) -> int:
        """Redis's time, carried forward by the local clock."""
        claim = self.claim
        return claim.now + round((claim.host.clock.seconds() - claim.seconds) * 1000)

    def effect(self, kind: type[AnEffect]) -> AnEffect:
        if self.ended_seconds is not None:
            raise self._too_late()
        if self.effects is None:
            self.effects = {}
        effect: AnEffect = self.effects.get(kind) or self.effects.setdefault(kind, kind(self))
        return effect

    def take_room(self, size: int) -> None:
        """Count bytes that are to commit with the run, all of which must fit in one call."""
        if self.ended_seconds is not None:
            raise self._too_late()
        most = _PAYLOADS_IN_A_COMMIT * self.claim.host.writer.store.settings.max_payload_bytes
        if self.effect_bytes + size > most:
            raise TooLarge(
                f"A run's children and artifacts may take {most:,} bytes together, which is "
                f"{_PAYLOADS_IN_A_COMMIT} times DISPATCHER_MAX_PAYLOAD_BYTES. Share the work "
                "among more runs, or pass references to the data."
            )
        self.effect_bytes += size

    def _too_late(self) -> RuntimeError:
        return RuntimeError(
            f"The handler of run {self.id} has returned, so nothing more can commit with it. "
            "Await or join whatever uses ctx before returning."
        )
