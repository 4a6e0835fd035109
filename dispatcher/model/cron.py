"""Cron expressions: which days and which times of day they name.

croniter walks the calendar, but only ever sees plain lists of days, with no zone and no time of
day. Left to itself it reads `5-5` as `*`, takes a sixth field for seconds, picks at random for `R`,
wants both day fields to match when one has `#`, and fires twice when clocks go back. So fields are
checked and spelt out here, and clock changes are left to `wallclock`.
"""

import functools
import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from croniter import CroniterBadDateError, croniter

from dispatcher.model.durations import HOUR, MINUTE
from dispatcher.model.names import nearest, shown, tidy

_MAX_TEXT = 1000
_NAMED = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_ITEM = re.compile(r"(?:\*|(?P<first>\w+)(?:-(?P<last>\w+))?)(?:/(?P<step>\d+))?", re.ASCII)


@dataclass(frozen=True)
class _Field:
    name: str
    low: int
    high: int
    words: str = ""

    def number(self, text: str) -> int:
        words = self.words.split()
        for number, word in enumerate(words, start=self.low):
            if len(text) >= 3 and word.startswith(text):
                return number
        if text.isdigit() and self.low <= int(text) <= self.high:
            return int(text)
        names = f" or {words[0][:3]}-{words[-1][:3]}" if words else ""
        raise ValueError(f'has "{text}" for the {self.name}. Use {self.low}-{self.high}{names}.')

    def expand(self, item: str) -> list[int]:
        """The numbers that one item of a list stands for. A range may wrap round, as in `22-2`."""
        match = _ITEM.fullmatch(item)
        if match is None:
            raise ValueError(
                f"has {shown(item)} for the {self.name}. "
                "Use *, a value, a range (1-5), a step (*/2) or a list of these (1,3)."
            )
        size = 7 if self is _WEEKDAY else self.high - self.low + 1
        step = int(match["step"] or 1)
        if not 1 <= step <= size:
            raise ValueError(
                f"has a step of {step} for the {self.name}. Use 1 to {size}; "
                'for a period that cron cannot say, use every= (such as every="90m").'
            )
        first = self.number(match["first"]) if match["first"] else self.low
        if match["last"]:
            to_month_end = self is _DAY and match["last"] == "l"
            last = self.high if to_month_end else self.number(match["last"])
        else:
            last = first if match["first"] and not match["step"] else self.high
        stop = last if last >= first else last + size
        return [(value - self.low) % size + self.low for value in range(first, stop + 1, step)]


_MINUTE = _Field("minute", 0, 59)
_HOUR = _Field("hour", 0, 23)
_DAY = _Field("day of month", 1, 31)
_MONTH = _Field(
    "month",
    1,
    12,
    "january february march april may june july august september october november december",
)
_WEEKDAY = _Field("weekday", 0, 7, "sunday monday tuesday wednesday thursday friday saturday")


@dataclass(frozen=True)
class Cron:
    """Times of day, and the days on which they apply."""

    text: str
    times: tuple[int, ...]
    """Milliseconds from midnight by the wall clock, ascending."""
    day_rules: tuple[str, ...] = ()
    """Expressions for croniter, of which any may match. With none, every day matches."""
    follows_real_clock: bool = False
    """Debian's rule for a minute or hour that starts with `*`: no care for clock changes."""

    def day_from(self, day: date) -> date:
        """The first matching day that is `day` or later."""
        return min((_walk(rule, day, forwards=True) for rule in self.day_rules), default=day)

    def day_until(self, day: date) -> date:
        """The last matching day that is `day` or earlier."""
        return max((_walk(rule, day, forwards=False) for rule in self.day_rules), default=day)


@functools.lru_cache(maxsize=4096)
def parse_cron(expression: str) -> Cron:
    """Check and parse `expression`. Its `text` is the same however it was spaced or cased."""
    try:
        return _parse(expression)
    except ValueError as problem:
        raise ValueError(f"The cron expression {shown(expression)} {problem}") from None


def differs_from_debian(text: str) -> str | None:
    """Debian's cron wants both day fields to match if either starts with `*`, as `*/2` does."""
    if len(fields := text.split()) != 5:
        return None
    minute, hour, day, month, weekday = fields
    if {day, weekday} & {"*", "?"} or not (day.startswith("*") or weekday.startswith("*")):
        return None

    def spelt(day: str, weekday: str) -> str:
        return f'"{minute} {hour} {day} {month} {weekday}"'

    if day == weekday == "*/1":
        return None
    if "*/1" in (day, weekday):
        both = "write " + (spelt("*", weekday) if day == "*/1" else spelt(day, "*"))
    else:
        both = f"write {spelt(day, '*')} and test the weekday of ctx.fire_time in the handler"
    either = spelt(
        day.replace("*", "1-31").removesuffix("/1"), weekday.replace("*", "0-6").removesuffix("/1")
    )
    return (
        f'The cron expression "{text}" fires on days that match either of its day fields, where'
        f" Debian's cron wants both to match. For Debian's meaning, {both}. To keep this one,"
        f" write {either}."
    )


def _parse(expression: str) -> Cron:
    if len(expression) > _MAX_TEXT:
        raise ValueError(f"is over {_MAX_TEXT} characters long. Use ranges and steps.")
    text = re.sub(" ?, ?", ",", re.sub("[\u2010-\u2014\u2212]", "-", tidy(expression).lower()))
    if text.startswith("@") and text not in _NAMED:
        raise ValueError(f"is not a time.{nearest(text, _NAMED)} Use one of {', '.join(_NAMED)}.")
    fields = _NAMED.get(text, text).split()
    if len(fields) != 5:
        raise ValueError(
            f"has {len(fields)} fields. Give five: minute, hour, day of month, month, weekday."
            + (' For seconds, use every= (such as every="30s").' if len(fields) > 5 else "")
        )
    minute, hour, day, month, weekday = fields
    minutes, hours = _numbers(_MINUTE, minute), _numbers(_HOUR, hour)
    return Cron(
        text=text,
        times=tuple(h * HOUR + m * MINUTE for h in hours for m in minutes),
        day_rules=_day_rules(day, month, weekday),
        follows_real_clock=minute.startswith("*") or hour.startswith("*"),
    )


def _numbers(field: _Field, text: str) -> list[int]:
    return sorted({number for item in text.split(",") for number in field.expand(item)})


@functools.lru_cache(maxsize=1024)
def _day_rules(day: str, month: str, weekday: str) -> tuple[str, ...]:
    months = ",".join(map(str, _numbers(_MONTH, month)))
    rules = []
    if day not in ("*", "?"):
        rules += [f"0 0 {days} {months} *" for days in _spell_out(_DAY, day)]
    if weekday not in ("*", "?"):
        rules += [f"0 0 * {months} {days}" for days in _spell_out(_WEEKDAY, weekday)]
    if not rules:
        return () if month == "*" else (f"0 0 * {months} *",)
    if possible := tuple(filter(_ever_matches, rules)):
        return possible
    raise ValueError("never matches: that month has no such day. For a month's last day, use L.")


def _spell_out(field: _Field, text: str) -> list[str]:
    """A day field as alternatives: each `L` or `#` item alone, and the rest as one plain list."""
    special, plain = [], []
    for item in text.split(","):
        if field is _DAY and item == "l":
            special.append("L")
        elif field is _WEEKDAY and (last := re.fullmatch(r"l(\w+)|(\w+?)#?l", item, re.ASCII)):
            special.append(f"L{field.number(last[1] or last[2]) % 7}")
        elif field is _WEEKDAY and (nth := re.fullmatch(r"(\w+)#(\w*)", item, re.ASCII)):
            if nth[2] not in ("1", "2", "3", "4", "5"):
                raise ValueError(f'has "{item}" for the weekday. After #, use 1 to 5.')
            special.append(f"{field.number(nth[1]) % 7}#{nth[2]}")
        else:
            plain.append(item)
    if plain:
        special.append(",".join(map(str, _numbers(field, ",".join(plain)))))
    return special


def _ever_matches(rule: str) -> bool:
    try:
        _walk(rule, date(2000, 1, 1), forwards=True)
    except CroniterBadDateError:
        return False
    return True


@functools.lru_cache(maxsize=16_384)
def _walk(rule: str, day: date, *, forwards: bool) -> date:
    # croniter leaves out its starting point, so start half a day short of the day's midnight.
    start = datetime.combine(day, time()) + timedelta(hours=-12 if forwards else 12)
    # The rarest day, a fifth weekday in February, can be 40 years from the one before.
    days = croniter(rule, start, max_years_between_matches=50)
    found: datetime = days.get_next(datetime) if forwards else days.get_prev(datetime)
    return found.date()
