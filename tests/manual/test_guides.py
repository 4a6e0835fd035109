"""The recipes of the guides, followed as a newcomer would. Each feature's tests run the rest."""

import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest
from pydantic import BaseModel

from dispatcher import RunFailed
from tests.llm.model_server import ModelServer, answer, respond
from tests.support.pages import OPENING, examples, run
from tests.support.waiting import eventually


@pytest.fixture
def server(monkeypatch):
    with ModelServer() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def inbox(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("inbox").mkdir()
    return Path("inbox")


@pytest.fixture
def load(make_app):
    """Runs a page's opening example, and then those under the given headings."""

    async def load(page, *headings, **given):
        code = "".join(examples(page)[heading] for heading in (OPENING, *headings))
        return await run(code, Dispatcher=make_app, **given)

    return load


@pytest.fixture
def follow(processes, tmp_path):
    """Saves a page's code as app.py, and types a section's commands. Returns what each printed."""

    async def dispatcher(*words):
        done = await processes.run(*words, cwd=tmp_path)
        assert done.returncode == 0, done
        return done.stdout

    async def follow(page, heading=OPENING):
        code = [text for title, text in examples(page).items() if title in (OPENING, heading)]
        (tmp_path / "app.py").write_text("".join(code))
        printed = []
        for line in examples(page, "sh")[heading].splitlines():
            _, command, *words = shlex.split(line)
            printed.append(await dispatcher(command, *words))
            if command in ("enqueue", "publish"):
                await dispatcher("worker", "app:app", "--burst")
        return printed

    return follow


async def test_an_approval_flow_from_the_shell(follow, app):
    id, question, _, runs = await follow("durable-runs.md", "Wait for a person's approval")

    assert "ApprovalWanted" in question
    assert runs.count("succeeded") == 2
    assert await (await app.runs.get(id.strip())).result(0) == "paid 40"


async def test_a_first_agent_from_the_shell(follow):
    _, payments = await follow("agents.md")

    assert ("biller" in payments, "9.5" in payments) == (True, True)


async def test_a_refund_that_is_refused_or_unanswered_is_not_paid(load, virtual):
    m = await load("durable-runs.md", "Wait for a person's approval")
    async with virtual(m.app) as clock:
        refused, ignored = await m.refund.enqueue_many([{"order": 1}, {"order": 2}])
        await m.app.publish(m.Approval(approved=False), correlation_id="refund-1")
        await clock.advance()
        assert await refused.result(0) == "refused"
        await clock.advance("3d")

        assert await ignored.result(0) == "nobody answered"
        assert clock.enqueued(m.pay_out) == []


async def test_steps_children_and_undoing(load, virtual, capsys):
    m = await load(
        "durable-runs.md",
        "Wait for a person's approval",
        "Run other tasks and wait for them",
        "Undo earlier steps when one fails",
    )
    async with virtual(m.app) as clock:
        await m.onboard.enqueue("ann")
        await clock.advance("3d")
        refunds, trip = await m.refund_all.enqueue([1, 2]), await m.book_trip.enqueue("bo", "Rome")
        await clock.advance()

        assert await refunds.result(0) == ["paid 40", "paid 40"]
        with pytest.raises(RunFailed, match="Rome is full"):
            await trip.result(0)
    assert capsys.readouterr().out.splitlines() == [
        "Welcome, ann",
        "Some tips, ann",
        "We are booking your trip, bo",
        "Sorry, the trip is off, bo",
    ]


async def test_a_watch_wakes_its_loop_only_for_a_change(load, virtual, inbox):
    m = await load("cadence.md")
    async with virtual(m.app) as clock:
        await clock.advance("5m")
        (inbox / "a.txt").write_text("Buy milk")
        await clock.advance("30s")
        assert len(await m.app.runs.list(task="announce", status="succeeded")) == 2
        await clock.advance("20m")
        assert len(await m.app.runs.list(task="announce", status="succeeded")) == 2


async def test_a_watched_agent_keeps_warm_for_50_minutes(load, virtual, inbox, server):
    server.answer("One note.")
    m = await load("cadence.md", "Call a model only when something changes")
    async with virtual(m.app) as clock:
        await clock.advance("1m")
        assert server.requests == []
        (inbox / "a.txt").write_text("Buy milk")
        await clock.advance("70m")

        assert await m.app.get_artifacts(m.Summary) == [m.Summary(text="One note.")]
    asked = [request.body["messages"][0]["content"] for request in server.requests]
    assert asked == ["Buy milk", *["Say OK."] * 12]


async def test_a_watched_agent_that_a_model_runs(load, virtual, inbox, server):
    def model(request):
        _, _, watched = request.body["messages"][-1]["content"].rpartition("Watched: ")
        return answer(request, {"text": watched})

    server.reply(model)
    (inbox / "a.txt").write_text("Buy milk")
    m = await load("models.md", "Run it when something changes")
    async with virtual(m.app) as clock:
        await clock.advance("1m")
        (inbox / "a.txt").write_text("Buy tea")
        await clock.advance("5m")

        *_, before, after = await m.app.get_artifacts(m.Summary)
        assert (before.text, after.text) == ('{"a.txt":"Buy milk"}', '{"a.txt":"Buy tea"}')
        assert {row.category: row.calls for row in await m.app.ledger()}["keep-warm"] == 1


async def test_a_change_reaches_the_model_of_an_agent_that_also_consumes(app, virtual, server):
    class Note(BaseModel):
        text: str

    seen, prompts = ["first"], []

    def model(request):
        prompts.append(request.body["messages"][-1]["content"])
        return answer(request, {"text": ""})

    @app.task
    async def look(ctx) -> str:
        return seen[-1]

    class Order(BaseModel):
        pass

    server.reply(model)
    agent = app.agent("reader").model("openai/gpt-4.1").consumes(Order, since="last_run")
    agent.schedule(every="10m", watch=look).publishes(Note)
    async with virtual(app) as clock:
        await clock.advance("1h")
        seen.append("second\nOrder: {}")
        await clock.advance("1h")

    assert [each.splitlines()[-1] for each in prompts] == [
        'Watched: "first"',
        'Watched: "second\\nOrder: {}"',
    ]
    assert prompts[-1].startswith("Woken because: ")


async def test_a_tool_waits_for_approval(load, virtual, server):
    def model(request):
        last = request.body["messages"][-1]
        if "Rank the ticket" in str(request.body):
            return answer(request, {"priority": 1})
        if last["role"] == "tool":
            return answer(request, {"text": last["content"]})
        return respond(request, [("refund", {"number": 7})])

    server.reply(model)
    m = await load("models.md", "Give it tools, and approve the risky ones")
    async with virtual(m.app) as clock:
        await m.app.publish(m.Ticket(text="Where is order 7?"))
        await clock.advance("2d")
        assert await m.app.get_artifacts(m.Reply) == []
        (asked,) = await m.app.approvals.list()
        await m.app.approvals.answer(asked.token, True)
        await clock.advance()

        assert await m.app.get_artifacts(m.Reply) == [m.Reply(text="refunded")]


async def test_a_budget_holds_a_customer_back(load, virtual, capsys):
    async def ask_the_model(text):
        return SimpleNamespace(usage={"input_tokens": 30_000, "output_tokens": 0})

    m, code = await load("budgets.md", ask_the_model=ask_the_model), examples("budgets.md")
    async with virtual(m.app) as clock:
        await run(code["Give each customer a budget"], app=m.app)
        await clock.advance("5h")
        await run(code["See what is left"], app=m.app)

        assert len(await m.app.runs.list(status="succeeded")) == 2
    assert "acme 60000" in capsys.readouterr().out


async def test_the_commands_on_schedules(load, follow, processes):
    m = await load("schedules.md")
    await m.app.run_until_idle()
    assert "nightly" in (await follow("schedules.md"))[0]

    commands = examples("schedules.md", "sh")
    typed = commands["Pause it, run it now, or run past slots"]
    for line in (typed + commands["Find out why it did not run"]).splitlines():
        done = await processes.run(*shlex.split(line)[1:])
        assert done.returncode == 0, done


async def test_support_triage_from_the_shell(load, server, serving, processes):
    server.answer({"text": "It is on its way."})
    m = await load("support-example.md")
    sign_up, complain, *_, read = examples("support-example.md", "sh")["Try it"].splitlines()

    async with serving(m.app):
        for line in sign_up, complain:
            done = await processes.run(*shlex.split(line)[1:])
            assert done.returncode == 0, done
        await eventually(lambda: m.app.get_artifacts(m.Reply))

    assert "It is on its way." in (await processes.run(*shlex.split(read)[1:])).stdout
