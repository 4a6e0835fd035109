"""Matching by meaning, with the real model."""

from pathlib import Path

import pytest
from pydantic import BaseModel

from dispatcher.board.feature import Blackboard
from dispatcher.board.semantic import DEFAULT_MODEL, SemanticModel, text_of
from tests.board.models import Note, Seen
from tests.support.waiting import eventually

# No ticket shares a word with the phrase that it should match.
MONEY = Note(text="My credit card was declined at checkout")
CRASH = Note(text="The app freezes and quits when I rotate my phone")
PHRASES = {"billing": "billing payment refund", "bugs": "mobile application crash"}


async def test_a_text_is_embedded_once_for_all_wakes_and_agents(app, harness):
    found = {}
    for name, phrase in PHRASES.items():
        agent = app.agent(name).schedule(every="1m").consumes(Note, semantic_match=phrase, tags="t")
        agent.publishes(Seen).handler(
            lambda ctx: found.setdefault(ctx.schedule_id, []).append(ctx.get_artifacts(Note))
        )
    async with harness(app) as clock:
        await app.publish_many([MONEY, CRASH], tags="t")
        await app.publish(Note(text="Without the tag, this never reaches the model"))
        await clock.advance("2m")
    assert found == {"billing": [[MONEY]] * 3, "bugs": [[CRASH]] * 3}
    assert app._runtime.feature(Blackboard).catalog.similarity.embedded == 2


def test_a_folder_gives_the_same_scores_as_the_hub(tmp_path):
    phrase = PHRASES["billing"]
    named = SemanticModel(DEFAULT_MODEL, [phrase])
    expected = named.scores(phrase, [MONEY, CRASH])
    (tmp_path / "model").symlink_to(Path(named._model.model._model_dir))
    from_folder = SemanticModel(str(tmp_path / "model"), [phrase])
    assert from_folder.scores(phrase, [MONEY, CRASH]) == pytest.approx(expected)
    assert expected[0] > 0.3 > expected[1]


async def test_a_model_that_will_not_load_skips_nothing(make_app, tmp_path, serving, caplog):
    broken, mended, taken = make_app(semantic_model=str(tmp_path)), make_app(), []
    for app in broken, mended:
        agent = app.agent("billing").consumes(Note, semantic_match=PHRASES["billing"])
        agent.handler(lambda ctx: taken.extend(ctx.artifacts))
    await broken.publish(MONEY)
    async with serving(broken):
        await eventually(lambda: "DISPATCHER_SEMANTIC_MODEL" in caplog.text)
    await mended.run_until_idle()
    assert taken == [MONEY]


def test_only_text_values_are_embedded():
    class Ticket(BaseModel):
        number: int
        notes: list[Note]
        extra: dict[str, str]

    assert text_of(Ticket(number=7, notes=[Note(text="a")], extra={"key": "b"})) == "a\nb"
