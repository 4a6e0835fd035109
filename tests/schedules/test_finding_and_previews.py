"""Searching schedules, previewing their slots, and seeing and stopping a backfill."""

from datetime import timedelta

import pytest

from dispatcher import Conflict, Context, ScheduleNotFound
from dispatcher.model.schedule import ScheduleError
from dispatcher.testing import Harness
from tests.operations.conftest import command  # noqa: F401


@pytest.fixture
def ran(app):
    """The slots that the task `report` has run."""
    slots = []

    @app.task
    async def report(ctx: Context, team: str = "") -> None:
        slots.append(ctx.fire_time)

    return slots


@pytest.fixture
def cli(command, app):  # noqa: F811
    """The harness has a namespace of its own."""
    return lambda *words: command(*words, "--namespace", app._runtime.store.settings.namespace)


async def listed(app, **filters):
    return [each.id for each in await app.schedules.list(**filters)]


async def test_a_search_finds_text_anywhere_in_the_id_or_the_task(app, ran):
    app.schedule("declared-invoices", "report", every="1h")
    async with Harness(app, url=app._runtime.settings.url):
        for n in range(600):
            await app.schedules.put(f"user-{n:03}", "report", cron="0 0 1 1 *")
        await app.schedules.put("zoë/Monthly-INVOICES", "report", cron="0 0 1 * *")
        await app.schedules.put("billing", "send_invoices", cron="0 0 1 * *")

        everywhere = ["billing", "declared-invoices", "zoë/Monthly-INVOICES"]
        assert await listed(app, search="invoices") == everywhere
        assert await listed(app, search="ZOË") == everywhere[2:]
        assert await listed(app, search="invoices", prefix="b") == ["billing"]
        assert await listed(app, search="invoices", among="declared") == ["declared-invoices"]
        assert await listed(app, search="user-.*") == []
        first = await app.schedules.list(search="9", limit=60)
        rest = await app.schedules.list(search="9", cursor=first.cursor)
        nines = [f"user-{n:03}" for n in range(600) if "9" in str(n)]
        assert ([each.id for each in first + rest], rest.cursor) == (nines, None)


async def test_schedules_are_filtered_by_what_has_gone_wrong(app, ran, virtual, redis, cli):
    async with virtual(app) as clock:
        await app.schedules.put("grid", "report", every="1h", missed_run_policy="skip")
        await app.schedules.put("interval", "report", interval="1h")
        await app.schedules.put("resting", "report", every="1h")
        await app.schedules.put("yearly", "report", cron="0 0 1 6 *")
        await clock.advance("1s")
        await app.schedules.pause("resting")
        await app.schedules.put("unplanned", "report", cron="30 * * * *")
        assert await listed(app, among="late") == []

        await clock.outage("190m")
        assert await listed(app, among="late") == ["grid", "interval", "unplanned"]
        assert await listed(app, among="paused") == ["resting"]
        assert (await cli("schedules", "list", "--among", "late")).out.count("LATE") == 3

        await clock.advance("1s")
        assert await listed(app, among="late") == []
        assert await listed(app, among="missed") == ["grid", "unplanned"]
        missed = (await app.schedules.get("grid")).missed
        assert (missed.count, missed.first.hour, missed.last.hour) == (3, 1, 3)
        await app.schedules.delete("unplanned")
        await app.schedules.delete("interval")
        await app.schedules.put("grid", "report", every="2d")
        await clock.advance("8d")
        assert await listed(app, among="missed") == []

        redis.hset(app._runtime.store.key("broken"), "yearly", "its zone is unknown")
        assert await listed(app, among="broken") == ["yearly"]
    with pytest.raises(ValueError, match='Did you mean "missed"'):
        await app.schedules.list(among="mised")


async def test_cut_history_says_so(app, ran, virtual, cli):
    async with virtual(app) as clock:
        await app.schedules.put("pulse", "report", every="1m")
        await clock.advance("5m")
        assert (await app.schedules.get("pulse")).history_from is None
        assert (await cli("audit", "pulse")).err == ""

        await clock.advance("30m")
        oldest = (await app.audit("pulse"))[0]["ts"]
        assert (await app.schedules.get("pulse")).history_from == oldest
        assert f"before {oldest:%F %T} UTC are no longer kept" in (await cli("audit", "pulse")).err
        assert (await cli("audit", "pulse", "--since", "2m")).err == ""


async def test_a_backfill_is_previewed_in_the_schedules_zone(app, virtual, cli):
    @app.task
    async def report(ctx: Context) -> None: ...

    async with virtual(app) as clock:
        await app.schedules.put("tokyo", report, at="00:30", timezone="Asia/Tokyo")
        await clock.advance("2d")
        span = "tokyo", "2027-01-01 00:00", "2027-01-09 00:00"

        plan = await app.schedules.preview_backfill(*span)
        table = (await cli("schedules", "backfill", *span, "--dry-run")).out

        assert plan.timezone == "Asia/Tokyo"
        assert [(x.at.isoformat(), x.status, x.ran, x.will_run) for x in plan.slots] == [
            ("2027-01-01T00:30:00+09:00", None, False, True),
            ("2027-01-02T00:30:00+09:00", None, True, True),
            ("2027-01-03T00:30:00+09:00", "succeeded", True, False),
        ]
        assert all(x in table for x in ("01-02 00:30:00 JST", "its record is gone", "ran: succ"))
        runs = await app.schedules.backfill(*span)
        assert [run.id for run in runs] == [x.run_id for x in plan.slots if x.will_run]


async def test_a_missed_range_typed_as_it_is_shown_loses_no_slot(app, ran, redis_url):
    async with Harness(app, start="2027-01-01T00:00:00.750Z", url=redis_url) as clock:
        await app.schedules.put("pulse", "report", every="1m", missed_run_policy="skip", grace="1s")
        await clock.advance("1s")
        await clock.outage("9m30s")
        await clock.advance("1s")
        missed = (await app.schedules.get("pulse")).missed

        runs = await app.schedules.backfill(
            "pulse", f"{missed.first:%F %T}", f"{missed.last:%F %T}"
        )

        assert len(runs) == missed.count == 9


async def test_a_backfill_under_way_is_seen_stopped_and_begun_again(app, virtual, cli):
    ran = []

    @app.task
    async def slow(ctx: Context) -> None:
        ran.append(ctx.fire_time)
        await clock.sleep("1s")

    async with virtual(app) as clock:
        await app.schedules.put("hourly", slow, cron="30 * * * *")
        span = clock.now - timedelta(hours=150), clock.now
        runs = await app.schedules.backfill("hourly", *span)
        triggered = await app.schedules.trigger("hourly")
        await clock.advance("2.5s")

        seen = (await app.schedules.get("hourly")).backfill
        assert (seen.waiting, seen.running) == (147, True)
        assert seen.next_slot == ran[-1] + timedelta(hours=1)
        assert seen.last_slot == span[1] - timedelta(minutes=30)
        assert "1 running, 147 waiting" in (await cli("schedules", "show", "hourly")).out

        stopped = await cli("schedules", "stop-backfill", "hourly", "--json")
        await clock.advance("1m")
        assert stopped.json == {"cancelled": [run.id for run in runs[3:]]}
        assert (len(ran), await triggered.status()) == (4, "succeeded")
        assert (await app.schedules.get("hourly")).backfill is None

        plan = await app.schedules.preview_backfill("hourly", *span)
        assert [(x.ran, x.will_run) for x in plan.slots] == [(True, False)] * 3 + [
            (False, True)
        ] * 147
        again = await app.schedules.backfill("hourly", *span)
        assert [run.id for run in again] == [run.id for run in runs[3:]]
        assert (await app.status()).runs["cancelled"] == 0
        assert len((await app.schedules.stop_backfill("hourly")).done) == 147
    with pytest.raises(ScheduleNotFound):
        await app.schedules.stop_backfill("hourli")


@pytest.mark.parametrize(
    "before", [None, {"every": "7m"}, {"interval": "7m"}], ids=["new", "grid", "interval"]
)
@pytest.mark.parametrize(
    "options",
    [
        {"every": "1h"},
        {"every": "1h", "after": "100m", "max_repeats": 4},
        {"cron": "15 */2 * * *", "timezone": "Asia/Kolkata"},
        {"interval": "1h"},
        {"at": "2027-01-01 05:00"},
    ],
    ids=str,
)
async def test_a_preview_gives_the_slots_that_then_run(app, ran, virtual, before, options):
    async with virtual(app) as clock:
        if before:
            await app.schedules.put("s", "report", **before)
        await clock.advance("10m")
        ran.clear()

        preview = await app.schedules.preview("s", "report", **options)
        assert await listed(app) == (["s"] if before else [])
        await app.schedules.put("s", "report", **options)
        await clock.advance("11h")

    assert preview.slots == ran[: 1 if "interval" in options else 5] != []


async def test_a_preview_refuses_and_warns_as_a_put_does(app, ran, virtual, cli):
    app.schedule("declared", "report", every="1h")
    async with virtual(app) as clock:
        await app.schedules.put("once", "report", at=clock.now)
        await clock.advance("1s")

        spent = await app.schedules.preview("once", "report", at="2027-02-01 00:00")
        rearmed = await app.schedules.preview("once", "report", at="2027-02-01 00:00", rearm=True)
        assert (spent.slots, "rearm=True" in spent.warning, len(rearmed.slots)) == ([], True, 1)
        with pytest.raises(Conflict, match="declared by the app"):
            await app.schedules.preview("declared", "report", every="2h")
        with pytest.raises(ScheduleError) as error:
            await app.schedules.preview("new", "report", cron="61 * * * *")
        assert list(error.value.problems) == ["cron"]
        words = "put new report --at 17:00 --timezone Asia/Tokyo --dry-run"
        assert "2027-01-05 17:00:00 JST" in (await cli("schedules", *words.split())).out
        assert await listed(app) == ["declared", "once"]
