"""What retention removes, and how it says so."""

import logging

from dispatcher.declare import registry
from tests.board.models import Note, Reading, Seen, all_seen, readings, seen


async def test_trimming_what_an_agent_has_not_read_is_an_error(app, harness, caplog):
    app.retain(Reading, count=2)
    agent = app.agent("daily").schedule(every="1d").consumes(Reading, since="last_run")
    agent.publishes(Seen).handler(lambda ctx: seen(ctx.get_artifacts(Reading)))
    async with harness(app) as clock:
        await app.publish(Reading(n=0))
        await clock.advance()
        ids = [each.id for each in await app.publish_many(readings(1, 2, 3, 4, 5))]
        await clock.advance("1h")
        (event,) = await app.audit(event="unread_trimmed")
        assert [event[name] for name in ("agent", "count", "first", "last")] == [
            *("daily", 3, ids[0], ids[2])
        ]
        (consumer,) = (await app.board.overview()).types[0].consumers
        assert (consumer.unread, consumer.lag_seconds) == (2, 3600)
        await clock.advance("23h")
        assert await all_seen(app) == [[0], [4, 5]]
    (record,) = (each for each in caplog.records if "unread_trimmed" in each.getMessage())
    assert record.levelno == logging.ERROR


async def test_a_window_raises_only_while_it_reaches_trimmed_artifacts(app, harness):
    app.retain(Reading, count=2)
    agent = app.agent("agent", retries=0).schedule(every="1h", after="1h").publishes(Seen)
    newest = []

    @agent.consumes(Reading, within="150m").handler
    async def look(ctx):
        newest.append(seen(ctx.get_artifacts(Reading, since="45m")).ns)
        return seen(ctx.get_artifacts(Reading))

    async with harness(app) as clock:
        await app.publish(Reading(n=0))
        await clock.advance("40m")
        await app.publish_many(readings(1, 2))
        await clock.advance("1m")
        await clock.advance("139m")
        failed = await app.runs.list(status="failed")
        assert [run.error.split(":")[0] for run in failed] == ["WindowTrimmed"] * 2
        assert "app.retain(Reading" in failed[0].error
        assert (await all_seen(app), newest) == ([[1, 2]], [[1, 2], [], []])


async def test_a_longer_retention_holds_without_any_schedule_being_declared(make_app, redis_server):
    app = make_app()
    app.retain(Reading, age="30d")
    await app.publish(Reading(n=1))
    await app._runtime.store.call("clock", {"set": await app._runtime.store.now() + 8 * 86_400_000})
    await app.run_until_idle()
    assert await app.get_artifacts() == readings(1)


async def test_nothing_of_the_board_is_left_in_the_end(make_app, redis_server, namespace):
    app, later = make_app(), make_app()
    app.agent("agent").consumes(Reading, Note).handler(lambda ctx: None)
    await app.publish(Reading(n=1), key="k")
    await app.run_until_idle()
    await registry.declare(later._runtime, None)
    await app._runtime.store.call(
        "clock", {"set": await app._runtime.store.now() + 38 * 86_400_000}
    )
    await later.run_until_idle()
    with redis_server.client() as client:
        assert client.keys(f"dispatcher:{{{namespace}}}:board*") == []
    (dropped,) = await later.audit(event="waiting_artifact_dropped")
    assert (dropped["agent"], dropped["count"]) == ("agent", 1)


async def test_large_payloads_are_trimmed_a_few_at_a_time_until_none_is_left(app, harness):
    app.retain(Note, age="1h")
    async with harness(app) as clock:
        await app.publish_many([Note(text="x" * 1_000_000)] * 12)
        await clock.advance("61m")
        assert (await app.status()).counters["artifacts_trimmed"] == 12
