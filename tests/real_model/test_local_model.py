"""Agents on llama.cpp and a very small model. This tests the wire and the ledger, not judgement."""

import socket
import subprocess
from typing import Literal

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from pydantic import BaseModel

from dispatcher import Cadence
from tests.support.pages import examples, run
from tests.support.programs import SMALL_MODEL, find_program
from tests.support.waiting import eventually

INSTRUCTIONS = "You sort the tickets of a help desk. Say how urgent the ticket is. " * 5


class Ticket(BaseModel):
    text: str


class Triage(BaseModel):
    urgency: Literal["low", "high"]


@pytest.fixture
async def llama(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = ["--host", "127.0.0.1", "--port", str(port), "--jinja", "--metrics", "--parallel", "1"]
    command = [find_program("llama-server"), "-m", str(SMALL_MODEL), "--temp", "0", *flags]
    with (tmp_path / "llama.log").open("w") as log:
        server = subprocess.Popen(command, stdout=log, stderr=log)  # noqa: ASYNC220
    try:
        async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http:

            async def is_ready():
                assert server.poll() is None, (tmp_path / "llama.log").read_text()
                try:
                    return (await http.get("/health")).is_success
                except httpx.ConnectError:
                    return False

            await eventually(is_ready, timeout=120)
            yield http
    finally:
        server.kill()
        server.wait()


@pytest.fixture
async def model(llama):
    """As the manual makes it."""
    code = examples("models.md")["Use a local model"]
    address = str(llama.base_url).rstrip("/")
    return (await run(code.replace("http://localhost:8080", address), Dispatcher=dict)).local


async def check_the_ledger(app, llama):
    """The server counts the prompt tokens that it had to process, and those that it wrote."""
    families = text_string_to_metric_families((await llama.get("/metrics")).text)
    counts = {sample.name: sample.value for each in families for sample in each.samples}
    rows = [row for row in await app.ledger() if row.calls]
    assert sum(row.input_tokens for row in rows) == counts["llamacpp:prompt_tokens_total"]
    assert sum(row.output_tokens for row in rows) == counts["llamacpp:tokens_predicted_total"]
    assert sum(row.cache_read_tokens for row in rows) > 0
    return rows


async def test_a_reactive_agent(app, llama, model):
    agent = app.agent("triage", retries=0).model(model).description(INSTRUCTIONS)
    agent.consumes(Ticket).publishes(Triage)
    for text in "The site is down", "A typo in the footer", "I cannot pay":
        await app.publish(Ticket(text=text))
        await app.run_until_idle()

    assert len(await app.get_artifacts(Triage)) == 3
    assert [row.calls for row in await check_the_ledger(app, llama)] == [3]


async def test_a_self_paced_loop(app, llama, model, virtual):
    agent = app.agent("triage", retries=0).model(model).description(INSTRUCTIONS)
    agent.schedule(cadence=Cadence.economical(max_sleep="1d")).publishes(Triage)
    agent.consumes(Ticket, since="last_run", wake=True)
    async with virtual(app) as clock:
        for text in "The site is down", "A typo in the footer":
            await app.publish(Ticket(text=text))
            await clock.advance("9m")

        assert len(await app.get_artifacts(Triage)) == 2
        rows = await check_the_ledger(app, llama)
    (warming,) = (row for row in rows if row.category == "keep-warm")
    assert warming.cache_hit_rate > 0.8
