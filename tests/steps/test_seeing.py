"""What users read and type-check: the manual's example, traces, metrics and warnings."""

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from dispatcher import Fail
from dispatcher.runtime import runtime_of
from dispatcher.telemetry.fleet import scrape
from dispatcher.telemetry.tracing import Tracing
from tests.manual.test_pages import blocks

TYPED = """
from typing import assert_type
from dispatcher import RunFailed

def plain(n: int) -> list[str]:
    return []

async def typed(ctx: Context) -> None:
    assert_type(await ctx.step("a", price_of, 1), int)
    assert_type(await ctx.step("b", plain, n=1), list[str])
    assert_type(await ctx.wait_for(Approval, correlation_id="q", timeout=1), Approval | None)
    assert_type(await ctx.wait_for(Approval, correlation_id="q", timeout=None), Approval)
    assert_type(await ctx.call(pay_out, 1, amount=2), str)
    assert_type(await ctx.map(pay_out, []), list[str])
    assert_type(await ctx.map(pay_out, [], return_exceptions=True), list[str | RunFailed])
    assert_type(ctx.blocking.step("a", plain, 1), list[str])
    assert_type(ctx.blocking.call(pay_out, 1, 2), str)
    await ctx.step("a", price_of, "1")  # type: ignore[call-overload]
    await ctx.call(pay_out, 1)  # type: ignore[call-overload]
"""


async def test_the_manuals_example_works_and_is_typed(processes, tmp_path):
    example = "\n".join(blocks("docs/durable-runs.md", "python"))
    run = "\nimport asyncio\nasyncio.run(test_an_approved_refund_is_paid())\n"
    (tmp_path / "example.py").write_text(example + run)
    (tmp_path / "typed.py").write_text(example + TYPED)

    ran = processes.python("example.py", cwd=tmp_path)
    checked = processes.python("-m", "mypy", tmp_path / "typed.py")

    assert await ran.wait() == 0, ran
    assert await checked.wait(300) == 0, checked.stdout


async def test_passes_steps_and_children_are_one_trace_with_no_error(app, virtual):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    Tracing(provider).attach(runtime_of(app).hooks)

    @app.task
    async def child(ctx):
        await ctx.sleep("1h")

    @app.task
    async def job(ctx):
        await ctx.step("count", len, "abc")
        await ctx.call(child)

    async with virtual(app) as clock:
        await job.enqueue()
        await clock.advance()
        metrics = (await scrape(app)).decode()
        await clock.advance("1h")

    spans = exporter.get_finished_spans()
    ran = [x for x in spans if not x.name.startswith("enqueue")]
    assert [(x.name, [each.attributes["dispatcher.wait"] for each in x.events]) for x in ran] == [
        ("step count", []),
        ("run job", ["call"]),
        ("run child", ["sleep"]),
        ("run child", []),
        ("run job", []),
    ]
    assert len({span.context.trace_id for span in spans}) == 1
    assert {span.status.status_code for span in spans} == {StatusCode.UNSET}
    gauge = [x.rpartition("reason=")[2] for x in metrics.splitlines() if "runs_in_wait{" in x]
    assert sorted(gauge) == ['"answer"} 0.0', '"children"} 1.0', '"sleep"} 1.0']


async def test_waiting_for_a_result_in_a_handler_is_logged_once(app, serving, caplog):
    @app.task
    async def child(ctx):
        pass

    @app.task
    async def holds_a_slot(ctx):
        for _ in range(2):
            await (await child.enqueue()).result()

    async with serving(app):
        await (await holds_a_slot.enqueue()).result()

    (line,) = (each for each in caplog.messages if "result_awaited_in_handler" in each)
    assert "ctx.call" in line


async def test_children_are_listed_by_parent_in_every_status(app, virtual):
    @app.task
    async def child(ctx, hours: int):
        await ctx.sleep(hours * 3600)
        if hours == 2:
            raise Fail("no")

    @app.task
    async def job(ctx):
        await ctx.map(child, [{"hours": hours} for hours in (1, 2, 9)])

    async with virtual(app) as clock:
        parent, _ = await job.enqueue(), await job.enqueue()
        await clock.advance("3h")
        listed = await app.runs.list(parent=parent.id)
        first = await app.runs.list(parent=parent.id, limit=2)
        rest = await app.runs.list(parent=parent.id, cursor=first.cursor)

    assert [(x.args["hours"], x.status) for x in listed] == [
        (9, "waiting"),
        (2, "failed"),
        (1, "succeeded"),
    ]
    assert first + rest == listed
