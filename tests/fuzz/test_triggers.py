"""Whatever text a trigger is given, its slots go forward in time or it is refused in words."""

from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st

from dispatcher import preview
from tests.fuzz.seeding import seeded

START = datetime(2027, 3, 13, tzinfo=UTC)
zones = st.sampled_from(["UTC", "America/Santiago", "Pacific/Chatham", "europe/berlin"])


def jumbles(*pieces, most):
    return st.lists(st.sampled_from(pieces), min_size=1, max_size=most).map("".join)


cron_fields = st.just("*") | jumbles(*"*/-,#L?0125", "31", "60", "mon", "FEB", "R", "٣", most=4)
durations = jumbles(*"019.,: smhdwPT-e", "ms", "min", "9" * 12, "²", "inf", most=6)
times = jumbles(*"0123:.TZ+- ", "pm", "2027-03-14", "9999-12-31", "0001-01-01", "23:59", most=6)


def check(**trigger):
    try:
        slots = preview(start=START, count=4, **trigger)
    except ValueError as error:
        message = str(error)
    else:
        message = ""
        assert slots == sorted(set(slots))
        assert all(slot >= START for slot in slots)
    assert message.isprintable()


@seeded
@given(st.lists(cron_fields, min_size=4, max_size=6).map(" ".join), zones)
def test_any_cron_expression(cron, zone):
    check(cron=cron, timezone=zone)


@seeded
@given(durations)
def test_any_period(every):
    check(every=every)


@seeded
@given(times, zones)
def test_any_time(at, zone):
    check(at=at, timezone=zone)
