"""Durations, instants, zones and names, as people write them."""

import contextlib
from datetime import UTC, datetime, time, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dispatcher.model.durations import LONGEST, format_millis, positive_millis, to_millis
from dispatcher.model.names import check_name, nearest
from dispatcher.model.times import (
    find_zone,
    parse_instant,
    parse_time_of_day,
    to_datetime,
    to_epoch_millis,
    zone_name,
)

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


def jumble(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=1), max_size=9).map("".join)


@pytest.mark.parametrize(
    "value",
    [
        *(90, 90.0, timedelta(seconds=90), "90", "90s", "90 sec", "90S", "1m30s", "1.5 minutes"),
        *("1,5 min", "PT90S", "pt1m30s", "00:01:30", "0:01:30", "90000ms", "0H1M30S"),
        *(" 90\u00a0s ", "1 minute and 30 seconds", "1m, 30s"),
    ],
)
def test_ninety_seconds_in_every_spelling(value):
    assert to_millis(value, name="interval") == 90_000


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("1M", "minutes or months"),
        ("1:30", '"1h30m" or "1m30s"'),
        ("1,500s", "thousands or decimals"),
        ("P1M", "no fixed length"),
        ("2 months", "no fixed length"),
        ("5 minuts", 'Did you mean "minutes"'),
        ("1m1m", "twice"),
        ("1h30", "not a duration"),
        ("", "not a duration"),
        ("PT", "not a duration"),
        (True, "not a duration"),
        (None, "not a duration"),
        (float("nan"), "not a duration"),
        (-1, "negative"),
        ("-5s", "negative"),
        (timedelta(microseconds=-1), "negative"),
        (float("inf"), "100 years"),
        ("36526d", "100 years"),
        pytest.param(10**5000, "100 years", id="huge"),
    ],
)
def test_a_bad_duration_names_the_option_and_the_cause(value, cause):
    with pytest.raises(ValueError, match=f"^interval: .*{cause}"):
        to_millis(value, name="interval")


@pytest.mark.parametrize("value", [0, "0s", 0.0001])
def test_zero_is_a_duration_but_not_a_period(value):
    assert to_millis(value, name="after") == 0
    with pytest.raises(ValueError, match="every: must be positive"):
        positive_millis(value, name="every")


def test_durations_are_written_short():
    assert [format_millis(ms) for ms in (0, 250, 90_000, 90_000_000)] == [
        *("0s", "250ms", "1m30s", "1d1h")
    ]


@seeded
@given(st.integers(0, LONGEST))
def test_a_written_duration_reads_back(ms):
    assert to_millis(format_millis(ms), name="x") == ms
    assert to_millis(timedelta(milliseconds=ms), name="x") == ms


@seeded
@given(jumble(*"0159.,:- PTHMSmsdw", "min", "and", "99999999999"))
def test_any_text_is_a_duration_or_a_clear_error(text):
    try:
        outcome = 0 <= to_millis(text, name="grace") <= LONGEST
    except ValueError as error:
        outcome = str(error).startswith("grace: ") and str(error).isprintable()
    assert outcome


@pytest.mark.parametrize("text", ["17:00", "17:00:00", "5pm", "5:00 PM", "5 p.m.", "5\u202fPM"])
def test_five_in_the_afternoon(text):
    assert parse_time_of_day(text) == time(17)


def test_twelve_oclock():
    assert [parse_time_of_day(t).hour for t in ("12am", "12pm", "midnight", "Noon")] == [0, 12] * 2


@pytest.mark.parametrize("text", ["1020", "17", "24:00", "17:60", "13pm", "0am", "17.00", ""])
def test_what_is_no_time_of_day(text):
    with pytest.raises(ValueError, match="not a time of day"):
        parse_time_of_day(text)


@pytest.mark.parametrize(
    "text",
    [
        *("2027-06-18 10:00", "2027-06-18T10:00:00", "2027-06-18t08:00z", "20270618T080000Z"),
        *("2027-06-18 08:00:00.000Z", "2027-06-18T04:00-04:00", "2027-06-18 13:30 +0530"),
        *("2027-06-18 08:00 UTC", "2027-06-18 09:00 Europe/London", "2027/6/18 10am"),
        *("18 June 2027 10:00", "Jun 18, 2027 at 10 AM", "18.06.2027 10:00", "6/18/2027 10:00"),
    ],
)
def test_an_instant_is_in_the_given_zone_unless_it_names_one(text):
    assert parse_instant(text, find_zone("Europe/Berlin")) == datetime(2027, 6, 18, 8, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("06/07/2027", "ambiguous.*2027-07-06 or 2027-06-07"),
        ("18/06/27", "ambiguous"),
        ("2027-06-18 10:00 CST", "ambiguous"),
        ("2027-02-29", "not in the calendar"),
        ("1969-12-31", "1970 to 4999"),
        ("tomorrow", "not a date"),
    ],
)
def test_a_bad_instant_names_the_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_instant(text, "UTC")


def test_a_skipped_instant_is_the_end_of_the_gap_and_a_repeated_one_its_first_pass():
    assert parse_instant("2027-03-14 02:30", "America/New_York").time() == time(7)
    assert parse_instant("2027-11-07 01:30", "America/New_York").time() == time(5, 30)


@seeded
@given(jumble("2027-06-18", "4999-12-31", "Jun", "10:00", "pm", "+23:59", *"T Z/.:-019"))
def test_any_text_is_an_instant_or_a_value_error(text):
    with contextlib.suppress(ValueError):
        assert parse_instant(text, "Pacific/Apia").tzinfo is UTC
    with contextlib.suppress(ValueError):
        assert isinstance(parse_time_of_day(text), time)


@seeded
@given(st.integers(0, 95_617_583_999_999))
def test_milliseconds_survive_a_datetime(ms):
    assert to_epoch_millis(to_datetime(ms)) == ms


@pytest.mark.parametrize("moment", [datetime.min, datetime.max, datetime(5000, 1, 1, tzinfo=UTC)])
def test_far_years_are_refused(moment):
    with pytest.raises(ValueError, match="1970 to 4999"):
        to_epoch_millis(moment)


@pytest.mark.parametrize(
    ("zone", "name"),
    [
        (" europe/BERLIN\u00a0", "Europe/Berlin"),
        ("America/New York", "America/New_York"),
        (ZoneInfo("Asia/Tokyo"), "Asia/Tokyo"),
        (UTC, "UTC"),
        (timezone(timedelta(hours=-3, minutes=-30), "NST"), "UTC-03:30"),
        ("utc+2", "UTC+02:00"),
    ],
)
def test_a_zone_has_one_spelling(zone, name):
    assert zone_name(zone) == zone_name(name) == name


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("CST", "ambiguous.*America/Chicago"),
        ("EST", "ambiguous.*America/New_York"),
        ("Berlin", 'Did you mean "Europe/Berlin"'),
        ("Europe/Berln", 'Did you mean "Europe/Berlin"'),
        ("localtime", "not a known"),
        ("../UTC", "not a known"),
        (2, "not a time zone"),
    ],
)
def test_a_bad_zone_names_the_cause(name, cause):
    with pytest.raises(ValueError, match=cause):
        find_zone(name)


@pytest.mark.parametrize("name", ["", " ", None, 7, "x" * 201, "a\nb", "a\x1b[0m", "a\ud800"])
def test_what_cannot_be_a_name(name):
    with pytest.raises(ValueError, match="schedule id") as caught:
        check_name(name, kind="schedule id")
    assert str(caught.value).isprintable()


def test_other_names_are_kept_as_typed():
    assert check_name("Bücher: {a}/🙂", kind="task name") == "Bücher: {a}/🙂"


def test_only_a_close_name_is_suggested():
    assert nearest("intervall", ["cron", "interval"]) == ' Did you mean "interval"?'
    assert nearest("zebra", ["cron", "interval"]) == ""
