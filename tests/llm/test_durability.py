"""pydantic-ai agents with `DispatcherDurability`, awaited in handlers."""

import asyncio
import re
from datetime import timedelta

import pytest
from pydantic_ai import Agent, FunctionToolset, RunContext, exceptions
from pydantic_ai.capabilities import ModelFallback
from pydantic_ai.external_events import ExternalEventError, wait_for_external_event
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.usage import RequestUsage

from dispatcher.llm import DispatcherDurability, EventResolved
from tests.llm.model_server import answer
from tests.llm.support import Triage, at_once, calls_in_ledger
from tests.support.programs import ROOT


def new_agent(model="openai-chat:org/small", *more, name="helper", **options):
    return Agent(model, name=name, capabilities=[*more, DispatcherDurability()], **options)


def echo(server):
    server.reply(lambda request: answer(request, request.body["messages"][-1]["content"].upper()))


async def outcome(app, task):
    run = await task.enqueue()
    await app.run_until_idle()
    return await run.result(0)


async def test_outside_a_handler_it_does_nothing(app, server):
    server.call(("double", {"n": 2}))
    server.answer("four")

    def double(n: int) -> int:
        return 2 * n

    assert (await new_agent().run("go", toolsets=[FunctionToolset([double])])).output == "four"
    assert await app.ledger() == []


@pytest.mark.parametrize("how", ["run", "stream", "sync", "in a step"])
async def test_a_replay_sends_nothing_and_counts_nothing(app, server, how):
    agent, seen = new_agent(), []
    echo(server)

    async def ask(prompt):
        if how == "stream":
            async with agent.run_stream(prompt) as result:
                return await result.get_output()
        return (await agent.run(prompt)).output

    async def on_the_loop(ctx):
        for prompt in ("a", "b", "a"):
            seen.append(await (ctx.step("ask", ask, prompt) if how == "in a step" else ask(prompt)))
        if len(seen) == 3:
            raise ConnectionError

    def in_a_thread(ctx):
        seen.extend(agent.run_sync(prompt).output for prompt in ("a", "b", "a"))
        if len(seen) == 3:
            raise ConnectionError

    await outcome(
        app, app.task(name="t", backoff=at_once)(in_a_thread if how == "sync" else on_the_loop)
    )

    assert seen == ["A", "B", "A"] * 2
    assert (len(server.requests), await calls_in_ledger(app)) == (3, 3)


async def test_runs_side_by_side_keep_their_answers_in_whatever_order_they_start(app, server):
    agent = new_agent(deps_type=int)
    server.reply(lambda request: answer(request, request.body["messages"][0]["content"]))

    @agent.instructions
    def customer(run: RunContext[int]) -> str:
        return f"{run.prompt} {run.deps}"

    @app.task(backoff=at_once)
    async def both(ctx):
        asked = [("a", 1), ("b", 1), ("a", 2)][:: 1 if ctx.attempt == 1 else -1]
        results = await asyncio.gather(*(agent.run(text, deps=deps) for text, deps in asked))
        if ctx.attempt == 1:
            raise ConnectionError
        return [each.output for each in results]

    assert await outcome(app, both) == ["a 2", "b 1", "a 1"]
    assert len(server.requests) == 3


async def test_a_run_goes_on_when_a_deploy_changes_the_prompt_and_the_model(app, server):
    echo(server)

    @app.task(backoff=at_once)
    async def ask(ctx):
        result = await new_agent(f"openai-chat:v{ctx.attempt}").run(f"version {ctx.attempt}")
        if ctx.attempt == 1:
            raise ConnectionError
        return result.output

    assert (await outcome(app, ask), len(server.requests)) == ("VERSION 1", 1)


async def test_an_agent_that_a_tool_runs_is_part_of_that_step_and_is_counted(app, server):
    inner = new_agent(name="inner")

    async def delegate(run: RunContext) -> str:
        return (await inner.run("sub", usage=run.usage)).output

    outer = new_agent(tools=[delegate])
    server.call(("delegate", {}))
    server.answer("found")
    server.answer("done")

    @app.task(backoff=at_once)
    async def ask(ctx):
        output = (await outer.run("go")).output
        if ctx.attempt == 1:
            raise ConnectionError
        return output

    assert await outcome(app, ask) == "done"
    assert (len(server.requests), await calls_in_ledger(app)) == (3, 3)


async def test_a_misfit_that_the_handler_catches_is_replayed(app, server):
    agent = new_agent(output_type=Triage, retries=0)
    server.answer({"priority": "high"})

    @app.task(backoff=at_once)
    async def ask(ctx):
        with pytest.raises(exceptions.UnexpectedModelBehavior):
            await agent.run("go")
        if ctx.attempt == 1:
            raise ConnectionError

    await outcome(app, ask)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("status", "code", "kind"),
    [
        (401, "invalid_api_key", exceptions.ModelAuthenticationError),
        (400, "context_length_exceeded", exceptions.ModelContextWindowExceededError),
        (429, "insufficient_quota", exceptions.ModelQuotaExceededError),
    ],
)
async def test_a_providers_error_is_the_same_in_every_pass(app, server, status, code, kind):
    agent, caught = new_agent(), []
    server.refuse(status, code, {"x-should-retry": "false"})

    @app.task(backoff=at_once)
    async def ask(ctx):
        try:
            await agent.run("go")
        except kind as error:
            caught.append(
                (
                    isinstance(error, exceptions.ModelHTTPError),
                    error.status_code,
                    code in str(error),
                )
            )
        if ctx.attempt == 1:
            raise ConnectionError

    await outcome(app, ask)
    assert (caught, len(server.requests)) == ([(True, status, True)] * 2, 1)


@pytest.mark.parametrize("how", ["capability", "model"])
async def test_a_fallback_counts_each_response_once_under_its_own_model(make_app, server, how):
    app = make_app(prices={"dear": {"input": 100, "output": 0}, "cheap": {"input": 1, "output": 0}})

    def is_useless(response: ModelResponse) -> bool:
        return response.text == "dunno"

    if how == "model":
        both = OpenAIChatModel("dear"), OpenAIChatModel("cheap")
        agent = new_agent(FallbackModel(*both, fallback_on=is_useless))
    else:
        agent = new_agent(
            "openai-chat:dear", ModelFallback("openai-chat:cheap", fallback_on=is_useless)
        )
    usage = {"prompt_tokens": 1000, "completion_tokens": 1, "total_tokens": 1001}
    server.answer("dunno", usage=usage)
    server.answer("42", usage=usage)

    @app.task(backoff=at_once)
    async def ask(ctx):
        output = (await agent.run("go")).output
        if ctx.attempt == 1:
            raise ConnectionError
        return output

    assert await outcome(app, ask) == "42"
    assert sum(row.cost for row in await app.ledger()) == pytest.approx(0.101)


async def test_toolsets_that_could_not_be_steps_are_refused(app):
    @app.task(retries=0)
    async def ask(ctx):
        await new_agent().run("go", toolsets=[FunctionToolset([at_once])])

    run = await ask.enqueue()
    await app.run_until_idle()
    assert re.search("UserError: .*Dispatcher", (await run.info()).error)


@pytest.mark.parametrize("is_resolved", [True, False])
async def test_an_external_event_is_waited_for_without_a_worker(app, server, virtual, is_resolved):
    agent, tokens = new_agent(), []
    server.answer("draft")

    @agent.output_validator
    async def review(text: str) -> str:
        try:
            return await wait_for_external_event(
                "review", ask=tokens.append, timeout=timedelta(days=3)
            )
        except ExternalEventError:
            return "unreviewed"

    @app.task
    async def write(ctx):
        return (await agent.run("go")).output

    async with virtual(app) as clock:
        run = await write.enqueue()
        await clock.advance("2d")
        assert await run.status() == "waiting"
        if is_resolved:
            await app.publish(EventResolved(token=tokens[0], value="edited"))
            await app.publish("EventResolved", {"token": tokens[0], "value": "too late"})
        await clock.advance(1 if is_resolved else "1d")
        assert await run.result(0) == ("edited" if is_resolved else "unreviewed")
    assert (len(tokens), len(server.requests)) == (1, 1)


async def test_a_job_at_the_provider_is_polled_without_a_worker(app, virtual):
    looks = []

    class Slow(FunctionModel):
        def continuation_delay(self, response):
            return 3600

    def respond(messages, info):
        looks.append(None)
        if len(looks) < 3:
            return ModelResponse([], state="suspended", provider_response_id="job")
        usage = RequestUsage(input_tokens=5, output_tokens=7)
        return ModelResponse([TextPart("done")], usage=usage, provider_response_id="job")

    agent = new_agent(Slow(respond))

    @app.task
    async def ask(ctx):
        await ctx.sleep(1)
        return (await agent.run("go")).output

    async with virtual(app) as clock:
        run = await ask.enqueue()
        await clock.advance("90m")
        assert ((await run.info()).wait_reason, len(looks)) == ("sleeping", 2)
        await clock.advance("31m")
        assert (await run.result(0), len(looks)) == ("done", 3)


def test_only_pydantic_ais_public_modules_are_used():
    source = "".join(path.read_text() for path in (ROOT / "dispatcher").rglob("*.py"))
    imports = re.findall(
        r"(?:from|import) (pydantic_ai[\w.]*(?: import (?:\([^)]*\)|.*))?)", source
    )
    assert len(imports) > 10
    assert [each for each in imports if re.search(r"\b_\w", each)] == []
    assert [
        x
        for x in vars(DispatcherDurability)
        if re.match("_[a-z]", x) and hasattr(DispatcherDurability.__base__, x)
    ] == ["_abc_impl"]
