"""Real workers, and a provider that keeps its own count."""

import asyncio
import json

import pytest

from tests.support.waiting import eventually

APP = "tests.money.spender:app"
A_CALL = json.dumps({"input_tokens": 1000, "output_tokens": 0}).encode()  # costs 1.00


class Provider:
    """Answers `allowed` requests, and keeps any others waiting until that is raised."""

    def __init__(self):
        self.allowed, self.asked, self.answered = float("inf"), 0, 0

    async def serve(self, reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        self.asked += 1
        await eventually(lambda: self.answered < self.allowed)
        if not reader.at_eof():
            self.answered += 1
            writer.write(b"HTTP/1.0 200 OK\r\n\r\n" + A_CALL)
        writer.close()


@pytest.fixture
async def provider(processes):
    provider = Provider()
    async with await asyncio.start_server(provider.serve, "127.0.0.1", 0) as server:
        processes.env["PROVIDER"] = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        yield provider
        provider.allowed = float("inf")


async def ledger_has(app, calls):
    async def look():
        assert sum(row.calls for row in await app.ledger()) == calls
        return True

    await eventually(look)


async def test_a_kill_at_call_15_of_20_leaves_all_35_in_the_ledger(app, processes, provider):
    provider.allowed = 15
    worker = processes.start("worker", APP)
    run = await app.enqueue("chat")
    await ledger_has(app, 15)
    worker.kill()
    processes.start("worker", APP)
    await eventually(lambda: provider.asked == 17)
    provider.allowed = float("inf")
    await run.result(timeout=30)
    (row,) = await app.ledger()
    assert (provider.answered, row.calls, row.cost, row.wakes) == (35, 35, 35, 1)


@pytest.mark.parametrize("task", ["seize_the_loop", "in_a_child"])
async def test_usage_is_sent_whatever_its_handler_does_next(app, processes, provider, task):
    processes.start("worker", APP, "--process-slots", 1)
    run = await app.enqueue(task)
    await ledger_has(app, 1)
    assert (await run.info()).status == "running"


async def test_three_workers_keep_within_a_budget_though_one_is_killed(app, processes, provider):
    provider.allowed, slots = 10, 2
    workers = [processes.start("worker", APP, "--concurrency", slots) for _ in range(3)]
    for worker in workers:
        await worker.logged("worker_started")
    await app.enqueue("fan_out")
    await eventually(lambda: provider.asked == 10 + 3 * slots)
    workers[0].kill()
    provider.allowed = float("inf")

    async def all_are_held():
        (budget,), runs = await app.budgets(), (await app.status()).runs
        return not runs["running"] and budget.waiting == runs["waiting"] and budget

    budget = await eventually(all_are_held)
    # The last call to be let through had at most every other slot's under way beside it.
    assert 30 <= budget.used <= provider.answered <= provider.asked < 30 + 3 * slots
    assert budget.waiting + budget.used == 200
