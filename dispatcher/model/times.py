"""Instants, times of day and time zones as people write them."""

import bisect
import calendar
import functools
import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from dispatcher.model.names import nearest, shown, tidy

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_YEARS = range(1970, 5000)
_MAX_TEXT = 100

# EST and MST are in the zone database, but without the summer time that people expect of them.
_ABBREVIATIONS = {
    spelling: zones
    for spellings, zones in {
        "est edt et": "America/New_York or America/Panama",
        "cst cdt ct": "America/Chicago, Asia/Shanghai or America/Havana",
        "mst mdt mt": "America/Denver or America/Phoenix",
        "pst pdt pt": "America/Los_Angeles or Asia/Manila",
        "ast adt": "America/Halifax or Asia/Riyadh",
        "bst": "Europe/London or Asia/Dhaka",
        "ist": "Asia/Kolkata, Europe/Dublin or Asia/Jerusalem",
        "cest": "Europe/Berlin or Europe/Paris",
        "aest aedt": "Australia/Sydney or Australia/Brisbane",
    }.items()
    for spelling in spellings.split()
}

_FLAGS = re.IGNORECASE | re.ASCII
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-])([01]?\d|2[0-3])(?::?([0-5]\d))?", _FLAGS)
_TIME = re.compile(
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?"
    r"(?: ?(?P<half>[ap])\.?m\b\.?)? ?(?P<zone>[A-Z+-].*)?",
    _FLAGS,
)
_DATES = [
    re.compile(rf"{pattern}(?:(?:T|,? (?:at )?)(?P<time>.+))?", _FLAGS)
    for pattern in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[ -](?P<month>[A-Z]{3,9})[.,]?[ -](?P<year>\d{4})",
        r"(?P<month>[A-Z]{3,9})\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{4})",
        r"(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.](?P<year>\d{4}|\d\d)",
    )
]
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)


def to_datetime(ms: int) -> datetime:
    """The instant `ms`, aware and in UTC."""
    return _EPOCH + timedelta(milliseconds=ms)


def to_epoch_millis(dt: datetime) -> int:
    """Milliseconds since 1970. A naive `dt` is in the host's zone, as elsewhere in Python."""
    if dt.year not in _YEARS:
        raise ValueError(f"{dt.isoformat()} is out of range. Give a year from 1970 to 4999.")
    aware = dt if dt.utcoffset() is not None else dt.astimezone()
    return (aware - _EPOCH) // _MILLISECOND


def readings(wall: datetime, zone: tzinfo) -> list[datetime]:
    """The UTC instants at which clocks in `zone` show `wall`: one, or two or none at a change."""
    first, second = (wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    if first == second:
        return [first]
    return [first, second] if first < second else []


def localize(wall: datetime, zone: tzinfo) -> datetime:
    """The UTC instant meant by `wall`: its first reading or, if skipped, the end of the gap."""
    if found := readings(wall, zone):
        return found[-1 if wall.fold else 0]
    late, early = (int(wall.replace(tzinfo=zone, fold=fold).timestamp()) for fold in (0, 1))
    gap_end = early + bisect.bisect(
        range(early, late + 1),
        wall,
        key=lambda second: datetime.fromtimestamp(second, zone).replace(tzinfo=None),
    )
    return datetime.fromtimestamp(gap_end, UTC)


def find_zone(name: object) -> tzinfo:
    """The `ZoneInfo` called `name`, in any case; or a fixed offset, for such as "UTC+02:00"."""
    if not isinstance(name, str) or len(name) > _MAX_TEXT:
        raise ValueError(f'{shown(name)} is not a time zone. Give a name such as "Europe/Berlin".')
    return _find_zone(name)


@functools.lru_cache(maxsize=1024)
def _find_zone(name: str) -> tzinfo:
    text = tidy(name)
    if text.upper() in ("UTC", "Z"):
        return ZoneInfo("UTC")
    if offset := _OFFSET.fullmatch(text):
        east = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(east if offset[1] == "+" else -east) if east else ZoneInfo("UTC")
    folded = re.sub(" ?/ ?", "/", text).lower().replace(" ", "_")
    if folded in _ABBREVIATIONS:
        raise ValueError(
            f"The time zone {shown(text)} is ambiguous: an abbreviation says neither the place nor "
            f"whether clocks change. Name the place, such as {_ABBREVIATIONS[folded]}."
        )
    known = _zone_names()
    if folded in known:
        return ZoneInfo(known[folded])
    cities = sorted(known[key] for key in known if key.endswith(f"/{folded}"))
    hint = f' Did you mean "{cities[0]}"?' if cities else nearest(text, known.values())
    raise ValueError(
        f"{shown(text)} is not a known time zone."
        + (hint or ' Give a name such as "Europe/Berlin" or "UTC".')
    )


@functools.cache
def _zone_names() -> dict[str, str]:
    # "localtime" differs from host to host, and a schedule must mean the same on all of them.
    return {key.lower(): key for key in available_timezones() - {"localtime", "Factory"}}


def zone_name(zone: object) -> str:
    """The one spelling of a zone, given as text or as a `tzinfo`, that `find_zone` reads back."""
    if isinstance(zone, timezone):
        zone = str(timezone(zone.utcoffset(None)))
    elif isinstance(zone, tzinfo):
        zone = (
            getattr(zone, "key", None) or getattr(zone, "zone", None) or zone.tzname(None) or zone
        )
    return str(find_zone(zone))


def parse_time_of_day(text: str) -> time:
    """Read "17:00", "17:00:00" or "5pm". The time has a `tzinfo` only if the text names a zone."""
    typed = tidy(text)
    words = {"noon": "12:00", "midnight": "00:00"}
    match = _TIME.fullmatch(words.get(typed.lower(), typed))
    if match and (match["minute"] or match["half"]):
        hour, minute, second = (int(match[part] or 0) for part in ("hour", "minute", "second"))
        hour_fits = 1 <= hour <= 12 if match["half"] else hour < 24
        if match["half"]:
            hour = hour % 12 + (12 if match["half"].lower() == "p" else 0)
        if hour_fits and minute < 60 and second < 60:
            micros = int((match["fraction"] or "").ljust(6, "0")[:6])
            zone = find_zone(match["zone"]) if match["zone"] else None
            return time(hour, minute, second, micros, zone)
    raise ValueError(
        f'{shown(text)} is not a time of day. Write it as "17:00" or "5pm", from 00:00 to 23:59.'
    )


def has_date(text: str) -> bool:
    """Whether `text` opens with a date, and so means one instant rather than a time of day."""
    return _match_date(text) is not None


def _match_date(text: str) -> re.Match[str] | None:
    typed = tidy(text)
    if compact := re.fullmatch(r"(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)(.*)", typed, _FLAGS):
        typed = compact.expand(r"\1-\2-\3T\4:\5:\6\7")
    return next(filter(None, (pattern.fullmatch(typed) for pattern in _DATES)), None)


def parse_instant(text: str, zone: tzinfo | str) -> datetime:
    """Read a date and time, which is in `zone` unless it says otherwise, as an instant in UTC."""
    match = _match_date(text)
    if match is None:
        raise ValueError(
            f'{shown(text)} is not a date and time. Write it as "2027-06-18 10:00", '
            'with "Z" or an offset at the end if it is not local time.'
        )
    day = _read_date(match)
    clock = parse_time_of_day(match["time"]) if match["time"] else time()
    default = find_zone(zone) if isinstance(zone, str) else zone
    return localize(datetime.combine(day, clock, tzinfo=None), clock.tzinfo or default)


def _read_date(match: re.Match[str]) -> date:
    parts, year = match.groupdict(), int(match["year"])
    if "first" in parts:
        day, month = int(parts["first"]), int(parts["second"])
        if len(parts["year"]) == 2 or (day != month and max(day, month) <= 12):
            year += 2000 if year < 100 else 0
            raise ValueError(
                f"{shown(match.string)} is ambiguous: the day or the month may come first. Write "
                f"the date as {year}-{month:02}-{day:02} or {year}-{day:02}-{month:02}."
            )
        if month > 12:
            day, month = month, day
    else:
        day, month = int(parts["day"]), _month_number(parts["month"])
    if year not in _YEARS:
        raise ValueError(f"{shown(match.string)} is out of range. Give a year from 1970 to 4999.")
    if not (1 <= month <= 12 and 1 <= day <= calendar.monthrange(year, month)[1]):
        raise ValueError(f"{shown(match.string)} is not in the calendar. Check the month and day.")
    return date(year, month, day)


def _month_number(text: str) -> int:
    if text.isdigit():
        return int(text)
    names = enumerate(_MONTH_NAMES.split(), start=1)
    return next((number for number, name in names if name.startswith(text.lower())), 0)
