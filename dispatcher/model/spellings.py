"""Triggers as other schedulers write them, and what the same is here."""

import re
from contextlib import suppress

from dispatcher.model.cron import parse_cron
from dispatcher.model.durations import format_millis, positive_millis
from dispatcher.model.names import shown, tidy
from dispatcher.model.times import zone_name

_MAX_TEXT = 200
_PERIOD = re.compile(r"(?:@?every |rate ?\()(.+?)\)?", re.IGNORECASE)
_ZONE_FIRST = re.compile(r"(?:CRON_)?TZ=(\S+) (.+)", re.IGNORECASE)
_WRAPPED = re.compile(r"cron ?\((.+)\)", re.IGNORECASE)
_DAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_DAY_NUMBER = re.compile(r"(?<![#/\d])[1-7](?!\d)")


def rewrite(option: str, text: object) -> str | None:
    """Advice on a trigger that has been refused, if it is in a spelling that is known."""
    if option not in ("every", "interval", "at", "cron") or not isinstance(text, str):
        return None
    if len(text) > _MAX_TEXT or text.strip().isdecimal():
        return None
    subject = f"The cron expression {shown(text)}" if option == "cron" else shown(text)
    misplaced = _plain_period if option == "cron" else _plain_cron
    for read in (_period, _name, _zoned, _aws, _with_seconds, misplaced):
        with suppress(ValueError):
            if found := read(tidy(text)):
                return f"{subject} is not how that is spelt here. Write {found}."
    return None


def _period(text: str) -> str | None:
    if not (match := _PERIOD.fullmatch(text)):
        return None
    return _plain_period(f"1 {match[1]}" if match[1].isalpha() else match[1])


def _plain_period(text: str) -> str:
    return f'every="{format_millis(positive_millis(text, name="every"))}"'


def _plain_cron(text: str) -> str:
    return f'cron="{parse_cron(text).text}"'


def _name(text: str) -> str:
    return _plain_cron(f"@{text}")


def _zoned(text: str) -> str:
    if match := _ZONE_FIRST.fullmatch(text):
        zone, rest = match.groups()
    else:
        rest, _, zone = text.rpartition(" ")
    if not zone[:1].isalpha():
        raise ValueError("not a zone")
    return f'{_plain_cron(rest)}, timezone="{zone_name(zone)}"'


def _aws(text: str) -> str | None:
    """EventBridge: minute first and year last, with a `?` for one of the days, and Sunday as 1."""
    fields = (match[1] if (match := _WRAPPED.fullmatch(text)) else text).split()
    if len(fields) != 6 or fields[5] != "*" or "?" not in (fields[2], fields[4]):
        return None
    return _five([*fields[:4], _from_sunday(fields[4])])


def _with_seconds(text: str) -> str | None:
    """Quartz and Spring: seconds first, and for Quartz perhaps a year."""
    seconds, *fields = text.split() or [""]
    if len(fields) < 5 or fields[5:] not in ([], ["*"]):
        return None
    step = re.fullmatch(r"\*|[*0]/(\d+)", seconds)
    if step and set(fields) <= {"*", "?"}:
        return _plain_period(step[1] or "1")
    if not seconds.isdecimal():
        return None
    quartz = _five([*fields[:4], _from_sunday(fields[4])])
    note = ", which starts on the full minute" if int(seconds) else ""
    if _DAY_NUMBER.search(fields[4]) and len(fields) == 5:
        spring = _five(fields)
        return f"{quartz} if Sunday is 1, as in Quartz, or {spring} if it is 0, as in Spring{note}"
    return f"{quartz} if the first field is seconds, as in Quartz and Spring{note}"


def _from_sunday(weekday: str) -> str:
    if weekday.upper() == "L":
        return "SAT"
    return _DAY_NUMBER.sub(lambda number: _DAYS[int(number[0]) - 1], weekday)


def _five(fields: list[str]) -> str:
    return _plain_cron(" ".join("*" if field == "?" else field for field in fields))
