"""No script's work or reply grows with what users have stored."""

import pytest
from pydantic import BaseModel

from dispatcher import BlockingClient
from dispatcher.cli.commands import runs as runs_command

MIB = 1 << 20


class Note(BaseModel):
    n: int


@pytest.fixture
def work(app):
    @app.task
    async def work(ctx, text: str = "") -> str:
        return text

    return work


@pytest.mark.parametrize("output", ["children", "keyed children", "artifacts"])
async def test_a_large_commit_goes_alone(app, virtual, calls, output):
    @app.task
    async def parent(ctx):
        await clock.sleep("1s")
        for n in range(3000):
            if output == "artifacts":
                ctx.publish(Note(n=n))
            else:
                key = f"{ctx.run_id}-{n}" if output == "keyed children" else None
                ctx.enqueue(child.options(key=key, delay="1h"))

    child = app.task(name="child")(lambda ctx: None)
    async with virtual(app) as clock:
        runs = await parent.enqueue_many([{}] * 4)
        await clock.advance("1s")
        assert {await run.status() for run in runs} == {"succeeded"}

    assert [len(call.request["done"]) for call in calls if "done" in call.request] == [1] * 4


@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize("way", ["one by one", "together"])
async def test_a_claim_has_a_budget_of_bytes(app, virtual, calls, way, keyed):
    limits = {"concurrency_key": "n", "max_concurrency": 1} if keyed else {}

    @app.task(**limits)
    async def large(ctx, n: int, text: str): ...

    batch = [{"n": n, "text": "x" * (3 * MIB if n > 2 else 1)} for n in range(12)]
    async with virtual(app) as clock:
        if way == "together":
            await large.enqueue_many(batch)
        else:
            for arguments in batch:
                await large.enqueue(**arguments)
        await clock.advance()
        assert (await app.status()).runs["succeeded"] == 12

    assert 6 * MIB < max(call.bytes_received for call in calls) < 8 * MIB


async def test_reads_have_a_budget_of_bytes(app, work, calls):
    text = "x" * (3 * MIB)
    await work.enqueue_many([{"text": text}] * 6)
    await app.run_until_idle()
    calls.clear()

    whole = await app.runs.list()
    assert [(run.args["text"], run.result) for run in whole] == [(text, text)] * 6
    assert max(call.bytes_received for call in calls) < 7 * MIB

    calls.clear()
    brief = await app.runs.list(max_bytes=1000)
    assert [(run.args, run.omitted) for run in brief] == [({}, ["args", "result"])] * 6
    assert sum(call.bytes_received for call in calls) < 10_000


def test_runs_list_does_not_fetch_what_it_cannot_print(redis_url, namespace, calls, capsys):
    with BlockingClient(redis_url, namespace=namespace) as client:
        client.enqueue("work", {"text": "x" * MIB})
        client.enqueue("work", {"text": "small"})

    runs_command.list_runs(url=redis_url, namespace=namespace)

    printed = capsys.readouterr().out
    assert "large" in printed
    assert "small" in printed
    assert sum(call.bytes_received for call in calls) < 10_000


async def test_thousands_of_lanes_are_counted_listed_and_claimed_from_in_pages(app, work, calls):
    unserved = [await app.enqueue("nobody's", priority=n) for n in range(1700)]
    served = await work.enqueue()

    assert (await app.status()).runs["waiting"] == 1701
    first = await app.runs.list(status="waiting", limit=1000)
    second = await app.runs.list(status="waiting", limit=1000, cursor=first.cursor)
    assert sorted(run.id for run in first + second) == sorted(run.id for run in [*unserved, served])
    assert max(len(call.answer.get("waiting", ())) for call in calls) < 600

    await app.run_until_idle()
    assert await served.status() == "succeeded"


async def test_a_claim_looks_at_a_bounded_number_of_lanes(app, work, hand_worker):
    worker = await hand_worker(app)
    await app.queues.pause("stopped", force=True)
    for n in range(1200):
        await work.options(queue="stopped", priority=n).enqueue()
    served = await work.options(priority=9999).enqueue()

    assert [await worker.exchange(), await worker.exchange()] == [[], [served.id]]
