import pytest

from dispatcher import Cadence, Fail
from tests.cadence.virtual import starts, wakeups

HOUR = 3600


def loop(app, script=lambda ctx: None, *, cached=True, cadence=None, **options):
    """A loop that works in its first run. Returns whether each run was only to keep warm."""
    warm = []

    @app.task(retries=0)
    async def think(ctx):
        warm.append(ctx.keep_warm)
        ctx.record_usage(input_tokens=10, cache_read_tokens=1000 if cached else 0)
        if len(warm) == 1:
            ctx.worked()
        script(ctx)

    app.schedule("s", think, cadence=cadence or Cadence.economical(max_sleep="6h"), **options)
    return warm


async def test_after_work_it_stays_warm_until_the_break_even_then_sleeps_long(app, harness):
    warm = loop(app)
    async with harness(app) as clock:
        await clock.advance("13h")
        warm_times = list(range(240, 3000, 240))
        assert await starts(app, "s") == [0, *warm_times, 2880 + 6 * HOUR, 2880 + 12 * HOUR]
        assert warm == [False, *[True] * 12, False, False]
        info = await app.schedules.get("s")
        assert (info.iteration, info.consecutive_idle) == (3, 2)
        rows = {row.category: row.wakes for row in await app.ledger("s")}
        assert rows == {"work": 1, "keep-warm": 12, "idle-backoff": 2}


async def test_a_short_max_sleep_always_stays_warm_and_still_runs_for_real(app, harness):
    warm = loop(app, cadence=Cadence.economical(max_sleep="10m"), max_repeats=3)
    async with harness(app) as clock:
        await clock.advance("2h")
        assert await starts(app, "s") == [0, 240, 480, 600, 840, 1080, 1200]
    assert warm == [False, True, True, False, True, True, False]


async def test_nothing_is_kept_warm_that_was_not_cached(app, harness):
    warm = loop(app, cached=False)
    async with harness(app) as clock:
        await clock.advance("7h")
        assert await starts(app, "s") == [0, 6 * HOUR]
        assert await wakeups(app, "s", "cache_warm") == [False, False]
    assert not any(warm)


async def test_a_wait_longer_than_the_cache_is_bridged_and_kept_to_the_second(app, harness):
    warm = loop(app, lambda ctx: ctx.keep_warm or ctx.waiting_for("message", "a reply"))
    async with harness(app) as clock:
        await clock.advance(900)
        assert await starts(app, "s") == [0, 240, 480, 720, 900]
    assert warm == [False, True, True, True, False]


async def test_a_wake_or_a_late_start_makes_it_a_real_run(app, harness):
    warm = loop(app)
    async with harness(app) as clock:
        await clock.advance(100)
        assert (await app.schedules.get("s")).next_keeps_warm
        await app.wake("s", reason="push")
        await clock.advance(1)
        await clock.outage("20m")
        await clock.advance()
    assert warm == [False, False, False]


async def test_a_keep_warm_wake_that_fails_is_not_repeated(app, harness):
    def script(ctx):
        if ctx.keep_warm:
            raise Fail("overloaded")

    loop(app, script)
    async with harness(app) as clock:
        await clock.advance("5h")
        assert await starts(app, "s") == [0, 240]


async def test_the_cache_ages_from_the_last_call_in_whichever_run(app, harness):
    @app.task
    async def poll(ctx):
        if ctx.timer_iteration == 0:
            ctx.record_usage(cache_write_tokens=1000)
        ctx.waiting_for("ci", "a build")

    app.schedule("s", poll, cadence=Cadence())
    async with harness(app) as clock:
        await clock.advance("3h")
        warm = await wakeups(app, "s", "cache_warm")
        assert warm[:3] == [True] * 3
        assert not any(warm[4:])


@pytest.mark.parametrize(("ttl", "even"), [("5m", 3000), ("1h", 16 * HOUR)])
@pytest.mark.parametrize("longest", ["3m", "20m", "1h", "6h", "2d"])
def test_it_never_picks_a_sleep_that_is_slower_and_dearer_than_staying_warm(ttl, even, longest):
    cadence = Cadence.economical(ttl, longest)
    assert cadence.break_even_ms() == even * 1000
    for kind in (None, *cadence.kinds):
        for age in (0, 100, 239):
            for worked in (False, True):
                sleep = cadence.decide({kind: "x"} if kind else {}, worked=worked, cache_age=age)
                assert not cadence.wastes(sleep.delay_ms), sleep


def test_each_policy_refuses_the_options_of_the_other():
    with pytest.raises(ValueError, match=r"max_sleep is for Cadence\.economical"):
        Cadence(max_sleep="2h")
    with pytest.raises(ValueError, match="has no idle_ladder"):
        Cadence(policy="economical", idle_ladder=["1m"])
    with pytest.raises(ValueError, match="max_sleep: must be positive"):
        Cadence.economical(max_sleep=0)
