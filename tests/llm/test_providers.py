"""What reaches a provider: for each current model, and from a self-paced loop."""

import json
import typing

import openai
import pytest
from pydantic_ai.models import KnownModelName

from dispatcher import Cadence
from dispatcher.llm import models
from tests.llm.support import Ticket, Triage, calls_in_ledger, handle, triage

CURRENT = [
    name.replace(":", "/")
    for name in typing.get_args(KnownModelName.__value__)
    if name.startswith(("openai:", "anthropic:"))
]


def find_order(id: int) -> str:
    raise AssertionError("No tool is to run.")


@pytest.fixture
def as_if_hosted(server, monkeypatch):
    """No base URL is set, and yet the client's own default is the loopback server."""
    make = openai.AsyncOpenAI.__init__

    def with_our_address(self, **options):
        make(self, **options | {"base_url": f"{server.url}/v1"})

    monkeypatch.setattr(openai.AsyncOpenAI, "__init__", with_our_address)
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert str(models.connect("openai/any").client.base_url).startswith(server.url)


def test_both_providers_are_listed():
    assert {name.partition("/")[0] for name in CURRENT} == {"openai", "anthropic"}


@pytest.mark.parametrize("name", CURRENT)
@pytest.mark.parametrize("way", ["hosted", "hosted, with a tool", "base URL"])
async def test_every_current_model_is_asked_and_answers(app, server, request, name, way):
    if way != "base URL":
        request.getfixturevalue("as_if_hosted")
    agent = triage(app).model(name)
    if "tool" in way:
        agent.tools(find_order)
    server.answer({"priority": 2})
    await handle(app, "help")

    (sent,) = server.requests
    assert sent.body["model"] == name.partition("/")[2]
    assert ("Rank the ticket." in json.dumps(sent.body), "help" in json.dumps(sent.body)) == (1, 1)
    if name.startswith("openai") and way != "base URL":
        assert (sent.path, sent.body["store"]) == ("/v1/responses", False)
    assert await app.get_artifacts(Triage) == [Triage(priority=2)]


def loop(app, cadence):
    agent = app.agent("triage").model("anthropic/claude-sonnet-4-6").description("Rank the ticket.")
    return agent.schedule(cadence=cadence).consumes(Ticket, since="last_run").publishes(Triage)


@pytest.mark.parametrize("ttl", ["5m", "1h"])
async def test_a_loop_asks_for_its_cadences_cache_lifetime(app, server, virtual, ttl):
    loop(app, Cadence(cache_ttl=ttl))
    server.answer({"priority": 2})
    async with virtual(app) as clock:
        await app.publish(Ticket(text="help"))
        await clock.advance("4h")
        *_, last = await app.audit("triage", event="wakeup_scheduled")
    (sent,) = server.requests
    assert sent.body["system"][-1]["cache_control"] == {"type": "ephemeral", "ttl": ttl}
    assert last["cache_warm"] is False


@pytest.mark.parametrize("has_tools", [False, True])
async def test_a_keep_warm_wake_repeats_the_prefix_and_does_nothing(
    app, server, virtual, has_tools
):
    agent = loop(app, Cadence.economical(max_sleep="1d"))
    server.answer({"priority": 2})
    if has_tools:
        agent.tools(find_order)
        server.call(("find_order", {"id": 1}))
    async with virtual(app) as clock:
        await app.publish(Ticket(text="help"))
        await clock.advance(1)
        await app.publish(Ticket(text="not for a keep-warm wake"))
        await clock.advance("3h")
        assert await app.get_artifacts(Triage) == [Triage(priority=2)]
        by_category = {row.category: row.calls for row in await app.ledger()}
        assert (by_category["keep-warm"], await calls_in_ledger(app)) == (12, 13)

    real, *warming = (each.body for each in server.requests)
    not_the_prefix = dict.fromkeys(["messages", "max_tokens", "stream"])
    for body in warming:
        assert body | not_the_prefix == real | not_the_prefix
        assert (body["max_tokens"], "Ticket" in json.dumps(body["messages"])) == (1, False)
