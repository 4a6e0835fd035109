"""Durations as people write them, to and from integer milliseconds."""

import math
import re
from datetime import timedelta
from decimal import Decimal
from typing import TypeAlias

from dispatcher.model.names import nearest, shown, tidy

Duration: TypeAlias = timedelta | float | str
"""A `timedelta`, a number of seconds, or text such as "90s" and "1h30m"."""

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
LONGEST = 36_525 * DAY

_UNITS = {
    spelling: millis
    for millis, spellings in {
        1: "ms msec msecs millis millisecond milliseconds",
        SECOND: "s sec secs second seconds",
        MINUTE: "m min mins minute minutes",
        HOUR: "h hr hrs hour hours",
        DAY: "d day days",
        7 * DAY: "w wk wks week weeks",
    }.items()
    for spelling in spellings.split()
}
_CALENDAR_UNITS = {"mo", "mon", "month", "months", "y", "yr", "yrs", "year", "years"}
_MAX_TEXT = 100

_NUMBER = r"(?:[0-9]+(?:[.,][0-9]+)?|\.[0-9]+)"
_TERM = rf"({_NUMBER}) ?([A-Za-z]+)"
_TERMS = re.compile(rf"{_TERM}(?:,? ?(?:and )?{_TERM})*")
_CLOCK = re.compile(r"(?:([0-9]+) days?,? )?([0-9]+):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)")
_ISO = re.compile(
    rf"P(?=.)(?:({_NUMBER})W)?(?:({_NUMBER})D)?"
    rf"(?:T(?=.)(?:({_NUMBER})H)?(?:({_NUMBER})M)?(?:({_NUMBER})S)?)?",
    re.IGNORECASE | re.ASCII,
)

_FORMS = 'Give seconds, a timedelta, or text such as "90s", "1h30m" or "2d".'
_NO_FIXED_LENGTH = 'has no fixed length. Count in days, such as "30d", or use a cron schedule.'


def to_millis(value: object, *, name: str) -> int:
    """Read the option `name` as a duration of zero or more, rounded to a millisecond."""
    try:
        millis = _exact_millis(value)
        if millis < 0:
            raise ValueError("is negative. Give a duration of zero or more.")
        if millis > LONGEST:
            raise ValueError("is more than 100 years. A bare number counts seconds.")
    except ValueError as problem:
        raise ValueError(f"{name}: {shown(value)} {problem}") from None
    return round(millis)


def positive_millis(value: object, *, name: str) -> int:
    """Read the option `name` as a duration of at least a millisecond."""
    millis = to_millis(value, name=name)
    if millis == 0:
        raise ValueError(f"{name}: must be positive, but got {shown(value)}. The least is 1ms.")
    return millis


def format_millis(ms: int) -> str:
    """Write a duration in the short form that `to_millis` reads: 90000 is "1m30s"."""
    rest, text = abs(ms), ""
    for unit in ("d", "h", "m", "s", "ms"):
        amount, rest = divmod(rest, _UNITS[unit])
        if amount:
            text += f"{amount}{unit}"
    return ("-" if ms < 0 else "") + (text or "0s")


def _exact_millis(value: object) -> Decimal | float:
    if isinstance(value, timedelta):
        return value / timedelta(milliseconds=1)
    if isinstance(value, str) and len(value) <= _MAX_TEXT:
        text = tidy(value)
        return -_parse(text[1:]) if text.startswith("-") else _parse(text.removeprefix("+"))
    if isinstance(value, int) and not isinstance(value, bool):
        return value * SECOND
    if isinstance(value, float) and not math.isnan(value):
        return value * SECOND
    raise ValueError(f"is not a duration. {_FORMS}")


def _parse(text: str) -> Decimal:
    if re.fullmatch(_NUMBER, text):
        return _number(text) * SECOND
    if clock := _CLOCK.fullmatch(text):
        return _total(clock, (DAY, HOUR, MINUTE, SECOND))
    if iso := _ISO.fullmatch(text):
        return _total(iso, (7 * DAY, DAY, HOUR, MINUTE, SECOND))
    if re.match(r"P[0-9.]+[YM]", text, re.IGNORECASE):
        raise ValueError(_NO_FIXED_LENGTH)
    if short := re.fullmatch(r"([0-9]+):([0-5][0-9])", text):
        large, small = int(short[1]), int(short[2])
        raise ValueError(f'is ambiguous. Write "{large}h{small}m" or "{large}m{small}s".')
    if _TERMS.fullmatch(text):
        return _sum_terms(re.findall(_TERM, text))
    raise ValueError(f"is not a duration. {_FORMS}")


def _sum_terms(terms: list[tuple[str, str]]) -> Decimal:
    amounts: dict[int, Decimal] = {}
    for amount, unit in terms:
        if unit.lower() in _CALENDAR_UNITS:
            raise ValueError(_NO_FIXED_LENGTH)
        if unit.lower() not in _UNITS:
            raise ValueError(f'has the unknown unit "{unit}".{nearest(unit, _UNITS)} {_FORMS}')
        size = _UNITS[unit.lower()]
        # A capital M is months in many tools. After hours it can only be minutes.
        if unit == "M" and HOUR not in amounts:
            raise ValueError(
                f'is ambiguous: M may mean minutes or months. Write "{amount}m" for minutes; '
                "for months, count in days or use a cron schedule."
            )
        if size in amounts:
            raise ValueError(f'gives the unit "{unit}" twice. Give each unit once.')
        amounts[size] = _number(amount)
    return sum((size * amount for size, amount in amounts.items()), Decimal())


def _total(match: re.Match[str], sizes: tuple[int, ...]) -> Decimal:
    parts = zip(match.groups(), sizes, strict=True)
    return sum((_number(amount) * size for amount, size in parts if amount), Decimal())


def _number(text: str) -> Decimal:
    if re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}", text):
        raise ValueError(
            "is ambiguous: the comma may mark thousands or decimals. "
            f"Write {text.replace(',', '')} or {text.replace(',', '.')}."
        )
    return Decimal(text.replace(",", "."))
