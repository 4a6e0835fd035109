"""The one definition behind a schedule, whether it came from code, a file or a call at run time."""

import functools
import re
from collections.abc import Callable, Mapping
from datetime import datetime, time, tzinfo
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, TypedDict, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from dispatcher.model import times
from dispatcher.model.budgets import Budget, BudgetLike
from dispatcher.model.cron import differs_from_debian, parse_cron
from dispatcher.model.durations import (
    MINUTE,
    SECOND,
    Duration,
    format_millis,
    positive_millis,
    to_millis,
)
from dispatcher.model.foreign_names import suggest_option
from dispatcher.model.names import check_name, nearest, shown, tidy
from dispatcher.model.payloads import dump_value, load_value
from dispatcher.model.spellings import rewrite
from dispatcher.model.wallclock import next_match

if TYPE_CHECKING:
    # The core only stores a cadence. Its own module completes `ScheduleDefinition` with the class.
    from dispatcher.cadence.policy import Cadence

Kind: TypeAlias = Literal["every", "interval", "daily", "once", "cron", "self-paced"]
_Choice = TypeVar("_Choice", bound=StrEnum)

TRIGGERS = ("every", "interval", "at", "cron", "cadence")
# Counts pass through Lua, whose numbers are doubles that it prints with 14 digits.
MAX_COUNT = 10**12
# Any instant under today's zone rules serves to find a cron that lies wholly in a clock change.
_YEAR_2030 = 1_893_456_000_000


class MissedRunPolicy(StrEnum):
    """What to do about slots that passed while nothing could run them."""

    SKIP = "skip"
    RUN_ONCE = "run-once"
    BACKFILL = "backfill"


class Overlap(StrEnum):
    """What to do about a slot that comes while the schedule's last run is still going."""

    SKIP = "skip"
    QUEUE = "queue"
    ALLOW = "allow"
    REPLACE = "replace"


class NamedTask(Protocol):
    @property
    def name(self) -> str: ...


class ScheduleOptions(TypedDict, total=False):
    """Exactly one trigger (the first five), and any of the rest. None means not given."""

    every: Duration | None
    interval: Duration | None
    at: time | datetime | str | None
    cron: str | None
    cadence: "Cadence | None"
    after: Duration | None
    max_repeats: int | None
    timezone: str | tzinfo | None
    jitter: Duration | None
    overlap: Overlap | str | None
    missed_run_policy: MissedRunPolicy | str | None
    max_backfill: int | None
    grace: Duration | None
    watch: NamedTask | str | None
    watch_every: Duration | None
    budget: BudgetLike | None


class ScheduleDefinition(BaseModel):
    """What to run and when, in one spelling: equal definitions mean an unchanged schedule."""

    model_config = ConfigDict(frozen=True)

    id: str
    task: str
    args: dict[str, Any] = {}
    kind: Kind
    period_ms: int | None = None
    cron: str | None = None
    daily_at: time | None = None
    once_at_ms: int | None = None
    cadence: "Cadence | None" = None
    timezone: str = "UTC"
    after_ms: int = 0
    max_repeats: int | None = None
    jitter_ms: int = 0
    overlap: Overlap = Overlap.SKIP
    missed_run_policy: MissedRunPolicy = MissedRunPolicy.RUN_ONCE
    max_backfill: int = 10
    grace_ms: int = MINUTE
    watch: str | None = None
    watch_every_ms: int = 30 * SECOND
    budget: Budget | None = None

    def describe(self) -> str:
        """The trigger in a few words, such as "every 30s"."""
        if self.period_ms is not None:
            period = format_millis(self.period_ms)
            return f"every {period}" if self.kind == "every" else f"{period} after each run"
        if self.cron is not None:
            return f"cron {self.cron} ({self.timezone})"
        if self.daily_at is not None:
            clock = self.daily_at.isoformat()
            return f"daily at {clock.removesuffix(':00')} ({self.timezone})"
        if self.once_at_ms is not None:
            return f"once at {times.to_datetime(self.once_at_ms):%Y-%m-%d %H:%M:%S} UTC"
        return "self-paced"

    def warning(self) -> str | None:
        """Why it may not do what it seems to ask for, with the mend."""
        return differs_from_debian(self.cron) if self.cron else None


class ScheduleError(ValueError):
    """Everything that is wrong with one schedule, as messages by the option at fault."""

    def __init__(self, schedule_id: object, problems: dict[str, str]) -> None:
        super().__init__(schedule_id, problems)
        self.problems = problems

    def __str__(self) -> str:
        subject = "" if self.args[0] is None else f"Schedule {shown(self.args[0])}: "
        return subject + " ".join(self.problems.values())


def define_schedule(
    id: str,
    task: str,
    args: Mapping[str, Any] | None,
    options: ScheduleOptions,
    *,
    default_timezone: str,
) -> ScheduleDefinition:
    """Check a schedule and put it in its one spelling, or raise `ScheduleError`."""
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    known = ScheduleOptions.__annotations__
    problems = {
        name: f"{shown(name)} is not a schedule option.{suggest_option(name, known)}"
        for name in options
        if name not in known
    }
    fields: dict[str, Any] = {}

    def read(option: str, reader: Callable[[], Mapping[str, Any]]) -> None:
        try:
            fields.update(reader())
        except ValueError as error:
            prefix = "" if str(error).startswith(f"{option}: ") else f"{option}: "
            problems[option] = f"{prefix}{error}"
            if mend := rewrite(option, given.get(option)):
                problems[option] = f"{option}: {mend}"

    read("id", lambda: {"id": check_name(id, kind="schedule id")})
    read("task", lambda: {"task": check_name(task, kind="task name")})
    read("args", lambda: {"args": _storable(args)})
    read("timezone", lambda: {"timezone": times.zone_name(given.get("timezone", default_timezone))})
    for option in [name for name in given if name in known and name != "timezone"]:
        zone = fields.get("timezone", "UTC")
        named = "timezone" in given and "timezone" in fields
        read(option, functools.partial(_read_option, option, given[option], zone, named))

    triggers = [name for name in TRIGGERS if name in given]
    if len(triggers) != 1:
        problems["trigger"] = (
            "Exactly one of every, interval, at, cron and cadence must be given, "
            f"but got {' and '.join(triggers) or 'none'}."
        )
    if fields.get("kind") == "once" and fields.get("max_repeats", 1) > 1:
        problems["max_repeats"] = (
            "max_repeats: a datetime fires once, so it cannot repeat. "
            "Leave max_repeats out, or give a time of day to run daily."
        )
    if "watch_every" in given and "watch" not in given:
        problems["watch_every"] = "watch_every: there is no watch to run. Name its task as watch."
    if fields.get("kind") == "once" and "watch" in given:
        problems["watch"] = (
            "watch: a datetime fires once, and a watch would wake it at every change. "
            "For a schedule that runs on changes, give cadence=Cadence.economical()."
        )
    if problems:
        raise ScheduleError(id, problems)
    return ScheduleDefinition(**fields)


def _read_option(option: str, value: Any, zone: str, zone_named: bool) -> dict[str, Any]:
    """The fields of the definition that one option sets."""
    match option:
        case "every" | "interval":
            return {"kind": option, "period_ms": positive_millis(value, name=option)}
        case "at":
            return _read_at(value, zone, zone_named)
        case "cron":
            if not isinstance(value, str):
                raise ValueError(f'must be text such as "0 2 * * *", but got {shown(value)}.')
            cron = parse_cron(value)
            next_match(cron, times.find_zone(zone), _YEAR_2030)
            return {"kind": "cron", "cron": cron.text}
        case "cadence":
            return {"kind": "self-paced", "cadence": _read_cadence(value)}
        case "after" | "jitter" | "grace":
            return {f"{option}_ms": to_millis(value, name=option)}
        case "watch":
            if callable(value) and not hasattr(value, "name"):
                raise ValueError(f"must be a task, but got {shown(value)}. Put @app.task on it.")
            return {option: check_name(getattr(value, "name", value), kind="task name")}
        case "watch_every":
            return {"watch_every_ms": positive_millis(value, name=option)}
        case "budget":
            return {option: Budget.read(value)}
        case "overlap":
            return {option: choose(Overlap, value)}
        case "missed_run_policy":
            return {option: choose(MissedRunPolicy, value)}
        case _:
            if isinstance(value, bool) or not isinstance(value, int) or not 0 < value <= MAX_COUNT:
                raise ValueError(
                    f"must be a positive whole number, at most 10**12, but got {shown(value)}."
                )
            return {option: value}


def _read_at(value: object, zone: str, zone_named: bool) -> dict[str, Any]:
    if isinstance(value, str):
        dated = times.has_date(value)
        value = times.parse_instant(value, zone) if dated else times.parse_time_of_day(value)
    if isinstance(value, datetime):
        millis = times.to_epoch_millis(value)
        if value.utcoffset() is None and zone_named:
            millis = times.to_epoch_millis(times.localize(value, times.find_zone(zone)))
        return {"kind": "once", "once_at_ms": millis}
    if not isinstance(value, time):
        raise ValueError(f"must be a time (daily) or a datetime (once), but got {shown(value)}.")
    own = zone if value.tzinfo is None else times.zone_name(value.tzinfo)
    if zone_named and own != zone:
        raise ValueError(f"the time is in {own}, but timezone says {zone}. Give only one zone.")
    clock = time(value.hour, value.minute, value.second, value.microsecond // 1000 * 1000)
    return {"kind": "daily", "daily_at": clock, "timezone": own}


def _read_cadence(value: object) -> Any:
    policy, _ = get_args(ScheduleDefinition.model_fields["cadence"].annotation)
    if not isinstance(value, policy | Mapping):
        raise ValueError(f"must be a Cadence, such as Cadence(), but got {shown(value)}.")
    try:
        return policy.model_validate(value)
    except ValidationError as error:
        lines = (
            ": ".join([*map(str, each["loc"]), each["msg"].removeprefix("Value error, ")])
            for each in error.errors()
        )
        raise ValueError("; ".join(lines)) from None


def choose(choices: type[_Choice], value: object) -> _Choice:
    """The member of `choices` that `value` names, whatever its case and word separators."""
    typed = re.sub("[-_ ]", "", tidy(value).lower()) if isinstance(value, str) else ""
    for choice in choices:
        if typed == choice.replace("-", ""):
            return choice
    hint = nearest(typed, choices)
    raise ValueError(f"must be one of {', '.join(choices)}, but got {shown(value)}.{hint}")


def _storable(args: object) -> dict[str, Any]:
    """The arguments as they will come back from Redis, so that a round trip changes nothing."""
    if args is None:
        return {}
    if not isinstance(args, Mapping) or not all(isinstance(name, str) for name in args):
        raise ValueError(f"must map parameter names to values, but got {shown(args)}.")
    stored: dict[str, Any] = {}
    for name, value in args.items():
        try:
            stored |= load_value(dump_value({name: value}))
        except ValueError as error:
            raise ValueError(f"{shown(name)} cannot be stored as JSON ({error}).") from None
    return stored
