"""Cron slots: known answers, and agreement with two independent oracles."""

import itertools
import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim, CronSimError
from hypothesis import given, settings
from hypothesis import strategies as st

from dispatcher.model.schedule import define_schedule
from dispatcher.model.slots import preview, slots_for
from dispatcher.model.times import to_epoch_millis

CASES = json.loads(Path(__file__).with_name("cron_cases.json").read_text())
NEW_YEAR = datetime(2027, 1, 1, tzinfo=UTC)
MINUTE = timedelta(minutes=1)

# Days on which clocks change: on the hour, by half an hour, at midnight, off the hour, back over
# midnight (St John's), by two hours (Troll) and by a whole day (Apia).
CHANGES = {
    "America/New_York": ["2027-03-14", "2027-11-07"],
    "Europe/Berlin": ["2027-03-28", "2027-10-31"],
    "Europe/Dublin": ["2027-03-28", "2027-10-31"],
    "Australia/Lord_Howe": ["2027-04-03", "2027-10-02"],
    "America/Santiago": ["2025-04-06", "2025-09-07"],
    "Africa/Cairo": ["2025-04-24", "2025-10-30"],
    "America/Havana": ["2025-03-09", "2025-11-02"],
    "Pacific/Chatham": ["2027-04-03", "2027-09-25"],
    "America/St_Johns": ["2010-03-14", "2010-11-07"],
    "Antarctica/Troll": ["2027-03-28", "2027-10-31"],
    "Pacific/Apia": ["2011-12-30"],
}


def series(cron, zone="UTC"):
    definition = define_schedule("s", "t", {}, {"cron": cron}, default_timezone=zone)
    return slots_for(definition, 0)


@pytest.mark.parametrize("case", CASES["slots"], ids=lambda case: case["why"])
def test_known_slots_forwards_and_backwards(case):
    start, slots = datetime.fromisoformat(case["start"]), map(datetime.fromisoformat, case["slots"])
    expected = list(slots)
    assert preview(start=start, count=4, cron=case["cron"], timezone=case["timezone"]) == expected
    backwards = series(case["cron"], case["timezone"])
    for earlier, later in itertools.pairwise(map(to_epoch_millis, expected)):
        assert backwards.at_or_before(later) == later
        assert backwards.at_or_before(later - 1) == earlier


@pytest.mark.parametrize("case", CASES["refused"], ids=lambda case: case["why"])
def test_bad_cron_is_refused_when_declared(case):
    with pytest.raises(ValueError, match="cron: The cron expression"):
        series(case["cron"])


def test_a_cron_that_lies_wholly_in_the_spring_gap_is_refused():
    with pytest.raises(ValueError, match="never matches in America/New_York"):
        series("* 2 * 3 SUN#2", "America/New_York")


@pytest.mark.parametrize(
    ("cron", "days"),
    [
        ("0 0 13 * MON#2", ["01-11", "01-13", "02-08"]),
        ("0 0 * * MON#2,fri", ["01-08", "01-11", "01-15"]),
        ("0 0 * * 5L", ["01-29", "02-26", "03-26"]),
        ("0 0 * * L5", ["01-29", "02-26", "03-26"]),
        ("0 0 15,L * *", ["01-15", "01-31", "02-15"]),
        ("0 0 30-L * *", ["01-30", "01-31", "03-30"]),
        ("0 0 30 2 1", ["02-01", "02-08", "02-15"]),
        ("0 0 ? * Saturday\u2013Monday", ["01-02", "01-03", "01-04"]),
        ("0 0 * * 7-7", ["01-03", "01-10", "01-17"]),
        ("0 0 * * 7-1", ["01-03", "01-04", "01-10"]),
        ("0 0 31/5 * *", ["01-31", "03-31", "05-31"]),
        ("0 0 1 nov-feb *", ["02-01", "11-01", "12-01"]),
    ],
)
def test_day_fields(cron, days):
    assert [f"{slot:%m-%d}" for slot in preview(start=NEW_YEAR, count=3, cron=cron)] == days


def random_field(rng, low, high):
    first, last = sorted(rng.sample(range(low, high + 1), 2))
    step = rng.randint(2, 5)
    forms = ["*", "*", f"*/{step}", f"{first}", f"{first},{last}", f"{first}-{last}"]
    return rng.choice([*forms, f"{first}-{last}/{step}"])


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Europe/Berlin", "Asia/Kolkata"])
def test_slots_agree_with_cronsim(zone):
    rng, compared = random.Random(zone), 0
    for _ in range(120):
        minute, hour = random_field(rng, 0, 59), random_field(rng, 0, rng.choice([4, 23]))
        day = rng.choice(["*", "*", "L", random_field(rng, 1, 31)])
        weekday = rng.choice(["*", "*", "1#2", "5L", random_field(rng, 0, 7)])
        if day != "*" and weekday != "*" and "*" in day + weekday:
            continue  # cronsim, like Debian, wants both to match when one is a stepped star.
        cron = f"{minute} {hour} {day} {rng.choice(['*', random_field(rng, 1, 12)])} {weekday}"
        near = datetime.fromisoformat(rng.choice(CHANGES.get(zone, ["2028-02-28"])) + "T00:00Z")
        start = near - rng.randrange(600, 3000) * MINUTE
        try:
            oracle = CronSim(cron, start.astimezone(ZoneInfo(zone)))
        except CronSimError:
            continue
        expected = [slot.astimezone(UTC) for slot in itertools.islice(oracle, 25)]
        assert preview(start=start, count=25, cron=cron, timezone=zone) == expected, cron
        compared += 1
    assert compared > 90


def walk_the_clock(clock, matches, *, fixed):
    """Debian's cron daemon: wake each real minute and look at the wall clock."""
    latest = clock[0][1]
    for instant, wall in clock[1:]:
        # A fixed time is owed for each minute that the clock passes for the first time.
        passed = [latest + n * MINUTE for n in range(1, (wall - latest) // MINUTE + 1)]
        if any(map(matches, passed if fixed else [wall])):
            yield instant
        latest = max(latest, wall)


@pytest.mark.parametrize(("zone", "day"), [(z, d) for z, days in CHANGES.items() for d in days])
def test_slots_agree_with_a_walk_of_the_real_clock_through_a_change(zone, day):
    rng = random.Random(zone + day)
    start = datetime.fromisoformat(f"{day}T00:00Z") - timedelta(hours=12)
    instants = [start + n * MINUTE for n in range(48 * 60)]
    local = [instant.astimezone(ZoneInfo(zone)) for instant in instants]
    assert local[0].utcoffset() != local[-1].utcoffset()
    clock = [(to_epoch_millis(moment), moment.replace(tzinfo=None)) for moment in local]
    for _ in range(12):
        some_minutes, some_hours = (
            rng.sample([0, 1, 15, 30, 45, 59], 2),
            rng.sample(range(-1, 4), 2),
        )
        minutes = rng.choice([range(0, 60, 15), some_minutes, some_minutes])
        hours = rng.choice([range(24), *[[hour % 24 for hour in some_hours]] * 2])
        weekdays = rng.choice([range(7), rng.sample(range(7), 4)])
        fields = [
            f"*/{field.step}" if isinstance(field, range) else ",".join(map(str, field))
            for field in (minutes, hours, weekdays)
        ]
        cron = "{} {} * * {}".format(*fields)

        def matches(wall, minutes=minutes, hours=hours, weekdays=weekdays):
            return (
                wall.minute in minutes and wall.hour in hours and wall.isoweekday() % 7 in weekdays
            )

        expected = list(walk_the_clock(clock, matches, fixed="*" not in fields[0] + fields[1]))
        slots = series(cron, zone)
        assert slots.count(clock[0][0], clock[-1][0], cap=10_000) == len(expected), cron
        for earlier, later in itertools.pairwise(expected):
            between = rng.randrange(earlier, later)
            assert slots.after(earlier) == slots.after(between) == later, cron
            assert slots.at_or_before(between) == slots.at_or_before(later - 1) == earlier, cron


ITEMS = st.lists(
    st.sampled_from([*"*01257-/,#LW?", "31", "mon", "feb", "²"]), min_size=1, max_size=3
)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.integers(0, 4), ITEMS.map("".join) | st.text(max_size=4), st.sampled_from(list(CHANGES)))
def test_any_field_gives_increasing_slots_or_a_clear_error(position, field, zone):
    fields = ["0", "2", "*", "*", "*"]
    fields[position] = field
    try:
        slots = preview(start=NEW_YEAR, count=3, cron=" ".join(fields), timezone=zone)
        outcome = NEW_YEAR < slots[0] < slots[1] < slots[2]
    except ValueError as error:
        outcome = str(error).startswith("cron: The cron expression")
    assert outcome
