import threading

import pytest

from tests.llm.model_server import answer, respond, tool_results
from tests.llm.support import calls_in_ledger
from tests.support.waiting import eventually

APP = "tests.llm.researcher:app"


@pytest.mark.parametrize("executor", ["", "process"])
async def test_a_kill_during_request_15_of_20_costs_one_request(
    app, server, processes, tmp_path, executor
):
    calls, is_killed = tmp_path / "calls", threading.Event()
    env = server.environment | {"TOOL_CALLS": str(calls), "EXECUTOR": executor}

    def reply(request):
        if len(server.requests) == 15:
            is_killed.wait(60)
        page = len(tool_results(request)) + 1
        return (
            respond(request, [("look_up", {"page": page})]) if page < 20 else answer(request, "ok")
        )

    server.reply(reply)
    worker = processes.start("worker", APP, "--process-slots", 1, env=env)
    run = await app.enqueue("research")
    await eventually(lambda: len(server.requests) == 15, timeout=90)
    worker.kill()
    processes.start("worker", APP, "--process-slots", 1, env=env)
    await eventually(lambda: len(server.requests) > 15, timeout=90)
    is_killed.set()

    assert await run.result(timeout=60) == "ok"
    assert (len(server.requests), await calls_in_ledger(app)) == (21, 20)
    assert calls.read_text().split() == [str(page) for page in range(1, 20)]
