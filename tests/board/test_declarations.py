"""What the builder refuses, and what it compiles to."""

import importlib.util
import re
from datetime import UTC, datetime, time

import pytest
from pydantic import BaseModel, create_model

from dispatcher import BatchSpec, Dispatcher, JoinSpec, MissingExtra
from tests.board.models import Note, Reading, Seen

BATCH = BatchSpec(size=2)
EXCLUSIVE = "Cannot combine .schedule() with .batch() - mutually exclusive"


async def is_big(reading):
    return reading.n > 1


@pytest.mark.parametrize(
    ("declare", "text"),
    [
        (lambda a: a.schedule(), "Exactly one"),
        (lambda a: a.schedule(after=5), "Exactly one"),
        (lambda a: a.schedule(every=5, at=time(9)), "Exactly one"),
        (lambda a: a.schedule(every=5).schedule(every=6), "Exactly one"),
        (lambda a: a.schedule(every=5).consumes(Reading, batch=BATCH), EXCLUSIVE),
        (lambda a: a.consumes(Reading, batch=BATCH).schedule(every=5), EXCLUSIVE),
        (lambda a: a.schedule(every=0), "positive"),
        (lambda a: a.schedule(every=5, after=-1), "negative"),
        (lambda a: a.schedule(every=5, max_repeats=0), "max_repeats"),
        (lambda a: a.schedule(at=datetime(2030, 1, 1, tzinfo=UTC), max_repeats=2), "fires once"),
        (lambda a: a.schedule(cron="61 * * * *"), "cron"),
        (lambda a: a.consumes(Note, since="last_run").schedule(5, overlap="allow"), "refuses"),
        (lambda a: a.schedule(5, overlap="allow").consumes(Note, since="last_run"), "refuses"),
        (lambda a: a.schedule(5).consumes(Note, since="now"), "without a schedule"),
        (lambda a: a.schedule(5).consumes(Note, Seen, join=JoinSpec(by=id)), "mutually exclusive"),
        (lambda a: a.consumes(), "at least one"),
        (lambda a: a.consumes(dict), "pydantic model"),
        (lambda a: a.publishes(Note()), "pydantic model"),
        (lambda a: a.consumes(Note, tag="x"), 'Did you mean "tags"'),
        (lambda a: a.consumes(Note, since="lastrun"), 'Did you mean "last_run"'),
        (lambda a: a.consumes(Note, within=0), "within"),
        (lambda a: a.consumes(Note, within=5, since="last_run"), "not both"),
        (lambda a: a.consumes(Reading, where=is_big), "not async"),
        (lambda a: a.consumes(Note, semantic_match="x", semantic_threshold=30), "from 0 to 1"),
        (lambda a: a.consumes(Note, join=JoinSpec(by="text")), "several types"),
        (lambda a: a.consumes(Note, Reading, join=JoinSpec(by="text")), "not a field of Reading"),
        (lambda a: a.consumes(Note, Reading, join=JoinSpec(on=lambda a: 1)), "2 payloads"),
        (lambda a: JoinSpec(), "Exactly one"),
        (lambda a: BatchSpec(), "needs a size"),
        (lambda a: BatchSpec(size=0), "size"),
        (lambda a: a.max_concurrency(0), "max_concurrency"),
        (lambda a: a.with_context("recent"), "ContextProvider"),
        (lambda a: a.handler(lambda ctx, reading: None), "only ctx"),
    ],
)
def test_a_bad_declaration_is_refused_where_it_is_made(app, declare, text):
    with pytest.raises(ValueError, match=re.escape(text)):
        declare(app.agent("agent"))


@pytest.mark.parametrize(
    ("declare", "text"),
    [
        (lambda a: a.schedule(every=5), "Scheduled agents must have .publishes()"),
        (lambda a: a.consumes(Note, within="1h"), "Add a .schedule()"),
        (lambda a: a.consumes(Note).consumes(Note, Reading), "would never get one"),
        (lambda a: a.consumes(Note).publishes(create_model("Note")), "Duplicate name"),
        (
            lambda a: (
                a.schedule(5).consumes(Note, since="last_run").publishes(Seen).max_concurrency(2)
            ),
            'refuses overlap="allow"',
        ),
        (
            lambda a: a.schedule(5).consumes(Note, since="last_run").consumes(Note).publishes(Seen),
            "both with and without",
        ),
    ],
)
async def test_what_only_the_whole_declaration_shows_is_refused_at_start_up(app, declare, text):
    declare(app.agent("agent")).handler(lambda ctx: None)
    with pytest.raises(ValueError, match=re.escape(text)):
        await app.run_until_idle()


async def test_an_agent_needs_a_handler_or_a_model(app):
    agent = app.agent("agent").consumes(Note)
    with pytest.raises(ValueError, match="neither a handler nor a model"):
        await app.run_until_idle()
    agent.handler(lambda ctx: None)
    await app.run_until_idle()
    with pytest.raises(ValueError, match="once the app has started"):
        agent.consumes(Reading)


async def test_agents_and_tasks_share_one_set_of_names(app):
    app.agent("twin").handler(lambda ctx: None)
    with pytest.raises(ValueError, match="Duplicate name"):
        app.agent("twin")
    app.task(name="twin")(lambda ctx: None)
    with pytest.raises(ValueError, match="Duplicate name"):
        await app.run_until_idle()


async def test_a_missing_extra_is_named_at_start_up(app, monkeypatch):
    app.agent("agent").consumes(Note, semantic_match="money").handler(lambda ctx: None)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(MissingExtra, match="'semantic' extra"):
        await app.run_until_idle()


async def test_an_agent_is_an_ordinary_task_and_schedule(app, harness):
    class Renamed(BaseModel):
        __artifact_name__ = "v2"

    agent = app.agent("slow", queue="reports")
    agent.schedule(every="10s")
    agent.description("Takes its time")
    agent.consumes(Note, Reading, tags="a", within="1h")
    agent.publishes(Renamed)
    agent.max_concurrency(3)
    agent.handler(lambda ctx: clock.sleep("1h"))
    async with harness(app) as clock:
        await clock.advance("1m")
        running = await app.runs.list(status="running")
        assert [(run.schedule_id, run.queue) for run in running] == [("slow", "reports")] * 3
        (info,) = (await app.board.overview()).agents
    assert (info.description, info.trigger, info.publishes) == ("Takes its time", "timer", ["v2"])
    assert [(i.types, i.conditions) for i in info.consumes] == [
        ([name], "tags a; within 1h") for name in ("Note", "Reading")
    ]


def test_no_agent_may_pass_for_the_outside_world(app):
    with pytest.raises(ValueError, match="another name"):
        app.agent("external")


def test_a_bad_global_provider_is_refused():
    with pytest.raises(ValueError, match="ContextProvider"):
        Dispatcher("memory://", context_provider=Reading)
