"""What a schedule's options mean, which are refused, and where its slots fall."""

import pickle
import time as host_clock
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from dispatcher.cadence.policy import Cadence
from dispatcher.model.schedule import MissedRunPolicy, ScheduleDefinition, define_schedule
from dispatcher.model.slots import jitter_for, preview, slots_for
from dispatcher.model.times import to_datetime

START = datetime(2027, 1, 1, tzinfo=UTC)
TOKYO = ZoneInfo("Asia/Tokyo")


def define(args=None, id="s", **options):
    return define_schedule(id, "t", args, options, default_timezone="Europe/Berlin")


@pytest.mark.parametrize(
    ("options", "description"),
    [
        ({"every": 30, "cron": None}, "every 30s"),
        ({"interval": "90s", "after": 0}, "1m30s after each run"),
        ({"at": time(17)}, "daily at 17:00 (Europe/Berlin)"),
        ({"at": time(9, 0, 30, tzinfo=TOKYO)}, "daily at 09:00:30 (Asia/Tokyo)"),
        ({"at": "5pm", "timezone": TOKYO}, "daily at 17:00 (Asia/Tokyo)"),
        ({"at": START, "max_repeats": 1}, "once at 2027-01-01 00:00:00 UTC"),
        ({"at": "2027-01-01 01:00"}, "once at 2027-01-01 00:00:00 UTC"),
        ({"cron": " 0  9 * * MON-FRI"}, "cron 0 9 * * mon-fri (Europe/Berlin)"),
        ({"cadence": Cadence(cache_ttl="1h")}, "self-paced"),
    ],
)
def test_a_definition_describes_itself_and_survives_json(options, description):
    definition = define({"big": 2**64 + 1, "empty": [[], {}], "on": (START,)}, **options)
    assert definition.describe() == description
    assert ScheduleDefinition.model_validate_json(definition.model_dump_json()) == definition


def test_spellings_of_one_schedule_are_equal():
    assert define(every="1m30s", missed_run_policy="Run_Once", grace=60) == define(
        every=timedelta(seconds=90), missed_run_policy=MissedRunPolicy.RUN_ONCE
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Exactly one .* got none"),
        ({"every": 1, "cron": "@daily"}, "Exactly one .* got every and cron"),
        ({"every": 0}, "every: must be positive"),
        ({"interval": -1}, "interval: -1 is negative"),
        ({"every": 1, "after": timedelta(seconds=-1)}, "after: .* negative"),
        ({"every": 1, "max_repeats": 0}, "max_repeats: must be a positive"),
        ({"every": 1, "max_repeats": True}, "max_repeats: must be a positive"),
        ({"every": 1, "max_backfill": 2.5}, "max_backfill: must be a positive"),
        ({"at": START, "max_repeats": 2}, "max_repeats: a datetime fires once"),
        ({"at": date(2027, 1, 1)}, "at: must be a time"),
        ({"at": time(9, tzinfo=TOKYO), "timezone": "UTC"}, "only one zone"),
        ({"cron": 5}, "cron: must be text"),
        ({"cadence": True}, "cadence: must be a Cadence"),
        ({"every": 1, "overlap": "replce"}, 'Did you mean "replace"'),
        ({"every": 1, "jiter": 1}, 'Did you mean "jitter"'),
        ({"every": 1, "args": {"x": [float("nan")]}}, "'x' cannot be stored"),
        ({"every": 1, "args": {"x": "\ud800"}}, "'x' cannot be stored"),
        ({"every": 1, "args": {"x": object()}}, "'x' cannot be stored"),
        ({"every": 1, "args": [1]}, "args: must map"),
        ({"every": 1, "id": ""}, "schedule id"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        define(**options)


def test_every_problem_is_reported_at_once_and_crosses_processes():
    with pytest.raises(ValueError, match=r"Schedule 's': timezone.*every.*grace") as caught:
        define(every="1M", timezone="CST", grace=-1)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_naive_datetime_is_host_local_unless_the_schedule_names_a_zone(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "America/New_York")
        host_clock.tzset()
        noon = datetime(2027, 1, 1, 12)
        local, named = define(at=noon), define(at=noon, timezone="Asia/Tokyo")
    host_clock.tzset()
    assert [to_datetime(each.once_at_ms).hour for each in (local, named)] == [17, 3]


def test_a_fixed_rate_is_a_grid_from_its_origin_counted_without_walking():
    slots = slots_for(define(every=1), origin=5_500)
    assert [slots.after(ms) for ms in (0, 5_499, 5_500, 6_499)] == [5_500, 5_500, 6_500, 6_500]
    assert [slots.at_or_before(ms) for ms in (5_499, 5_500, 7_499)] == [None, 5_500, 6_500]
    assert slots.count(0, 5_500, cap=1) == 1
    assert slots.count(5_500, 5_500 + 10**15, cap=1) == 10**12
    assert slots.count(9_000, 6_000, cap=1) == 0


def test_no_cron_slot_is_before_the_origin_and_counting_stops_at_the_cap():
    slots = slots_for(define(cron="* * * * *"), origin=120_000)
    assert slots.after(0) == slots.at_or_before(179_999) == 120_000
    assert slots.at_or_before(119_999) is None
    assert slots.count(0, 300_000, cap=1000) == 4
    assert slots.count(0, 10**12, cap=1000) == 1000


def test_a_daily_time_follows_the_rules_for_clock_changes():
    def hours(start):
        slots = preview(start=start, count=3, at=time(2, 30, 15), timezone="Europe/Berlin")
        return [f"{slot:%d %H:%M:%S}" for slot in slots]

    assert hours("2027-03-27") == ["27 01:30:15", "28 01:00:00", "29 00:30:15"]
    assert hours("2027-10-30") == ["30 00:30:15", "31 00:30:15", "01 01:30:15"]


def test_jitter_is_stable_spread_and_short_of_the_next_slot():
    definition = define(every=10, jitter="1h")
    delays = [jitter_for(definition, slot, slot + 10_000) for slot in range(0, 10**7, 10_000)]
    assert 0 <= min(delays) < 100
    assert 9_900 < max(delays) < 10_000
    assert jitter_for(define(every=10, jitter="1h"), 0, 10_000) == delays[0]
    assert jitter_for(define(id="other", every=10, jitter="1h"), 0, 10_000) != delays[0]
    assert jitter_for(define(every=10), 0, 10_000) == 0


@pytest.mark.parametrize(
    ("options", "seconds"),
    [
        ({"every": 10}, [10, 20, 30]),
        ({"interval": 10, "after": 5}, [5, 15, 25]),
        ({"cron": "* * * * *", "after": 61, "max_repeats": 2}, [120, 180]),
        ({"at": START + timedelta(seconds=7)}, [7]),
        ({"at": START - timedelta(seconds=7)}, []),
    ],
)
def test_preview_gives_the_slots_after_the_start(options, seconds):
    slots = preview(start=START, count=3, **options)
    assert slots == [START + timedelta(seconds=offset) for offset in seconds]
    assert all(slot.tzinfo is UTC for slot in slots)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"every": 1, "count": -1}, "^count"),
        ({"every": 1, "start": 5}, "^start"),
        ({"cadence": Cadence()}, "^cadence"),
        ({}, "^Exactly one"),
    ],
)
def test_preview_refuses_what_it_cannot_show(options, message):
    with pytest.raises(ValueError, match=message):
        preview(**options)
