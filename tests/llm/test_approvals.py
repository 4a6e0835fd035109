import asyncio
import json

import httpx
import pydantic_ai
import pytest
from pydantic import BaseModel
from pydantic_ai.capabilities import HandleDeferredToolCalls

from dispatcher import BlockingClient, Client, Conflict, Context
from dispatcher.llm import (
    ApprovalAnswered,
    ApprovalNotFound,
    ApprovalRequested,
    DispatcherDurability,
    needs_approval,
)
from dispatcher.web import create_app
from tests.llm.model_server import answer, respond, tool_results
from tests.llm.support import Ticket, Triage, calls_in_ledger, handle, triage


@pytest.fixture
def sent():
    return []


@pytest.fixture
def voucher(sent):
    def send_voucher(ctx: Context, euros: int) -> str:
        sent.append(euros)
        return "sent"

    return needs_approval(send_voucher)


@pytest.fixture
async def asked(app, server, voucher):
    triage(app).tools(voucher)
    server.call(("send_voucher", {"euros": 10}))
    server.answer({"priority": 1})
    await handle(app, "late again")
    (asked,) = await app.approvals.list()
    return asked


def shop_agent(sent, *more, **options):
    def pay(euros: int) -> None:
        sent.append(euros)

    tools = [pydantic_ai.Tool(pay, requires_approval=True)]
    capabilities = [DispatcherDurability(**options), *more]
    return pydantic_ai.Agent("openai-chat:x", name="shop", tools=tools, capabilities=capabilities)


async def test_an_approval_waits_for_longer_than_its_artifact_is_kept(
    any_app, server, voucher, sent, virtual
):
    app = any_app
    triage(app).tools(voucher).model("openai/org/small")
    server.call(("send_voucher", {"euros": 10}))
    server.answer({"priority": 1})
    async with virtual(app) as clock:
        await app.publish(Ticket(text="late again"))
        await clock.advance("1d")
        (request,) = await app.board.list("ApprovalRequested")
        token, run_id = request.correlation_id, request.run_id
        assert ApprovalRequested(**request.payload) == ApprovalRequested(
            token=token, run_id=run_id, tool="send_voucher", args={"euros": 10}
        )
        await clock.advance("20d")
        assert await app.board.list() == []
        (asked,) = await app.approvals.list()
        assert (asked.token, asked.task, asked.args) == (token, "triage", {"euros": 10})
        assert (await app.approvals.list(run_id), sent) == ([asked], [])

        await app.approvals.answer(token, True)
        await clock.advance(0)

        assert (await app.get_artifacts(Triage), sent) == ([Triage(priority=1)], [10])
        assert (await app.approvals.list(), len(server.requests)) == ([], 2)


async def test_a_refusal_is_told_to_the_model(app, server, asked, sent):
    await app.approvals.answer(asked.token, False, "We sent one last week.")
    await app.run_until_idle()
    assert tool_results(server.requests[1]) == ["We sent one last week."]
    assert (sent, await app.get_artifacts(Triage)) == ([], [Triage(priority=1)])
    assert await calls_in_ledger(app) == 2


async def test_of_answers_at_once_one_wins_and_the_others_are_told(app, asked, sent):
    answers = [app.approvals.answer(asked.token, each) for each in (False, True, False, True)]
    results = await asyncio.gather(*answers, return_exceptions=True)
    await app.run_until_idle()

    assert sorted(type(each).__name__ for each in results) == ["ApprovalInfo", *["Conflict"] * 3]
    assert sent == [10] * (results.index(asked) % 2)
    with pytest.raises(Conflict, match="no longer waits"):
        await app.approvals.answer(asked.token, True)


@pytest.mark.parametrize("way", ["class", "name", "many", "blocking"])
async def test_the_first_answer_that_is_published_wins(app, asked, sent, redis_url, namespace, way):
    async with Client(redis_url, namespace=namespace) as client:
        await client.publish("ApprovalAnswered", {"approved": "maybe"}, correlation_id=asked.token)
        yes = ApprovalAnswered(token=asked.token, approved=True)
        if way == "class":
            await client.publish(yes)
        elif way == "name":
            await client.publish("ApprovalAnswered", yes.model_dump())
        elif way == "many":
            await client.publish_many([yes])
        else:
            with BlockingClient(redis_url, namespace=namespace) as blocking:
                await asyncio.to_thread(blocking.publish, yes)
        await client.publish(ApprovalAnswered(token=asked.token, approved=False))
    await app.run_until_idle()
    assert sent == [10]


async def test_the_calls_of_one_response_are_answered_in_any_order(app, server, voucher, sent):
    triage(app).tools(voucher)
    server.call(*(("send_voucher", {"euros": n}) for n in (1, 2, 3)))
    server.call(("send_voucher", {"euros": 4}))
    server.answer({"priority": 1})
    await handle(app, "late again")

    for euros, others in [(3, {1, 2}), (1, {2}), (2, {4}), (4, set())]:
        (asked,) = [x for x in await app.approvals.list() if x.args["euros"] == euros]
        await app.approvals.answer(asked.token, euros != 2)
        await app.run_until_idle()
        assert {each.args["euros"] for each in await app.approvals.list()} == others

    assert (sorted(sent), len(server.requests)) == ([1, 3, 4], 3)
    assert len(await app.get_artifacts(ApprovalRequested)) == 4


async def test_another_agent_can_decide(app, server, voucher, sent):
    triage(app).tools(voucher)

    @app.agent("clerk").consumes(ApprovalRequested).publishes(ApprovalAnswered).handler
    def decide(ctx):
        (request,) = ctx.artifacts
        return ApprovalAnswered(token=request.token, approved=request.args["euros"] < 50)

    server.call(("send_voucher", {"euros": 10}), ("send_voucher", {"euros": 500}))
    server.answer({"priority": 1})
    await handle(app, "late again")
    assert (sent, await app.get_artifacts(Triage)) == ([10], [Triage(priority=1)])


async def test_agents_side_by_side_can_both_wait_and_one_can_time_out(app, server, sent, virtual):
    agent = shop_agent(sent, approval_timeout="1d")

    def reply(request):
        if results := tool_results(request):
            return answer(request, results[0] or "paid")
        return respond(request, [("pay", {"euros": int(request.body["messages"][-1]["content"])})])

    server.reply(reply)

    @app.task
    async def both(ctx):
        return [each.output for each in await asyncio.gather(agent.run("1"), agent.run("2"))]

    async with virtual(app) as clock:
        run = await both.enqueue()
        await clock.advance("1h")
        tokens = {each.args["euros"]: each.token for each in await app.approvals.list()}
        await app.approvals.answer(tokens[2], True)
        await clock.advance("1d")
        assert (await run.result(0))[0] == "Nobody approved the tool call in time."
        assert (sent, len(tokens), len(server.requests)) == ([2], 2, 4)


async def test_an_agents_own_handler_has_the_first_say(app, server, sent):
    def allow(run, requests, token):
        return requests.build_results(approve_all=True)

    agent = shop_agent(sent, HandleDeferredToolCalls(allow))
    server.call(("pay", {"euros": 1}))
    server.answer("done")

    @app.task
    async def pay(ctx):
        await agent.run("go")

    await pay.enqueue()
    await app.run_until_idle()
    assert (sent, await app.board.list()) == ([1], [])


async def test_a_cancelled_run_asks_no_more_until_it_is_retried(app, asked, sent):
    await (await app.runs.get(asked.run_id)).cancel()
    assert await app.approvals.list(asked.run_id) == await app.approvals.list() == []
    with pytest.raises(Conflict):
        await app.approvals.answer(asked.token, True)

    await app.runs.retry(asked.run_id)
    await app.run_until_idle()

    assert (await app.approvals.list(), sent) == ([asked], [])


async def test_they_are_listed_a_page_at_a_time(app, server, voucher):
    triage(app).tools(voucher)
    server.call(("send_voucher", {"euros": 1}))
    await handle(app, "a", "b", "c")
    first = await app.approvals.list(limit=2)
    rest = await app.approvals.list(limit=2, cursor=first.cursor)
    assert (len({each.token for each in first + rest}), len(rest), rest.cursor) == (3, 1, None)


async def test_bad_answers_are_refused(app, asked):
    with pytest.raises(ApprovalNotFound, match="Check the token"):
        await app.approvals.answer(asked.token[:-1], True)
    with pytest.raises(ValueError, match="True or False"):
        await app.approvals.answer(asked.token, "no")
    with pytest.raises(ValueError, match="does not fit ApprovalAnswered: approved"):
        await app.publish("ApprovalAnswered", {"token": asked.token})
    assert await app.approvals.list() == [asked]


async def test_an_apps_own_types_of_these_names_are_left_alone(app):
    class ApprovalAnswered(BaseModel):
        token: int

    app.retain(ApprovalAnswered)
    await app.publish("ApprovalAnswered", {"token": 1})
    await app.publish(ApprovalAnswered(token=2), correlation_id="mine")
    await app.publish("ApprovalRequested", {"amount": 3})
    assert (await app.board.list())[1].correlation_id == "mine"
    assert (await app.get_artifacts())[0] == ApprovalAnswered(token=1)


async def test_over_http(app, asked, sent):
    transport = httpx.ASGITransport(create_app(app), client=("127.0.0.1", 1))
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
        listed = (await http.get("/v1/approvals", params={"run_id": asked.run_id})).json()
        assert [each["args"] for each in listed["items"]] == [{"euros": 10}]
        tries = [("nobody", True), (asked.token, "no"), (asked.token, True), (asked.token, False)]
        statuses = [
            (await http.post(f"/v1/approvals/{token}", json={"approved": approved})).status_code
            for token, approved in tries
        ]
    await app.run_until_idle()
    assert (statuses, sent) == ([404, 422, 200, 409], [10])


async def test_from_the_command_line(app, server, asked, processes):
    listed = await processes.run("approvals", "list")
    denied = await processes.run("approvals", "deny", asked.token, "--message", "No.", "--json")
    late = await processes.run("approvals", "approve", asked.token)
    await app.run_until_idle()

    assert asked.token in listed.stdout
    assert 'send_voucher {"euros":10}' in listed.stdout
    assert json.loads(denied.stdout)["run_id"] == asked.run_id
    assert (late.returncode, "no longer waits" in late.stderr) == (1, True)
    assert tool_results(server.requests[1]) == ["No."]
