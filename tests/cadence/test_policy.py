from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dispatcher.cadence.policy import Cadence, is_idle


@pytest.mark.parametrize(
    ("kind", "delay", "warm"),
    [
        ("task", 1800, False),
        ("ci", 90, True),
        ("queue", 60, True),
        ("message", 900, False),
        ("confirmation", 60, True),
    ],
)
def test_each_kind_of_wait_has_its_delay(kind, delay, warm):
    wakeup = Cadence().decide(waiting={kind: "2 builds running"}, consecutive_idle=3)
    assert (wakeup.delay_seconds, wakeup.cache_warm) == (delay, warm)
    assert "2 builds running" in wakeup.reason


@pytest.mark.parametrize("waiting", [{}, {"scheduler": "the nightly job has it"}])
def test_the_ladder_is_climbed_and_its_last_rung_kept(waiting):
    delays = [Cadence().decide(waiting, streak).delay_seconds for streak in (0, 1, 2, 3, 4, 99)]
    assert delays == [240, 600, 1200, 1800, 3600, 3600]
    assert is_idle(waiting, worked=False)


def test_the_ladder_for_redis_is_the_one_that_decide_follows():
    assert Cadence().idle_delays_ms() == [240_000, 600_000, 1_200_000, 1_800_000, 3_600_000]


def test_a_run_that_worked_takes_the_first_rung():
    assert Cadence().decide({}, 4, worked=True).delay_seconds == 240


def test_the_shortest_need_wins():
    wakeup = Cadence().decide({"message": "a reply", "queue": "3 jobs", "ci": "a build"})
    assert wakeup.delay_seconds == 60
    assert wakeup.reason == "waiting for queue: 3 jobs (also for message, ci)"


@pytest.mark.parametrize(
    ("asked", "age", "delay", "warm"),
    [
        (240, 0, 240, True),
        (241, 0, 240, True),
        (599, 0, 240, True),
        (600, 0, 600, False),
        (300, 100, 140, True),
        (90, 200, 40, True),
        (550, 50, 550, False),
        (90, 240, 90, False),
        (90, 400, 90, False),
    ],
)
def test_a_delay_in_the_costly_zone_is_shortened_while_that_can_help(asked, age, delay, warm):
    wakeup = Cadence(delays={"ci": asked}).decide({"ci": "a build"}, cache_age=age)
    assert (wakeup.delay_seconds, wakeup.cache_warm) == (delay, warm)
    assert ("shortened" in wakeup.reason) == (delay != asked)


@settings(derandomize=True, deadline=None)
@given(ttl=st.integers(1, 7200), asked=st.integers(1, 20_000), age=st.integers(0, 8000))
def test_no_decision_is_longer_than_asked_or_costly_when_it_need_not_be(ttl, asked, age):
    delay = Cadence(cache_ttl=ttl, idle_ladder=[asked]).decide(cache_age=age).delay_ms
    assert 0 < delay <= asked * 1000
    assert age * 1000 >= ttl * 800 or not ttl * 800 < age * 1000 + delay < ttl * 2000


def test_an_exact_delay_is_kept_and_flagged():
    costly, cheap = Cadence().exactly(300, "asked"), Cadence().exactly(90, "asked")
    assert (costly.delay_seconds, costly.cache_warm) == (300, False)
    assert "costly zone" in costly.reason
    assert (cheap.reason, cheap.cache_warm) == ("asked", True)


def test_a_policy_survives_json_and_compares_by_value():
    cadence = Cadence(cache_ttl="1h", delays={"deploy": "2m", "ci": 45}, idle_ladder=["90s", 0.5])
    same = Cadence(
        cache_ttl=timedelta(hours=1), delays={"ci": "45s", "deploy": 120}, idle_ladder=(90, "500ms")
    )
    assert Cadence.model_validate_json(cadence.model_dump_json()) == cadence == same != Cadence()
    assert (hash(cadence), cadence.model_dump_json()) == (hash(same), same.model_dump_json())
    assert cadence.decide({"deploy": "rolling out"}).delay_seconds == 120
    assert cadence.decide({"queue": "3 jobs"}).delay_seconds == 60


@pytest.mark.parametrize(
    ("waiting", "message"),
    [
        ({"queu": "3 jobs"}, 'task, ci, queue, message, confirmation, scheduler. Did you mean "q'),
        ({"ci": " "}, "needs a reason"),
        ({"ci": None}, "needs a reason"),
    ],
)
def test_a_bad_wait_is_refused_with_what_is_accepted(waiting, message):
    with pytest.raises(ValueError, match=message):
        Cadence().decide(waiting)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cache_ttl": 0}, "cache_ttl: must be positive"),
        ({"delays": {"ci": -1}}, "is negative"),
        ({"delays": {"scheduler": 5}}, "follows idle_ladder"),
        ({"delays": [5]}, "must map kinds"),
        ({"idle_ladder": []}, "one duration or more"),
        ({"idle_ladder": "5m"}, "one duration or more"),
        ({"ttl": "5m"}, "ttl"),
    ],
)
def test_a_bad_policy_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Cadence(**options)
