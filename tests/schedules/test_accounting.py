"""Under random outages, pauses and edits, each slot outside a pause ran once or is audited."""

import random
from collections import Counter

import pytest

from dispatcher import preview

TRIGGERS = [
    {"every": 20},
    {"every": 45},
    {"every": 60},
    {"cron": "* * * * *"},
    {"cron": "*/2 * * * *"},
]


def random_options(rng):
    return {
        **rng.choice(TRIGGERS),
        "takes": rng.choice([0, 3, 20, 70]),
        "fails": rng.choice(["", "", "once", "for good"]),
        "overlap": rng.choice(["skip", "queue", "allow", "replace"]),
        "missed_run_policy": rng.choice(["skip", "run-once", "backfill"]),
        "max_backfill": rng.choice([1, 3]),
        "grace": rng.choice([0, 10, 60]),
        "jitter": rng.choice([0, 0, 15, 500]),
    }


def slots_between(lab, options, after, until):
    """In seconds, in (after, until]. Independent of the planner."""
    if "every" in options:
        return [slot for slot in range(0, int(until) + 1, options["every"]) if slot > after]
    upcoming = preview(
        start=lab.time(after), count=int(until - after) // 60 + 1, cron=options["cron"]
    )
    return [slot for slot in map(lab.seconds, upcoming) if slot <= until]


@pytest.mark.parametrize("seed", range(25))
async def test_every_slot_is_accounted_for_exactly_once(lab, seed):
    rng, clock, schedules = random.Random(seed), lab.clock, lab.app.schedules
    options, paused, owed, counted_to = random_options(rng), False, [], -0.001
    ever_allowed = options["overlap"] == "allow"
    await lab.put(**options)
    for _ in range(20):
        action = rng.choice(["run"] * 4 + ["outage", "no workers", "no leader", "pause", "edit"])
        seconds = rng.choice([0, 1, 20, 60, 61, 200, rng.randrange(300)])
        if action == "run":
            await clock.advance(seconds)
        elif action == "outage":
            await clock.outage(seconds * 3)
        elif action in ("no workers", "no leader"):
            with lab.workers_down() if action == "no workers" else lab.scheduler_down():
                await clock.advance(seconds)
        now = lab.seconds(clock.now)
        owed += [] if paused else slots_between(lab, options, counted_to, now)
        counted_to = now
        if action == "pause" or (paused and rng.random() < 0.5):
            await (schedules.resume if paused else schedules.pause)("s")
            paused = not paused
        elif action == "edit":
            options = random_options(rng)
            ever_allowed |= options["overlap"] == "allow"
            await lab.put(**options)

    # Whatever came before, it is still alive. The closing pause then settles what is still due.
    await schedules.resume("s")
    await clock.advance("10m")
    now = lab.seconds(clock.now)
    assert lab.times[-1] > now - 300
    owed += slots_between(lab, options, counted_to, now)
    await schedules.pause("s")
    await clock.advance("5m")

    firsts = [start for start in lab.starts if start.attempt == 1]
    ran = [start.slot for start in firsts]
    assert ran == sorted(set(ran))
    assert [start.iteration for start in firsts] == list(range(len(ran)))
    assert all(start.at >= start.slot for start in firsts)
    assert ever_allowed or lab.most_at_once == 1

    accounted = Counter(ran)
    for first, last, count in await lab.ranges("slots_missed") + await lab.ranges(
        "overlap_skipped"
    ):
        covered = [slot for slot in owed if first <= slot <= last]
        assert len(covered) == count, (first, last)
        accounted.update(covered)
    assert accounted == Counter(owed)
