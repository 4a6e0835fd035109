"""Runs the examples on agents that a model runs, as printed."""

from tests.llm.model_server import answer, respond
from tests.support.pages import OPENING, examples, run


async def test_a_model_run_agent_and_a_pydantic_ai_agent(make_app, server):
    code = examples("models.md")
    first, durable = code[OPENING], code["Make your own pydantic-ai agent durable"]
    example = await run(first + durable, Dispatcher=make_app)
    server.answer({"priority": 4})
    server.answer("42")
    await example.app.publish(example.Ticket(text="The site is down"))
    await example.app.run_until_idle()
    asked = await example.research.enqueue("What is the answer?")
    await example.app.run_until_idle()
    assert await example.app.get_artifacts(example.Triage) == [example.Triage(priority=4)]
    assert await asked.result(0) == "42"


async def test_support_triage(redis_url, namespace, server, virtual, monkeypatch):
    def model(request):
        said, turn = str(request.body["messages"]), len(request.body["messages"]) // 2
        if "Where is" in said and turn < 2:
            calls = [("find_order", {"number": 7}), ("send_voucher", {"euros": 10})]
            return respond(request, [calls[turn]])
        usage = {"input_tokens": 10**6 if "novel" in said else 100, "output_tokens": 10}
        return answer(request, {"text": said}, usage)

    async def replies():
        return [each.text for each in await app.get_artifacts(shop.Reply)]

    server.reply(model)
    monkeypatch.setenv("DISPATCHER_URL", redis_url)
    monkeypatch.setenv("DISPATCHER_NAMESPACE", namespace)
    shop = await run(examples("support-example.md")[OPENING])
    async with shop.app as app, virtual(app) as clock:
        for customer in "ann", "bob":
            await shop.sign_up(customer)
        await clock.advance("1m")
        await shop.complain("ann", "Where is order 7?")
        await shop.complain("bob", "A whole novel")
        await clock.advance("1h")
        await shop.complain("bob", "And a sequel")
        await clock.advance("1h")

        (bobs,) = await replies()
        assert ("novel" in bobs, "order 7" in bobs) == (True, False)
        assert "budget" in (await app.schedules.get("bob")).wait_reason
        (asked,) = await app.approvals.list()
        assert (asked.tool, asked.args) == ("send_voucher", {"euros": 10})

        await clock.advance("2d")
        await app.approvals.answer(asked.token, True)
        await clock.advance(1)
        _, sequel, anns = await replies()
    assert ("sequel" in sequel, "novel" in sequel) == (True, False)
    assert ("lost in transit" in anns, "sent 10 euros to ann" in anns) == (True, True)
