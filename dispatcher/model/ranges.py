"""The two ends of a stretch of time, as people type them."""

import re
from datetime import datetime

from dispatcher.model.durations import to_millis
from dispatcher.model.options import read_instant
from dispatcher.model.times import has_date

_FRACTION = re.compile(r":\d\d[.,]\d|T\d{6}[.,]\d")


def read_end(value: object, name: str, timezone: str) -> int:
    """Times are shown without their milliseconds, so text that has none covers its second."""
    is_whole_second = isinstance(value, str) and not _FRACTION.search(value)
    return read_start(value, name, timezone) + (999 if is_whole_second else 0)


def read_start(value: object, name: str, timezone: str) -> int:
    try:
        return read_instant(value, name, timezone)
    except ValueError as error:
        raise ValueError(f"{name}: {str(error).removeprefix(f'{name}: ')}") from None


def read_age(value: object, name: str) -> int | None:
    """The milliseconds of a duration back from now. None for a time, or for nothing."""
    if value is None or isinstance(value, datetime) or (isinstance(value, str) and has_date(value)):
        return None
    try:
        return to_millis(value, name=name)
    except ValueError as error:
        problem = str(error).removeprefix(f"{name}: ")
        raise ValueError(f'{name}: {problem} Or give a time, as "2027-06-18 10:00".') from None
