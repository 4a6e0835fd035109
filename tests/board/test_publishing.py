"""What goes onto the board, when, and unchanged."""

import math
import tracemalloc
from typing import Any

import pytest
from pydantic import BaseModel, ConfigDict, Field, SecretStr, create_model

from dispatcher import Client, Fail, RunFailed, TooLarge
from dispatcher.board.store.drafts import Drafter
from dispatcher.hooks import Hooks
from tests.board.models import Note, Reading, Seen, readings


class Anything(BaseModel):
    value: Any


async def test_awkward_values_reach_readers_and_triggered_runs_unchanged(any_app):
    class Aliased(BaseModel):
        model_config = ConfigDict(extra="forbid")
        value: Any = Field(alias="Value")

    values = [130775545883395173, 2**70, [], {}, "😀\0\u2028", 0.1, None]
    copier = any_app.agent("copier").consumes(Aliased).publishes(Anything).max_concurrency(1)
    copier.handler(lambda ctx: Anything(value=ctx.artifacts[0].value))
    await any_app.publish_many(Aliased(Value=value) for value in values)
    await any_app.run_until_idle()
    assert [each.value for each in await any_app.get_artifacts(Anything)] == values


@pytest.mark.parametrize(
    ("artifact", "text"),
    [
        (Anything(value={"a": [math.nan]}), r"Anything\.value\.a\[0\] is nan"),
        (create_model("Level", x=float)(x=math.inf), r"Level\.x is inf"),
        (create_model("Login", key=SecretStr)(key="hunter2"), r"Login\.key is a secret"),
        (Anything(value=object()), "cannot be stored"),
        (Note.model_construct(text="\ud800"), "cannot be stored"),
        (Reading.model_construct(n="many"), "would not fit its own model.*n: "),
        ({"n": 1}, "instance of a pydantic model"),
    ],
)
async def test_what_would_be_altered_is_refused_with_its_whole_call(app, artifact, text):
    with pytest.raises(ValueError, match=text):
        await app.publish_many([Reading(n=1), artifact])
    assert await app.get_artifacts() == []


async def test_a_payload_past_the_limit_is_refused(make_app):
    with pytest.raises(TooLarge, match="MAX_PAYLOAD_BYTES"):
        await make_app(max_payload_bytes=100).publish(Note(text="x" * 100))


async def test_a_payload_by_name_is_checked_where_the_class_is_known(app, redis_url, namespace):
    app.agent("agent").consumes(Reading)
    with pytest.raises(ValueError, match="does not fit Reading: n: "):
        await app.publish("Reading", {"n": "many"})
    async with Client(redis_url, namespace=namespace) as client:
        await client.publish("Reading", {"n": 1})
        await client.publish("Foreign", {"a": 1})
    known, foreign = await app.get_artifacts()
    assert (known, type(foreign).__name__, foreign.a) == (Reading(n=1), "Foreign", 1)


async def test_a_key_holds_within_its_type_and_for_its_time(app, harness):
    @app.task
    async def repeat(ctx):
        ctx.publish(Reading(n=2), key="k")

    async with harness(app) as clock:
        await app.publish(Reading(n=1), key="k", key_ttl="1h")
        assert not (await app.publish(Note(), key="k")).duplicate
        await repeat.enqueue()
        await clock.advance("59m")
        assert (await app.publish(Reading(n=3), key="k")).duplicate
        await clock.advance("1m")
        await app.publish(Reading(n=4), key="k")
        assert await app.get_artifacts(Reading) == readings(1, 4)


async def test_a_publish_whose_reply_is_lost_is_stored_once(make_app, proxy):
    app = make_app(proxy.url)
    await app.publish(Note())
    lost = proxy.lose_reply("Reading")
    published = await app.publish(Reading(n=1))
    assert lost.is_set()
    assert [artifact.id for artifact in await app.board.list("Reading")] == [published.id]


async def test_only_the_attempt_that_succeeds_publishes(app):
    @app.task(backoff=0)
    async def flaky(ctx):
        ctx.publish(Reading(n=ctx.attempt))
        assert ctx.attempt == 3

    run = await flaky.enqueue()
    await app.run_until_idle()
    (artifact,) = await app.board.list()
    assert (artifact.payload, artifact.producer, artifact.run_id) == ({"n": 3}, "flaky", run.id)


@pytest.mark.parametrize(
    ("returned", "text"), [([Seen(ns=[]), Note()], "undeclared Note"), ({"n": 1}, "returned {'n'")]
)
async def test_an_undeclared_output_fails_the_run_and_nothing_commits(app, returned, text):
    app.agent("agent").publishes(Seen).handler(lambda ctx: returned)
    run = await app.enqueue("agent")
    await app.run_until_idle()
    with pytest.raises(RunFailed, match=text):
        await run.result()
    assert await app.get_artifacts() == []


@pytest.mark.parametrize(("tag", "fit"), [("x" * 31, 8), ("x" * 32, 7)])
async def test_an_output_counts_as_its_payload_its_tags_and_256_bytes(make_app, tag, fit):
    app, note = make_app(max_payload_bytes=300), Note(text="hi")
    assert len(note.model_dump_json()) == 13

    @app.agent("agent" * 20).publishes(Note, tags=tag).handler
    async def fill(ctx):
        for _ in range(fit):
            ctx.publish(note)
        with pytest.raises(TooLarge, match="2,400 bytes together"):
            ctx.publish(note)

    await app.enqueue("agent" * 20)
    await app.run_until_idle()
    assert await app.get_artifacts(Note) == [note] * fit


async def test_options_apply_to_one_output_and_declared_tags_to_their_own_agent(any_app):
    def publish_three(ctx):
        ctx.publish(Note())
        ctx.publish(Note(), tags='"once"', correlation_id='\\"😀', key=ctx.run_id)
        ctx.publish(Note())

    for name in "first", "second":
        any_app.agent(name).publishes(Note, tags=name).handler(publish_three)
        run = await any_app.enqueue(name)
    await any_app.run_until_idle()

    stored = [each for each in await any_app.board.list() if each.producer == "second"]
    assert [(set(each.tags), each.correlation_id, each.run_id) for each in stored] == [
        ({"second"}, run.id, run.id),
        ({"second", '"once"'}, '\\"😀', run.id),
        ({"second"}, run.id, run.id),
    ]


async def test_a_run_that_has_ended_can_publish_no_more(app):
    contexts = []

    @app.agent("agent").publishes(Note).handler
    async def keep(ctx):
        contexts.append(ctx)
        return Note()

    await app.enqueue("agent")
    await app.run_until_idle()
    with pytest.raises(RuntimeError, match="has returned"):
        contexts[0].publish(Note())


async def test_a_long_list_of_outputs_commits_in_order(app):
    app.agent("agent").publishes(Reading).handler(lambda ctx: readings(*range(10_000)))
    await app.enqueue("agent")
    await app.run_until_idle()
    assert await app.get_artifacts(Reading) == readings(*range(10_000))


async def test_ids_of_one_instant_keep_their_order_as_they_gain_digits(app, harness):
    async with harness(app):
        published = []
        for first, end in (0, 9), (9, 10), (10, 101), (101, 1002):
            published += await app.publish_many(readings(*range(first, end)), correlation_id="c")
        assert [each.id for each in published] == [f"1798761600000-{n}" for n in range(1002)]
        assert await app.get_artifacts(correlation_id="c") == readings(*range(1002))


async def test_runs_that_end_together_each_commit_their_own_outputs(any_app):
    @any_app.task
    async def emit(ctx, index: int) -> int:
        for part in range(index % 4):
            ctx.publish(Note(text=f"{index}.{part}"), correlation_id=str(index))
        if index % 5 == 0:
            raise Fail("after publishing")
        return index

    # A run with a key ends by a longer way than the rest of its batch.
    runs = [
        await emit.options(key=str(index) if index % 3 == 0 else None).enqueue(index)
        for index in range(60)
    ]
    await any_app.run_until_idle()

    succeeded = [index for index in range(60) if index % 5]
    expected = [
        (runs[index].id, str(index), f"{index}.{part}")
        for index in succeeded
        for part in range(index % 4)
    ]
    stored = await any_app.board.list()
    found = [(each.run_id, each.correlation_id, each.payload["text"]) for each in stored]
    assert sorted(found) == sorted(expected)
    assert [await runs[index].result() for index in succeeded] == succeeded
    assert (await any_app.status()).counters["artifacts_published"] == len(expected)


@pytest.mark.parametrize("results", [[7] * 12, [7] * 11 + [8], [8] + [7] * 11])
async def test_runs_that_end_together_keep_their_results_however_alike(any_app, results):
    @any_app.task
    async def emit(ctx, index: int) -> int:
        ctx.publish(Reading(n=index))
        return results[index]

    runs = [
        await emit.options(key=str(index) if index % 3 else None).enqueue(index)
        for index in range(12)
    ]
    await any_app.run_until_idle()

    assert [await run.result() for run in runs] == results
    assert sorted(each.n for each in await any_app.get_artifacts(Reading)) == list(range(12))


async def test_runs_that_end_together_share_a_key_only_if_it_is_the_same_text(any_app):
    keys = ["a", " a", "a b", "5 a", "a\tb", "a\t5", "\t", "a\nb", "a\0b", "😀"]

    @any_app.task
    async def emit(ctx, key: str):
        ctx.publish(Note(text=key), key=key)

    await emit.enqueue_many([{"key": key} for key in keys * 2])
    await any_app.run_until_idle()

    assert sorted(each.text for each in await any_app.get_artifacts(Note)) == sorted(keys)


def test_drafts_hold_no_spare_buffers():
    drafter = Drafter("Note", "writer", frozenset(), Hooks(), max_bytes=100)
    tracemalloc.start()
    try:
        drafts = [drafter.draft(b"{}", "thread") for _ in range(1000)]
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held / len(drafts) < 1000  # Each of orjson's own results would hold 4,096 bytes.


async def test_tags_add_up_and_the_correlation_id_passes_through_children(app):
    @app.task
    async def child(ctx):
        ctx.publish(Seen(ns=[]))

    @app.agent("agent").consumes(Reading).publishes(Note, tags="declared").handler
    async def handle(ctx):
        ctx.publish(Note(text=ctx.envelopes[0].id), tags={"given"})
        ctx.enqueue(child)

    source = await app.publish(Reading(n=1), correlation_id="order-1")
    await app.run_until_idle()
    _, note, _ = await app.board.list(correlation_id="order-1")
    assert (note.payload, note.tags) == ({"text": source.id}, ["declared", "given"])
