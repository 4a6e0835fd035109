"""The self-paced policy: from what a run waits for to how long its schedule sleeps.

A provider keeps a prompt cached for a fixed lifetime after its last use. A sleep a little longer
than that is the worst buy: every wake pays for the whole prompt, and wakes are still frequent.
The policy therefore sleeps either clearly less than the lifetime, or at least twice as long.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, Field, field_serializer, field_validator

from dispatcher.model.durations import Duration, format_millis, positive_millis, to_millis
from dispatcher.model.names import check_reason, nearest
from dispatcher.model.schedule import ScheduleDefinition

#: Waiting for another schedule asks for no wake of its own, so it has no delay to configure.
SCHEDULER = "scheduler"

_DEFAULT_DELAYS = {
    "task": timedelta(seconds=1800),
    "ci": timedelta(seconds=90),
    "queue": timedelta(seconds=60),
    "message": timedelta(seconds=900),
    "confirmation": timedelta(seconds=60),
}
_DEFAULT_LADDER = tuple(timedelta(seconds=rung) for rung in (300, 600, 1200, 1800, 3600))
_MILLISECOND = timedelta(milliseconds=1)


@dataclass(frozen=True, slots=True)
class Wakeup:
    """How long to sleep, why, and whether the prompt should still be cached afterwards."""

    delay_seconds: float
    reason: str
    cache_warm: bool

    @property
    def delay_ms(self) -> int:
        return round(self.delay_seconds * 1000)


class Cadence(BaseModel):
    """The policy of a self-paced schedule.

    `cache_ttl` is the provider's cache lifetime. `delays` changes the delay of a kind of wait or
    adds a kind; the kinds it leaves out keep their defaults. `idle_ladder` gives the delay by idle
    streak, staying on its last rung.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    cache_ttl: timedelta = timedelta(minutes=5)
    delays: Mapping[str, timedelta] = Field(default_factory=lambda: dict(_DEFAULT_DELAYS))
    idle_ladder: tuple[timedelta, ...] = _DEFAULT_LADDER

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            cache_ttl: Duration = ...,
            delays: Mapping[str, Duration] = ...,
            idle_ladder: Sequence[Duration] = ...,
        ) -> None: ...

    def __hash__(self) -> int:
        return hash((self.cache_ttl, frozenset(self.delays.items()), self.idle_ladder))

    @property
    def kinds(self) -> tuple[str, ...]:
        """Everything that a run may wait for."""
        return (*self.delays, SCHEDULER)

    def decide(
        self,
        waiting: Mapping[str, str] | None = None,
        consecutive_idle: int = 0,
        *,
        cache_age: Duration = 0,
        worked: bool = False,
        failed: bool = False,
    ) -> Wakeup:
        """Pick the next wake.

        `waiting` maps each kind of wait to its reason. `cache_age` is the time since the start of
        the last model call. A run that `worked` ends the idle streak; one that `failed` is idle.
        """
        if consecutive_idle < 0:
            raise ValueError(f"consecutive_idle must be 0 or more, got {consecutive_idle}")
        age_ms = to_millis(cache_age, name="cache_age")
        if failed:
            needed_ms, _ = self._need({}, consecutive_idle, worked=False)
            reason = "the run failed, which counts as idle"
        else:
            needed_ms, reason = self._need(waiting or {}, consecutive_idle, worked)
        delay_ms = self._outside_costly_zone(needed_ms, age_ms)
        if delay_ms != needed_ms:
            reason += (
                f"; shortened from {format_millis(needed_ms)} to {format_millis(delay_ms)}"
                f" to wake while the {format_millis(self._ttl_ms)} cache is warm"
            )
        return self._wakeup(delay_ms, reason, age_ms)

    def exactly(self, delay: Duration, reason: str, *, cache_age: Duration = 0) -> Wakeup:
        """Describe a delay that a handler chose: it is kept, and flagged if it is a costly one."""
        delay_ms = to_millis(delay, name="delay_seconds")
        age_ms = to_millis(cache_age, name="cache_age")
        if self._is_costly(age_ms + delay_ms):
            reason += (
                f" (in the costly zone around the {format_millis(self._ttl_ms)} cache lifetime:"
                f" keep model calls at most {format_millis(self._warm_limit_ms)}"
                f" or at least {format_millis(2 * self._ttl_ms)} apart)"
            )
        return self._wakeup(delay_ms, reason, age_ms)

    def is_costly(self, delay: Duration, *, cache_age: Duration = 0) -> bool:
        """Whether sleeping this long would leave the next model call in the costly zone."""
        age_ms = to_millis(cache_age, name="cache_age")
        return self._is_costly(age_ms + to_millis(delay, name="delay"))

    def idle_delays_ms(self) -> list[int]:
        """The ladder as it runs, after the costly-zone rule."""
        return [self._outside_costly_zone(rung // _MILLISECOND, 0) for rung in self.idle_ladder]

    def check_wait(self, kind: object, reason: object) -> None:
        """Refuse a wait that this policy has no delay for, or that the audit could not explain."""
        if not isinstance(kind, str) or kind not in self.kinds:
            hint = nearest(str(kind), self.kinds)
            raise ValueError(
                f"Unknown kind of wait {kind!r}: expected one of {', '.join(self.kinds)}.{hint}"
                " Add a kind of your own with Cadence(delays={...})."
            )
        check_reason(reason, f"Waiting for {kind!r}")

    def _need(self, waiting: Mapping[str, str], streak: int, worked: bool) -> tuple[int, str]:
        rung = self.idle_ladder[0 if worked else min(streak, len(self.idle_ladder) - 1)]
        for kind, reason in waiting.items():
            self.check_wait(kind, reason)
        if waiting:
            kind = min(waiting, key=lambda kind: self.delays.get(kind, rung))
            reason = f"waiting for {kind}: {waiting[kind]}"
            if others := [other for other in waiting if other != kind]:
                reason += f" (also for {', '.join(others)})"
            return self.delays.get(kind, rung) // _MILLISECOND, reason
        if worked:
            return rung // _MILLISECOND, "did some work, and waits for nothing"
        in_a_row = f" ({streak + 1} runs in a row)" if streak else ""
        return rung // _MILLISECOND, f"idle: nothing to do{in_a_row}"

    def _outside_costly_zone(self, delay_ms: int, age_ms: int) -> int:
        # Once the run itself has used up the warm window, no shorter sleep can save the cache.
        if self._is_costly(age_ms + delay_ms) and age_ms < self._warm_limit_ms:
            return self._warm_limit_ms - age_ms
        return delay_ms

    def _is_costly(self, gap_ms: int) -> bool:
        return self._warm_limit_ms < gap_ms < 2 * self._ttl_ms

    def _wakeup(self, delay_ms: int, reason: str, age_ms: int) -> Wakeup:
        seconds = delay_ms / 1000 if delay_ms % 1000 else delay_ms // 1000
        return Wakeup(seconds, reason, cache_warm=age_ms + delay_ms < self._ttl_ms)

    @property
    def _ttl_ms(self) -> int:
        return self.cache_ttl // _MILLISECOND

    @property
    def _warm_limit_ms(self) -> int:
        return self._ttl_ms * 4 // 5

    @field_validator("cache_ttl", mode="before")
    @classmethod
    def _read_cache_ttl(cls, value: Any) -> timedelta:
        return _period(value, "cache_ttl")

    @field_validator("delays", mode="before")
    @classmethod
    def _read_delays(cls, value: Any) -> dict[str, timedelta]:
        if not isinstance(value, Mapping):
            raise ValueError(
                f"delays must map kinds of wait to durations, as in {{'ci': '2m'}}; got {value!r}"
            )
        if SCHEDULER in value:
            raise ValueError(f"{SCHEDULER!r} has no delay of its own: it follows idle_ladder")
        given = {kind: _period(delay, f"delays[{kind!r}]") for kind, delay in value.items()}
        return _DEFAULT_DELAYS | given

    @field_validator("idle_ladder", mode="before")
    @classmethod
    def _read_ladder(cls, value: Any) -> tuple[timedelta, ...]:
        if isinstance(value, str | bytes) or not isinstance(value, Sequence) or not value:
            raise ValueError(
                f"idle_ladder must list one duration or more, as in ['4m', '1h']; got {value!r}"
            )
        return tuple(_period(rung, "idle_ladder") for rung in value)

    @field_serializer("cache_ttl", when_used="json")
    def _write_cache_ttl(self, value: timedelta) -> str:
        return _text(value)

    # Sorted, so that equal policies are stored as equal text and a deploy sees no edit.
    @field_serializer("delays", when_used="json")
    def _write_delays(self, value: Mapping[str, timedelta]) -> dict[str, str]:
        return {kind: _text(value[kind]) for kind in sorted(value)}

    @field_serializer("idle_ladder", when_used="json")
    def _write_ladder(self, value: tuple[timedelta, ...]) -> list[str]:
        return [_text(rung) for rung in value]


def is_idle(waiting: Mapping[str, str], *, worked: bool) -> bool:
    """Whether a run adds to the idle streak.

    Waiting for another schedule must cost no extra wake. If it ended the streak, the loop would
    stay on the ladder's first rung for as long as the wait lasted.
    """
    return not worked and waiting.keys() <= {SCHEDULER}


def _period(value: Any, name: str) -> timedelta:
    return timedelta(milliseconds=positive_millis(value, name=name))


def _text(value: timedelta) -> str:
    return format_millis(value // _MILLISECOND)


# Its field `cadence` names the class above, which the core does not import.
ScheduleDefinition.model_rebuild()
