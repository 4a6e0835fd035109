"""Groups of failures, runs that are retrying, and acts on many runs."""

import random
import re

import pytest

from dispatcher import Context, Fail, RedisUnavailable
from dispatcher.model.failures import cause_of
from dispatcher.store import core
from dispatcher.store.runs import NewRun, enqueue
from tests.support.programs import ROOT


@pytest.fixture
def shop(app):
    """`charge` and `refund` fail as they are told until `shop.is_mended`, and then succeed."""

    class Shop:
        is_mended, started = False, []

    async def pay(ctx: Context, error: str = "no", n: int = 0) -> None:
        if not Shop.is_mended:
            raise Fail(error)
        Shop.started.append(n)

    Shop.charge, Shop.refund = (app.task(name=name)(pay) for name in ("charge", "refund"))
    return Shop


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("KeyError: order 4711", "KeyError: order 12", True),
        ("no user 3f2b8c1e-0a4d-4e55-9c1f-aa00bb11cc22", "no user 9e107d9d372bb682", True),
        ("<Cart at 0x7f3a2c>", "<Cart at 0x10b>", True),
        ("ValueError: x\nline 1", "ValueError: x\nanother", True),
        ("HTTP 429", "HTTP 500", False),
        ("KeyError: 'name'", "KeyError: 'email'", False),
        ("S3 is away", "S4 is away", False),
    ],
)
def test_errors_that_differ_only_in_their_particulars_have_one_cause(one, other, is_same):
    assert (cause_of(one) == cause_of(other)) == is_same


async def test_failures_are_grouped_and_exactly_one_group_is_retried(app, shop, virtual):
    async with virtual(app) as clock:
        began = clock.now
        await shop.charge.enqueue_many([{"error": f"order {n} declined"} for n in range(500)])
        await clock.advance("1m")
        latest = await shop.charge.enqueue("order 9999 declined")
        await shop.charge.enqueue_many([{"error": "timed out"}] * 19)
        await clock.advance("1m")
        await shop.refund.enqueue_many([{"error": "order 1 declined"}] * 7)
        await clock.advance("6m")

        found = await app.runs.failures()
        largest = found.groups[0]
        assert [(x.task, x.count) for x in found.groups] == [
            ("charge", 501),
            ("charge", 19),
            ("refund", 7),
        ]
        assert list(found.tasks.items()) == [("charge", 520), ("refund", 7)]
        assert (found.total, found.complete) == (527, True)
        assert (largest.run_id, largest.error) == (latest.id, (await latest.info()).error)
        assert (largest.first_at, (largest.last_at - began).seconds) == (began, 60)
        newest = await app.runs.failures(most=10)
        assert (newest.complete, newest.tasks) == (False, {"refund": 7, "charge": 3})
        assert (await app.runs.failures(most=527)).complete
        assert (await app.runs.failures(task="refund")).tasks == {"refund": 7}

        chosen = await app.runs.select(status="failed", task=largest.task, cause=largest.cause)
        assert len((await app.runs.retry_many(chosen.ids)).done) == 501
        assert (await app.runs.failures()).tasks == {"charge": 19, "refund": 7}


async def test_a_run_is_retrying_from_its_first_error_to_its_end(app, virtual):
    @app.task(retries=2, backoff="1h")
    async def flaky(ctx: Context, until: int) -> None:
        if ctx.attempt < until:
            raise OSError(f"attempt {ctx.attempt}")

    async with virtual(app) as clock:
        mends, fails, dropped = await flaky.enqueue_many([{"until": n} for n in (2, 9, 9)])
        await flaky.enqueue(0)
        await clock.advance()
        listed = await app.runs.list(status="retrying")
        assert [(x.status, x.retrying, x.error) for x in listed] == [
            ("waiting", True, "OSError: attempt 1")
        ] * 3
        assert "raise OSError" in listed[0].traceback
        assert (await app.runs.failures(status="retrying")).tasks == {"flaky": 3}

        await dropped.cancel()
        assert (await app.status()).retrying == 2
        await clock.advance("1d")
        assert (await app.status()).retrying == 0
        info = await mends.info()
        assert (info.status, info.retrying, info.error) == ("succeeded", False, None)
        info = await (await app.runs.retry(fails.id)).info()
        assert (info.status, info.retrying, info.error) == ("waiting", False, None)


async def test_a_durable_run_that_has_got_past_its_error_is_not_retrying(app, virtual):
    @app.task(retries=1, backoff="1m")
    async def job(ctx: Context) -> None:
        if ctx.attempt == 1:
            raise OSError("once")
        await ctx.sleep("1d")

    async with virtual(app) as clock:
        run = await job.enqueue()
        await clock.advance()
        assert (await app.status()).retrying == 1
        await clock.advance("1h")
        assert (await run.status(), (await app.status()).retrying) == ("waiting", 0)


async def test_retried_runs_start_in_the_order_of_enqueueing_whatever_their_ids(app, shop, virtual):
    """The ids are as clients with unequal clocks would make them."""
    order = list(range(130))
    random.Random(1).shuffle(ids := [f"{n:028x}" for n in order])
    async with virtual(app, concurrency=1) as clock:
        for n, id in zip(order, ids, strict=True):
            await enqueue(app._runtime.store, [NewRun(id, {"task": "charge"}, b'{"n":%d}' % n)])
            await clock.advance("1ms")
        shop.is_mended = True

        assert (await app.runs.select(status="failed")).ids == ids
        assert (await app.runs.retry_many(sorted(ids))).done == ids
        await clock.advance("1s")
    assert shop.started == order


async def test_the_command_retries_in_order_and_names_its_filter(command, app, shop):
    runs = await shop.charge.enqueue_many([{"n": n, "error": f"no {n}"} for n in range(30)])
    other = await shop.charge.enqueue("timed out")
    await app.run_until_idle()
    shop.is_mended = True
    table = (await command("runs", "failures")).out
    cause = re.search(r"30 +charge +.*no \d+ .* (\w{12})", table)[1]
    assert cause in (await command("status")).out

    ran = await command(
        "runs", "retry", "--task", "charge", "--cause", cause, "--json", typed="y\n"
    )
    await app.run_until_idle(concurrency=1)

    assert f"Retry 30 failed runs of task 'charge' of cause '{cause}'?" in ran.err
    assert ran.json["retried"] == [run.id for run in runs]
    assert shop.started == list(range(30))
    assert await other.status() == "failed"


async def test_an_act_says_what_is_still_pending_and_what_may_have_run(app, virtual, command):
    @app.task(delivery="at-most-once", timeout="2h")
    async def wire(ctx: Context) -> None:
        await clock.sleep("1h")

    async with virtual(app) as clock:
        started = await wire.enqueue()
        await clock.advance()
        waiting = await wire.options(delay="1h").enqueue()

        report = await app.runs.cancel_many([waiting.id, "nobody", started.id, waiting.id])
        assert (report.done, report.stopping) == ([started.id, waiting.id], [started.id])
        assert list(report.refused) == ["nobody"]
        assert [(await x.info()).cancel_requested for x in (started, waiting)] == [True, False]
        await clock.advance("1s")

        assert [(await x.info()).may_have_run for x in (started, waiting)] == [True, False]
        assert (await app.runs.select(status=["cancelled", "lost"])).may_have_run == 1
        there = "--namespace", app._runtime.store.settings.namespace
        asked = await command("runs", "retry", "--status", "cancelled", *there, typed="n\n")
        assert "had started: 1. A retry may repeat their effect. Retry 2 cancelled" in asked.err
        assert "already ended" in (await app.runs.cancel_many([started.id])).refused[started.id]


async def test_an_act_that_is_cut_off_reports_how_far_it_got(app, shop, monkeypatch):
    runs = await shop.charge.enqueue_many([{}] * 250)

    def lose_redis(done):
        async def call(*args, **kwargs):
            raise RedisUnavailable("Redis is away.")

        monkeypatch.setattr(core.Store, "call", call)

    report = await app.runs.cancel_many([run.id for run in runs], progress=lose_redis)
    monkeypatch.undo()

    assert (report.done, report.interruption) == ([x.id for x in runs[:100]], "Redis is away.")
    assert (await app.status()).runs["cancelled"] == 100


async def test_bad_input_to_an_act_is_named(app):
    with pytest.raises(ValueError, match=r"^ids: must be a list"):
        await app.runs.cancel_many("one-id")
    with pytest.raises(ValueError, match='Did you mean "task"'):
        await app.runs.select(status="failed", tsak="charge")
    with pytest.raises(ValueError, match=r"^status: must be one of failed, lost, retrying"):
        await app.runs.failures(status="waiting")


async def test_the_examples_in_the_manual(app, shop):
    page, examples = (ROOT / "docs/finding-runs.md").read_text(), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), examples)
    runs = await shop.charge.enqueue_many([{"error": "no"}, {"error": "no"}, {"error": "needle"}])
    await app.run_until_idle()

    assert [run.id for run in await examples["find"](app, "needle")] == [runs[2].id]
    assert (await examples["retry_largest_group"](app)).done == [runs[0].id, runs[1].id]
