import asyncio
import os
import signal
import socket

import pytest
from pydantic import BaseModel

from dispatcher import Cadence, Context, DispatcherError
from dispatcher.declare.startup import new_worker
from dispatcher.telemetry import fleet
from dispatcher.telemetry.families import Families
from dispatcher.telemetry.process import measured
from dispatcher.testing import Harness
from tests.operations.scraping import SHOP, Scrape, metrics_port, promtool, scrape
from tests.support.servers import free_port
from tests.support.waiting import eventually


class Note(BaseModel):
    text: str


async def of_fleet(app):
    return Scrape((await fleet.scrape(app)).decode())


def of_process(metrics):
    families = Families("")
    families.extend(metrics.collect())
    return Scrape(families.render().decode())


async def showing(port, name, value, **labels):
    async def look():
        found = await scrape(port)
        assert found.values(name, **labels) == [value]
        return found

    return await eventually(look)


async def test_attempts_are_counted_by_outcome_and_timed(app, redis_url):
    @app.task(retries=1)
    async def bake(ctx: Context, failures: int) -> None:
        await clock.sleep("2s")
        if ctx.attempt <= failures:
            raise RuntimeError("burnt")

    async with Harness(app, url=redis_url) as clock:
        with measured(app._runtime, None, new_worker(app._runtime)) as metrics:
            assert of_process(metrics)("run_attempts_total", outcome="failed") == 0
            await bake.enqueue_many([{"failures": count} for count in (0, 1, 2)])
            await clock.outage("40s")
            await clock.advance("1m")
            seen = of_process(metrics)

    for outcome, count in {"succeeded": 2, "retry": 2, "failed": 1, "cancelled": 0}.items():
        assert seen("run_attempts_total", task="bake", outcome=outcome) == count
    assert seen("run_duration_seconds_sum") == pytest.approx(10)
    assert [seen("run_duration_seconds_bucket", le=le) for le in ("1.0", "2.5")] == [0, 5]
    assert seen("run_start_delay_seconds_sum") == pytest.approx(3 * 40, abs=0.1)
    assert seen("run_start_delay_seconds_bucket", le="15.0") == 2
    assert app._runtime.hooks.on_endings == []


async def test_wakes_and_tokens_are_counted_without_run_time_ids(app, redis_url):
    @app.task
    async def think(ctx: Context, delay: int) -> None:
        ctx.record_usage(input_tokens=10, cache_read_tokens=90, output_tokens=5, model="small")
        ctx.record_usage(None, model="small")
        ctx.schedule_followup(delay, "again")

    app.schedule("careless", think, {"delay": 300}, cadence=Cadence())
    app.schedule("brisk", think, {"delay": 90}, cadence=Cadence())
    async with Harness(app, url=redis_url) as clock:
        with measured(app._runtime, None, new_worker(app._runtime)) as metrics:
            await app.schedules.put("user-42", think, {"delay": 3600}, cadence=Cadence())
            await clock.advance("100s")
            seen = of_process(metrics)
        assert "user-42" not in seen.text + (await of_fleet(app)).text

    assert seen("wakes_total", schedule="careless", zone="costly") == 1
    assert seen("wakes_total", schedule="brisk", zone="warm") == 2
    assert seen("wakes_total", schedule="(run-time)", zone="cold") == 1
    assert seen("model_tokens_total", task="think", model="small", kind="cache_read") == 4 * 90
    assert [seen("model_calls_total", cache=cache) for cache in ("hit", "unknown")] == [4, 4]


async def test_ten_thousand_one_time_schedules_make_no_more_series_than_one(app, redis_url):
    @app.task
    async def remind(ctx: Context) -> None: ...

    async def series_after(ids):
        await asyncio.gather(*(app.schedules.put(id, remind, at=clock.now) for id in ids))
        await clock.advance("1s")
        seen = await of_fleet(app)
        samples = seen.samples + of_process(metrics).samples
        return {(each.name, *sorted(each.labels.items())) for each in samples}

    async with Harness(app, url=redis_url) as clock:
        with measured(app._runtime, None, new_worker(app._runtime)) as metrics:
            for_one = await series_after(["first"])
            assert await series_after(f"user-{n}" for n in range(10_000)) == for_one
        assert (await app.status()).counters["runs_succeeded"] == 10_001


async def test_an_outage_shows_as_lateness_and_then_as_missed_slots(app, redis_url):
    @app.task
    async def beat(ctx: Context) -> None: ...

    @app.agent("reader").consumes(Note).handler
    async def read(ctx: Context) -> None: ...

    app.schedule("pulse", beat, every="1m")
    async with Harness(app, url=redis_url) as clock:
        await clock.advance("1s")
        await app.publish(Note(text="hello"))
        for _ in range(3):
            await app.enqueue("nobody-knows", key="once")
        await clock.outage("10m")
        late = await of_fleet(app)
        await clock.advance("1s")
        recovered = await of_fleet(app)

    assert late("schedule_overdue_seconds", schedule="pulse") == 541
    success = late("schedule_last_success_timestamp_seconds")
    assert late("schedule_next_fire_timestamp_seconds") - success == pytest.approx(60)
    assert late("queue_oldest_age_seconds", task="nobody-knows") == 600
    assert late("consumer_unread_artifacts", agent="reader") == 1
    assert late("consumer_lag_seconds", agent="reader") == pytest.approx(600, abs=0.1)
    assert late("duplicates_refused_total") == 2
    assert (recovered("schedule_overdue_seconds"), recovered("slots_missed_total")) == (0, 9)
    assert recovered("consumer_unread_artifacts") == 0
    assert recovered("queue_unserved_runs", task="nobody-knows") == 1
    assert recovered("queue_waiting_runs", task="reader", queue="default") == 0


async def test_made_up_names_stay_text_and_share_a_series_past_the_bound(app, monkeypatch):
    monkeypatch.setattr(fleet, "MAX_SERIES", 2)
    awkward = 'a"} 1\\n{b="é'
    for name in (awkward, awkward, "b", "c", "d"):
        await app.enqueue(name)
    seen = await of_fleet(app)
    assert seen("queue_waiting_runs", task=awkward) == 2
    assert seen("queue_waiting_runs", task="(others)") == 2
    assert len(seen.values("queue_waiting_runs")) == 3
    promtool("check", "metrics", text=seen.text)


async def test_a_scrape_reports_that_redis_is_away_and_recovers(make_app, own_redis):
    app = make_app(own_redis.url, resend_for=0)
    assert (await of_fleet(app))("redis_up") == 1
    own_redis.kill()
    away = await of_fleet(app)
    assert (away("redis_up"), away.values("leader_present")) == (0, [])
    own_redis.start()
    assert (await of_fleet(app))("redis_up") == 1


async def test_the_leader_serves_the_fleet_only_while_web_is_not_scraped(app, redis_url):
    async def leader_serves():
        families = Families("")
        await fleet.add_fleet(families, app._runtime.store, as_leader=True)
        return bool(families.collect())

    async with Harness(app, url=redis_url) as clock:
        assert await leader_serves()
        await of_fleet(app)
        assert not await leader_serves()
        await clock.outage("60s")
        assert await leader_serves()
        await of_fleet(app)
        await clock.outage("100s")
        assert not await leader_serves()
        await clock.outage("21s")
        assert await leader_serves()


async def test_serve_has_a_metrics_port_until_it_ends(app, serving):
    @app.task
    async def wait(ctx: Context) -> None:
        await asyncio.Event().wait()

    port = free_port()
    async with serving(app, metrics_port=port):
        run = await wait.enqueue()
        await showing(port, "worker_running_attempts", 1)
        await run.cancel()
        await showing(port, "run_attempts_total", 1, outcome="cancelled")
        seen = await showing(port, "runs_ended_total", 1, status="cancelled")
    assert (seen("scheduler_leading"), seen("workers")) == (1, 1)
    promtool("check", "metrics", text=seen.text)
    with pytest.raises(AssertionError, match="ConnectError"):
        await scrape(port)


async def test_a_port_in_use_stops_the_start_and_says_so(app):
    refusal = pytest.raises(DispatcherError, match="its own --metrics-port")
    with socket.create_server(("127.0.0.1", 0)) as taken, refusal:
        await app.serve(metrics_port=taken.getsockname()[1])


async def test_the_fleet_is_served_by_one_scheduler_also_after_a_takeover(app, processes):
    await app.enqueue("pack")
    first = processes.start("scheduler", SHOP, "--metrics-port", 0)
    await first.logged("leading")
    second = processes.start("scheduler", "--metrics-port", 0)
    await second.logged("scheduler_started")
    leader, standby = [await scrape(await metrics_port(each)) for each in (first, second)]
    assert (leader("scheduler_leading"), leader("queue_due_runs", task="pack")) == (1, 1)
    assert (standby("scheduler_leading"), standby.values("queue_due_runs")) == (0, [])

    first.terminate()
    assert await first.wait() == 0
    after = await showing(await metrics_port(second), "leader_term", leader("leader_term") + 1)
    assert after.values("schedule_next_fire_timestamp_seconds", schedule="yearly")


async def test_several_processes_have_one_endpoint_that_adds_them_up(app, processes):
    flags = "--processes", 2, "--concurrency", 1, "--metrics-port", 0
    pool = processes.start("worker", SHOP, *flags)
    port = await metrics_port(pool)
    held = [await app.enqueue("hold") for _ in range(3)]
    await showing(port, "worker_running_attempts", 2)
    for run in reversed(held):
        await run.cancel()
    seen = await showing(port, "run_attempts_total", 2, task="hold", outcome="cancelled")
    assert seen("run_duration_seconds_bucket", task="hold", le="+Inf") == 2
    promtool("check", "metrics", text=seen.text)

    child = int(pool.logs("worker_started")[0]["worker"].rpartition(":")[2])
    os.kill(child, signal.SIGSTOP)
    assert (await scrape(port))("run_attempts_total", task="hold", outcome="cancelled") == 2
    os.kill(child, signal.SIGCONT)
    await app.enqueue("pack")
    await showing(port, "run_attempts_total", 1, task="pack", outcome="succeeded")
    pool.terminate()
    assert await pool.wait() == 0


async def test_overlapping_slots_are_counted_as_skipped(app, redis_url):
    @app.task
    async def crawl(ctx: Context) -> None:
        await clock.sleep("150s")

    app.schedule("crawling", crawl, every="1m")
    async with Harness(app, url=redis_url) as clock:
        await clock.advance("170s")
        seen = await of_fleet(app)
    assert (seen("slots_skipped_total"), seen("slots_missed_total")) == (2, 0)


async def test_a_dead_workers_lease_and_its_at_most_once_run_are_counted(app, processes, serving):
    worker = processes.start("worker", SHOP, env={"DISPATCHER_LEASE": "1s"})
    run, port = await app.enqueue("hold"), free_port()

    async def is_running():
        return await run.status() == "running"

    await eventually(is_running)
    worker.kill()
    async with serving(app, metrics_port=port):
        seen = await showing(port, "runs_ended_total", 1, status="lost")
    assert seen("leases_lost_total") == 1
