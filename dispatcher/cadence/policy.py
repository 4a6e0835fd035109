"""The self-paced policy: from what a run waits for to how long its schedule sleeps.

A provider keeps a prompt cached for a fixed lifetime after its last use. A sleep a little longer
than that is the worst buy: every wake pays for the whole prompt, and wakes are still frequent.
The ladder therefore sleeps either clearly less than the lifetime, or at least twice as long. The
economical policy keeps the cache warm through any sleep for which that is cheaper than a cold wake.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from dispatcher.model.durations import Duration, format_millis, positive_millis, to_millis
from dispatcher.model.names import check_reason, nearest
from dispatcher.model.schedule import ScheduleDefinition
from dispatcher.money.prices import Multipliers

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
_DEFAULT_MAX_SLEEP = timedelta(hours=1)
_MILLISECOND = timedelta(milliseconds=1)
_USUAL_PRICES = Multipliers()
_NEVER_MS = 10**13
_FAILED = "the run failed, which counts as idle"


@dataclass(frozen=True, slots=True)
class Wakeup:
    """How long to sleep, why, and whether the prompt should still be cached afterwards."""

    delay_seconds: float
    reason: str
    cache_warm: bool
    keep_warm: bool = False
    """The wake is made only to use the cache before it expires."""

    @property
    def delay_ms(self) -> int:
        return round(self.delay_seconds * 1000)


class Need(NamedTuple):
    """When the loop next has to run for its own sake. None if nothing asks for a time."""

    delay_ms: int | None
    reason: str


class Warmth(NamedTuple):
    """What there is to keep warm."""

    age_ms: int
    cached: bool
    """The last model call read or wrote cached tokens."""
    since_work_ms: int | None
    """Since the last run that was not idle."""


class Cadence(BaseModel):
    """The policy of a self-paced schedule.

    `cache_ttl` is the provider's cache lifetime. `delays` changes the delay of a kind of wait or
    adds a kind; the kinds it leaves out keep their defaults. `idle_ladder` gives the delay by idle
    streak, staying on its last rung. `Cadence.economical` makes the other policy.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    cache_ttl: timedelta = timedelta(minutes=5)
    delays: Mapping[str, timedelta] = Field(default_factory=lambda: dict(_DEFAULT_DELAYS))
    idle_ladder: tuple[timedelta, ...] = _DEFAULT_LADDER
    # Left out of a ladder's stored form: release 0.1 refuses a field that it does not know.
    policy: Literal["ladder", "economical"] = Field("ladder", exclude_if=lambda p: p == "ladder")
    max_sleep: timedelta = Field(_DEFAULT_MAX_SLEEP, exclude_if=lambda m: m == _DEFAULT_MAX_SLEEP)

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            cache_ttl: Duration = ...,
            delays: Mapping[str, Duration] = ...,
            idle_ladder: Sequence[Duration] = ...,
            policy: Literal["ladder", "economical"] = ...,
            max_sleep: Duration = ...,
        ) -> None: ...

    @classmethod
    def economical(
        cls,
        cache_ttl: Duration = "5m",
        max_sleep: Duration = "1h",
        *,
        delays: Mapping[str, Duration] | None = None,
    ) -> Self:
        """Stay warm after work, until that has cost as much as a cold wake; then sleep `max_sleep`.

        It never picks a sleep that is both slower and dearer than staying warm.
        """
        return cls(
            policy="economical", cache_ttl=cache_ttl, max_sleep=max_sleep, delays=delays or {}
        )

    def __hash__(self) -> int:
        delays = frozenset(self.delays.items())
        return hash((self.cache_ttl, delays, self.idle_ladder, self.policy, self.max_sleep))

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
        watched: bool = False,
        cached: bool = True,
    ) -> Wakeup:
        """Pick the next wake.

        `waiting` maps each kind of wait to its reason. `cache_age` is the time since the start of
        the last model call. A run that `worked` ends the idle streak; one that `failed` is idle.
        The economical policy also asks whether the schedule is `watched`, and whether that call
        read or wrote `cached` tokens.
        """
        if consecutive_idle < 0:
            raise ValueError(f"consecutive_idle must be 0 or more, got {consecutive_idle}")
        age_ms, waiting = to_millis(cache_age, name="cache_age"), waiting or {}
        need = self.need(
            waiting, consecutive_idle, age_ms, worked=worked, failed=failed, watched=watched
        )
        since_work_ms = None if failed or is_idle(waiting, worked=worked) else 0
        return self.sleep_for(need, Warmth(age_ms, cached, since_work_ms))

    def need(
        self,
        waiting: Mapping[str, str],
        streak: int,
        age_ms: int,
        *,
        worked: bool = False,
        failed: bool = False,
        watched: bool = False,
    ) -> Need:
        """The first half of `decide`: what the run's findings ask for."""
        if failed:
            needed_ms, reason = self._asked({}, streak, False)[0], _FAILED
        else:
            needed_ms, reason = self._asked(waiting, streak, worked)
        if self.policy == "economical":
            if failed or waiting.keys() <= {SCHEDULER}:
                return Need(None, reason)
            if watched:
                return Need(None, f"{reason}, which the watch will notice")
            needed_ms = min(needed_ms, self.max_sleep // _MILLISECOND)
            if age_ms + needed_ms > self._ttl_ms:
                return Need(needed_ms, reason)
        delay_ms = self._outside_costly_zone(needed_ms, age_ms)
        if delay_ms != needed_ms:
            reason += (
                f"; shortened from {format_millis(needed_ms)} to {format_millis(delay_ms)}"
                f" to wake while the {format_millis(self._ttl_ms)} cache is warm"
            )
        return Need(delay_ms, reason)

    def sleep_for(self, need: Need, warmth: Warmth, prices: Multipliers = _USUAL_PRICES) -> Wakeup:
        """The second half: that whole sleep, or as much of it as leaves the cache warm."""
        needed_ms, reason = self.deadline(need, prices)
        age_ms, cached, since_work_ms = warmth
        whole_ms = self.max_sleep // _MILLISECOND if needed_ms is None else needed_ms
        if self.policy == "ladder":
            return self._wakeup(whole_ms, reason, age_ms)
        step_ms, even_ms = max(0, self._warm_limit_ms - age_ms), self.break_even_ms(prices)
        expects_work = since_work_ms is not None and since_work_ms + step_ms <= even_ms
        pays = expects_work or whole_ms < even_ms
        if pays and cached and age_ms < self._ttl_ms and step_ms < whole_ms:
            reason = f"keeping the {format_millis(self._ttl_ms)} cache warm; {reason}"
            return replace(self._wakeup(step_ms, reason, age_ms), keep_warm=True)
        wakeup = self._wakeup(whole_ms, reason, age_ms)
        return wakeup if cached else replace(wakeup, cache_warm=False)

    def deadline(self, need: Need, prices: Multipliers = _USUAL_PRICES) -> Need:
        """A loop that always stays warm would never start its `max_sleep`, so that counts now."""
        longest_ms = self.max_sleep // _MILLISECOND
        if need.delay_ms is None and longest_ms < self.break_even_ms(prices):
            return Need(longest_ms, need.reason)
        return need

    def break_even_ms(self, prices: Multipliers = _USUAL_PRICES) -> int:
        """How long staying warm takes to cost as much as one cold wake."""
        if prices.read == 0:
            return _NEVER_MS
        return round(self._warm_limit_ms * prices.write_for(self._ttl_ms) / prices.read)

    def wastes(self, delay_ms: int, prices: Multipliers = _USUAL_PRICES) -> bool:
        """Whether this sleep is both slower and dearer than staying warm."""
        return self._ttl_ms <= delay_ms < self.break_even_ms(prices)

    def advice(self, prices: Multipliers = _USUAL_PRICES) -> str | None:
        """Which of a ladder's sleeps are such, and what to use instead."""
        if self.policy != "ladder":
            return None
        waits = [self._outside_costly_zone(d // _MILLISECOND, 0) for d in self.delays.values()]
        wasteful = sorted({d for d in self.idle_delays_ms() + waits if self.wastes(d, prices)})
        if not wasteful:
            return None
        ttl, warm = _text(self.cache_ttl), format_millis(self._warm_limit_ms)
        longest = _text(max(self.idle_ladder))
        return (
            f"A sleep of {' or '.join(map(format_millis, wasteful))} is both slower and dearer than"
            f" waking every {warm}: the {ttl} cache expires, and a cold wake costs as much as"
            f" {format_millis(self.break_even_ms(prices))} of staying warm. If the loop calls a"
            f' model, use Cadence.economical(cache_ttl="{ttl}", max_sleep="{longest}"), best with'
            " a watch."
        )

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
        if self.policy == "economical":
            return [self.max_sleep // _MILLISECOND]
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

    def _asked(self, waiting: Mapping[str, str], streak: int, worked: bool) -> tuple[int, str]:
        rung = self.idle_ladder[0 if worked else min(streak, len(self.idle_ladder) - 1)]
        if self.policy == "economical":
            rung = self.max_sleep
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

    @model_validator(mode="after")
    def _refuse_the_other_policys_options(self) -> Self:
        if self.policy == "ladder" and "max_sleep" in self.model_fields_set:
            raise ValueError(
                "max_sleep is for Cadence.economical (in a file, `policy: economical`). "
                "A ladder's longest sleep is the last rung of idle_ladder."
            )
        if self.policy == "economical" and self.idle_ladder != _DEFAULT_LADDER:
            raise ValueError("The economical policy has no idle_ladder. Give max_sleep instead.")
        return self

    @field_validator("cache_ttl", "max_sleep", mode="before")
    @classmethod
    def _read_period(cls, value: Any, info: ValidationInfo) -> timedelta:
        return _period(value, str(info.field_name))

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

    @field_serializer("cache_ttl", "max_sleep", when_used="json")
    def _write_period(self, value: timedelta) -> str:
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
