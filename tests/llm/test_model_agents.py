import sys

import pytest
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from dispatcher import Cadence, MissingExtra
from tests.cadence.virtual import virtual_time
from tests.llm.model_server import ModelServer
from tests.llm.support import Spam, Ticket, Triage, handle, triage


async def test_instructions_come_first_and_unchanged_and_usage_is_recorded(app, server):
    triage(app)
    server.answer({"priority": 2})
    await handle(app, "printer on fire", "no coffee")
    assert await app.get_artifacts(Triage) == [Triage(priority=2)] * 2
    first, second = (request.body for request in server.requests)
    assert first["messages"].pop() == {
        "role": "user",
        "content": 'Ticket: {"text":"printer on fire"}',
    }
    assert second["messages"].pop() == {"role": "user", "content": 'Ticket: {"text":"no coffee"}'}
    assert first == second
    assert first["messages"] == [{"role": "system", "content": "Rank the ticket."}]
    assert first["model"] == "org/small"
    (row,) = await app.ledger()
    assert (row.task, row.input_tokens, row.cache_read_tokens) == ("triage", 400, 2000)
    assert row.cost == pytest.approx(1200 / 1e6)


async def test_anthropic_is_asked_to_cache_the_instructions(app, server):
    triage(app).model("anthropic/claude-sonnet-5-5")
    usage = {"input_tokens": 5, "output_tokens": 3, "cache_creation_input_tokens": 100}
    server.answer({"priority": 1}, usage=usage)
    await handle(app, "hello")
    assert await app.get_artifacts(Triage) == [Triage(priority=1)]
    assert "priority" in str(server.requests[0].body["output_config"])
    assert server.requests[0].body["system"][-1]["cache_control"]["type"] == "ephemeral"
    (row,) = await app.ledger()
    assert (row.input_tokens, row.cache_write_tokens, row.output_tokens) == (5, 100, 3)


async def test_an_agent_can_have_its_own_server_and_choose_among_types(app, server):
    with ModelServer() as own:
        own.answer({"why": "an advert"}, tool=1, usage=None)
        model = OpenAIChatModel("local", provider=OpenAIProvider(base_url=f"{own.url}/v1"))
        triage(app).publishes(Spam).model(model)
        await handle(app, "buy now")
    assert await app.get_artifacts(Spam) == [Spam(why="an advert")]
    assert not server.requests
    (row,) = await app.ledger()
    assert (row.unknown_calls, row.input_tokens) == (1, None)


@pytest.mark.parametrize(
    ("output", "message"),
    [({"priority": "high"}, "priority: Input should be a valid integer"), ("Hmm.", "Invalid JSON")],
)
async def test_a_misfit_fails_publishes_nothing_and_still_costs(app, server, output, message):
    triage(app, retries=0)
    server.answer(output)
    await handle(app, "hello")
    (run,) = await app.runs.list(status="failed")
    assert "The answer of openai/org/small is not a valid Triage" in run.error
    assert message in run.error
    assert await app.get_artifacts(Triage) == []
    assert (await app.ledger())[0].output_tokens == 30


@pytest.mark.parametrize(
    ("status", "headers", "delay"),
    [(429, {"Retry-After": 70}, 70), (503, {"retry-after-ms": 9000}, 9), (500, {}, 20)],
)
async def test_a_provider_is_called_again_when_it_asks(
    app, server, redis_url, status, headers, delay
):
    triage(app, backoff=lambda _: 20)
    server.refuse(status, "busy", headers)
    server.answer({"priority": 1})
    async with virtual_time(app, redis_url) as clock:
        await app.publish(Ticket(text="hello"))
        await clock.advance(delay - 1)
        assert len(server.requests) == 1
        await clock.advance(1)
        assert await app.get_artifacts(Triage) == [Triage(priority=1)]


@pytest.mark.parametrize(
    ("status", "code"), [(401, "invalid_api_key"), (429, "insufficient_quota"), (404, "no_model")]
)
async def test_what_waiting_cannot_mend_is_not_retried(app, server, status, code):
    triage(app)
    server.refuse(status, code)
    await handle(app, "hello")
    (run,) = await app.runs.list(status="failed")
    assert code in run.error
    assert "test-key" not in run.error + run.traceback


async def test_a_timer_agent_that_sees_nothing_makes_no_call(app, server, redis_url):
    agent = app.agent("digest").schedule(cadence=Cadence()).publishes(Triage)
    agent.consumes(Ticket, since="last_run")
    app.agent("oracle").schedule(every="1d", after="1h").publishes(Spam)
    server.answer({"priority": 3})
    async with virtual_time(app, redis_url) as clock:
        await clock.advance(300)
        assert not server.requests
        await app.publish_many([Ticket(text="a"), Ticket(text="b")])
        await clock.advance(3000)
        (request,) = server.requests
        assert request.body["messages"][-1]["content"].count("Ticket: ") == 2
        assert [(row.category, row.calls) for row in await app.ledger("digest")] == [
            ("idle-backoff", 0),
            ("post-idle", 1),
        ]
        await clock.advance(300)
        assert len(server.requests) > 1


@pytest.mark.parametrize(
    ("model", "message"),
    [("gpt-4.1", "provider/name"), (7, "provider/name"), ("nobody/x", "set OPENAI_BASE_URL")],
)
async def test_a_bad_model_is_refused_at_start_up(make_app, model, message):
    app = make_app(model=model)
    triage(app)
    with pytest.raises(ValueError, match=message):
        await app.run_until_idle()


async def test_a_missing_extra_is_named_at_start_up(app, monkeypatch):
    monkeypatch.delitem(sys.modules, "dispatcher.llm.runner", raising=False)
    monkeypatch.setitem(sys.modules, "pydantic_ai", None)
    triage(app)
    with pytest.raises(MissingExtra, match="'llm' extra"):
        await app.run_until_idle()
