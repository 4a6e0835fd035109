"""Flow control's options by every way in, and beside release 1."""

import httpx
import pytest
from pydantic import BaseModel

from dispatcher import Conflict
from dispatcher.runtime import runtime_of
from dispatcher.web import create_app
from tests.support.waiting import eventually

DEBOUNCED = {"key": "k", "debounce": "1h", "debounce_max": "2h"}


@pytest.fixture(params=["http", "command", "inbox", "child"])
async def send(request, app, command, redis):
    """`await send(n, **options)` enqueues a run of `later`, which no worker has."""

    @app.task
    async def parent(ctx, n: int, options: dict[str, str]) -> None:
        ctx.enqueue("later", {"n": n}, **options)

    async def send(n, **options):
        if request.param == "http":
            transport = httpx.ASGITransport(create_app(app))
            async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as http:
                body = {"task": "later", "args": {"n": n}, **options}
                (await http.post("/v1/runs", json=body)).raise_for_status()
        elif request.param == "command":
            flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
            await command("enqueue", "later", f'{{"n": {n}}}', *flags)
        elif request.param == "inbox":
            entry = {"task": "later", "args": f'{{"n": {n}}}', **options}
            redis.xadd(runtime_of(app).store.key("inbox"), entry)
        else:
            await parent.enqueue(n, options)
        await app.run_until_idle()

    return send


async def test_debounce(app, send):
    await send(1, **DEBOUNCED)
    await send(2, **DEBOUNCED)
    assert [run.args for run in await app.runs.list(task="later")] == [{"n": 2}]


async def test_expires(app, send, serving):
    await send(1, expires="1ms")

    async def has_expired():
        return [run.error for run in await app.runs.list(task="later")] == ["expired"]

    async with serving(app):
        await eventually(has_expired)


async def test_an_agent_takes_the_task_options(app, virtual):
    class Alert(BaseModel):
        pass

    @app.agent("pager", expires="1m").consumes(Alert).handler
    async def page(ctx) -> None: ...

    async with virtual(app) as clock:
        await app.queues.pause("default")
        await app.publish(Alert())
        await clock.advance("2m")
        assert [run.error for run in await app.runs.list(task="pager")] == ["expired"]


async def test_all_of_it_is_refused_while_release_1_would_get_it_wrong(app, make_app, old, redis):
    worker = old("dispatcher", "worker", "tests.release.beside:app", "--queues", "elsewhere")
    await worker.logged("worker_started")
    refusal = rf"the worker .*:{worker.pid} runs an earlier release"

    for options in (DEBOUNCED, {"expires": "1m"}):
        with pytest.raises(Conflict, match=refusal):
            await app.enqueue("later", **options)
    for option in ("fair", "ordered"):
        other = make_app()

        @other.task(concurrency_key="tenant", **{option: True})
        async def export(ctx, tenant: str) -> None: ...

        with pytest.raises(Conflict, match=f"{option} of the task 'export'.*{refusal}"):
            await other.run_until_idle()

    @app.task(retries=0)
    async def parent(ctx) -> None:
        ctx.enqueue("later", expires="1m")

    run = await parent.enqueue()
    await app.run_until_idle()
    assert "earlier release" in (await run.info()).error
    assert list(await app.runs.list(task="later")) == []
