"""Steps: what is stored, what a replay answers, and what is refused."""

import asyncio
import contextlib
import dataclasses
import functools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import BaseModel

from dispatcher import Fail, Retry, RunFailed, StepFailed
from dispatcher.steps import journal, record
from dispatcher.testing import Harness


class Quote(BaseModel):
    amount: int
    at: datetime


class Declined(Exception):
    def __init__(self, card, *, code):
        super().__init__(f"{card} was declined")
        self.code = code


async def nothing():
    pass


async def error_of(app, virtual, handler, **options):
    task = app.task(handler, **options)
    async with virtual(app) as clock:
        run = await task.enqueue()
        await clock.advance("1d")
        info = await run.info()
    assert (info.status, info.attempts) == ("failed", 1), info
    return info.error


async def test_a_step_runs_once_and_every_pass_gets_the_same_typed_value(app):
    calls, seen = Counter(), []

    async def quote(amount) -> Quote:
        calls["quote"] += 1
        return {"amount": amount, "at": "2027-01-01T00:00Z"}

    def pair() -> tuple[int, int]:
        calls[threading.current_thread() is threading.main_thread()] += 1
        return 1, 2

    @app.task
    async def order(ctx) -> int:
        seen.append((await ctx.step("quote", quote, 7), await ctx.step("pair", pair)))
        seen.append(await ctx.step("untyped", lambda: {"a": [1]}))
        await ctx.sleep("7d")
        return ctx.attempt

    async with Harness(app) as clock:
        run = await order.enqueue()
        await clock.advance("7d")
        assert await run.result() == 1

    assert seen == [(Quote(amount=7, at=datetime(2027, 1, 1, tzinfo=UTC)), (1, 2)), {"a": [1]}] * 2
    assert calls == {"quote": 1, False: 1}


async def test_any_callable_is_typed_by_what_it_returns(app, virtual):
    @dataclasses.dataclass
    class Point:
        x: int

    class Client:
        async def get(self, x) -> "Quote":
            return Quote(amount=x, at=datetime(2027, 1, 1, tzinfo=UTC))

        __call__ = get

    @app.task
    async def job(ctx) -> list[str]:
        values = [
            await ctx.step("method", Client().get, 1),
            await ctx.step("object", Client(), 1),
            await ctx.step("partial", functools.partial(Client().get, x=1)),
            await ctx.step("class", Point, x=1),
            await ctx.step("builtin", len, "abc"),
            await ctx.step("awaitable", lambda: asyncio.sleep(0, "late")),
        ]
        await ctx.sleep(1)
        return [type(value).__name__ for value in values]

    async with virtual(app) as clock:
        run = await job.enqueue()
        await clock.advance(1)
        assert await run.result() == ["Quote", "Quote", "Quote", "Point", "int", "str"]


async def test_a_deploy_may_add_remove_and_reorder_other_steps(app, virtual):
    names, ran = ["a", "b", "a", "gone"], []

    async def work(name) -> str:
        ran.append(name)
        return f"{name}{len(ran)}"

    @app.task
    async def job(ctx) -> list[str]:
        values = [await ctx.step(name, work, name) for name in names]
        await ctx.sleep("1h")
        return values

    async with virtual(app) as clock:
        run = await job.enqueue()
        await clock.advance()
        names[:] = "new", "b", "a", "a", "a"
        await clock.advance("1h")
        assert await run.result() == ["new5", "b2", "a1", "a3", "a6"]


async def test_each_step_has_the_retries_to_itself_and_keeps_its_key(app, virtual):
    tries, keys = Counter(), {}

    @app.task(retries=2, backoff=lambda failures: 60 * failures)
    async def job(ctx) -> int:
        async def flaky(name):
            tries[name] += 1
            keys.setdefault(name, set()).add(ctx.step_key)
            if tries[name] < 3:
                raise ConnectionError("reset")

        for name in "ab":
            with contextlib.suppress(Exception):  # never sees an error that is not final
                await ctx.step("call", flaky, name)
        return ctx.attempt

    async with virtual(app) as clock:
        run = await job.enqueue()
        await clock.advance(59)
        info = await run.info()
        assert (info.status, info.wait_reason, tries) == ("waiting", "waiting to retry", {"a": 1})
        assert (info.steps[0].status, info.steps[0].error) == ("retrying", "ConnectionError: reset")
        assert info.history[0].error == "Step 'call': ConnectionError: reset"
        await clock.advance(301)
        assert await run.result(0.1) == 5
        steps = (await run.info()).steps

    assert [(step.status, step.failures, step.error) for step in steps] == [
        ("succeeded", 2, None)
    ] * 2
    assert [len(each) for each in keys.values()] == [1, 1]
    assert keys["a"] != keys["b"]


@pytest.mark.parametrize(
    ("error", "kind", "text"),
    [
        (KeyError("k"), KeyError, "'k'"),
        (FileNotFoundError(2, "No file", "a.txt"), FileNotFoundError, "[Errno 2] No file: 'a.txt'"),
        (Declined("visa", code=51), Declined, "visa was declined"),
        (ValueError(object), StepFailed, "Step 'pay' failed: ValueError: <class 'object'>"),
        (type("Local", (Exception,), {})("x"), StepFailed, "Step 'pay' failed: Local: x"),
    ],
)
async def test_a_final_error_is_the_same_on_every_pass(app, virtual, error, kind, text):
    caught, tries = [], []

    async def pay():
        tries.append(1)
        raise error

    @app.task(retries=0)
    async def job(ctx):
        try:
            await ctx.step("pay", pay)
        except Exception as failure:
            caught.append((type(failure), str(failure), getattr(failure, "code", 51)))
        await ctx.sleep(1)

    async with virtual(app) as clock:
        run = await job.enqueue()
        await clock.advance(1)
        await run.result()

    assert (caught, tries) == ([(kind, text, 51)] * 2, [1])


async def test_a_retry_by_hand_forgets_only_the_failure_that_ended_the_run(app, virtual):
    ran, broken = Counter(), {"caught", "fatal"}

    async def work(name):
        ran[name] += 1
        if name in broken:
            raise OSError(name)

    @app.task(retries=1, backoff=lambda _: 1)
    async def job(ctx):
        await ctx.step("fine", work, "fine")
        with contextlib.suppress(OSError):
            await ctx.step("caught", work, "caught")
        try:
            await ctx.step("fatal", work, "fatal")
        except OSError as error:
            raise RuntimeError("no way on") from error

    async with virtual(app) as clock:
        run = await job.enqueue()
        await clock.advance("1h")
        info = await run.info()
        assert (info.status, info.error, info.attempts) == ("failed", "RuntimeError: no way on", 3)
        broken.clear()
        await app.runs.retry(run.id)
        await clock.advance()
        await run.result()

    assert ran == {"fine": 1, "caught": 2, "fatal": 3}


async def test_fail_and_retry_on_end_a_step_at_once_and_retry_sets_its_delay(app, virtual):
    tries = []

    async def raising(error):
        tries.append(clock.now)
        if error:
            raise error

    @app.task(retry_on=ConnectionError)
    async def job(ctx):
        for error in (Fail("no"), ValueError("no")):
            with contextlib.suppress(type(error)):
                await ctx.step("final", raising, error)
        await ctx.step("later", raising, len(tries) == 2 and Retry(after="3h"))

    async with virtual(app) as clock:
        run = await job.enqueue()
        await clock.advance("1d")
        await run.result()

    assert [time - tries[0] for time in tries] == [timedelta(0)] * 3 + [timedelta(hours=3)]


async def test_no_step_of_an_at_most_once_run_repeats(app, virtual):
    ran = Counter()

    async def work(name):
        ran[name] += 1
        await clock.sleep("1m")
        if name == "bad":
            raise OSError

    @app.task(delivery="at-most-once")
    async def job(ctx, name: str):
        await ctx.sleep("1h")
        await ctx.step("work", work, name)

    async with virtual(app) as clock:
        runs = [await job.enqueue("good"), await job.enqueue("bad")]
        await clock.advance("2h")
        runs.append(await job.enqueue("killed"))
        await clock.advance("1h")
        await clock.outage("1h")
        await clock.advance("1h")
        assert [await run.status() for run in runs] == ["succeeded", "failed", "lost"]

    assert ran == {"good": 1, "bad": 1, "killed": 1}


async def test_a_dead_worker_costs_only_the_step_that_was_running(app, virtual):
    ran = Counter()

    async def think(n) -> int:
        ran[n] += 1
        await clock.sleep("10s")
        return n

    @app.task
    async def agent(ctx) -> int:
        return sum([await ctx.step("think", think, n) for n in range(15)])

    async with virtual(app) as clock:
        run = await agent.enqueue()
        await clock.advance("145s")
        await clock.outage("1m")
        await clock.advance("5m")
        assert await run.result() == 105

    assert ran == dict.fromkeys(range(14), 1) | {14: 2}


@pytest.mark.parametrize("together", ["gather", "group"])
async def test_a_wait_lets_the_steps_beside_it_finish(app, virtual, together):
    ran = []

    async def work(name):
        await asyncio.sleep(0.01)
        ran.append(name)

    @app.task
    async def job(ctx):
        async def chain():
            await ctx.step("a", work, "a")
            await ctx.step("b", work, "b")

        if together == "gather":
            return len(await asyncio.gather(ctx.sleep("1h"), chain()))
        async with asyncio.TaskGroup() as group:
            return len([group.create_task(ctx.sleep("1h")), group.create_task(chain())])

    async with virtual(app) as clock:
        run = await job.enqueue()
        await clock.advance()
        assert (ran, (await run.info()).wait_reason) == (["a", "b"], "sleeping")
        await clock.advance("1h")
        assert (await run.result(), ran) == (2, ["a", "b"])


async def test_steps_that_outlive_a_failing_handler_are_stored_before_its_retry(app, virtual):
    ran = []

    async def slow():
        await asyncio.sleep(0.05)
        ran.append("slow")

    async def trip(ctx):
        await asyncio.sleep(0.01)
        assert ctx.attempt > 1

    @app.task
    async def job(ctx):
        await asyncio.gather(ctx.step("slow", slow), trip(ctx))

    async with virtual(app) as clock:
        run = await job.enqueue()
        await clock.advance("1h")
        await run.result()

    assert ran == ["slow"]


async def test_a_suspension_cannot_be_swallowed_and_middleware_sees_a_return(app, virtual, caplog):
    seen, ran = [], []

    @app.middleware
    def watch(ctx):
        yield
        seen.append("returned")

    async def work():
        ran.append(clock.now.hour)

    @app.task
    async def job(ctx) -> int:
        with contextlib.suppress(BaseException):
            await ctx.sleep("1h")
        with contextlib.suppress(BaseException):
            await ctx.step("after", work)
        return clock.now.hour

    async with virtual(app) as clock:
        run = await job.enqueue()
        await clock.advance("2h")
        assert await run.result() == 1

    assert (seen, ran) == (["returned"] * 2, [1])
    assert [each for each in caplog.records if each.levelname != "INFO"] == []


async def test_the_timeout_covers_one_stretch_and_stops_a_step(app, virtual):
    @app.task(timeout="1m", retries=0)
    async def job(ctx, last: int):
        for seconds in (50, 50, last):
            await ctx.step("work", clock.sleep, seconds)
            await ctx.sleep("1h")

    async with virtual(app) as clock:
        fine, slow = await job.enqueue(50), await job.enqueue(70)
        await clock.advance("4h")
        await fine.result()
        with pytest.raises(RunFailed, match="TimeoutError"):
            await slow.result()


async def test_a_plain_handler_runs_its_steps_in_its_own_thread(app, virtual):
    ran = []

    def where(name) -> int:
        ran.append(name)
        return threading.get_ident()

    @app.task
    async def double(ctx, n: int) -> int:
        return 2 * n

    @app.task
    def job(ctx) -> list[int]:
        first_pass = not ran
        thread = ctx.blocking.step("where", where, "own")
        assert thread == threading.get_ident() or not first_pass
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda name: ctx.blocking.step(name, where, name), "xy"))
        ctx.blocking.step("async", nothing)
        asyncio.run(ctx.step("from another loop", where, "loop"))
        ctx.blocking.sleep("1d")
        assert ctx.blocking.wait_for(Quote, correlation_id="q", timeout="1d") is None
        return [ctx.blocking.call(double, 1), *ctx.blocking.map(double, ({"n": n} for n in (2, 3)))]

    async with virtual(app) as clock:
        run = await job.enqueue()
        await clock.advance("2d")
        assert await run.result() == [2, 4, 6]

    assert sorted(ran) == ["loop", "own", "x", "y"]


async def nested(ctx):
    async def outer():
        with contextlib.suppress(Exception):
            await ctx.sleep(1)

    await ctx.step("outer", outer)


async def one_name_twice(ctx):
    await asyncio.gather(ctx.step("fetch", nothing), ctx.step("fetch", nothing))


async def two_waits(ctx):
    await asyncio.gather(ctx.sleep("1h"), ctx.call("other"))


async def two_calls(ctx):
    await asyncio.gather(ctx.call("other"), ctx.call("other"))


async def unstorable(ctx):
    with contextlib.suppress(Exception):
        await ctx.step("open", threading.Lock)


async def too_large(ctx):
    await ctx.step("big", lambda: "x" * 2**24)


async def called_already(ctx):
    await ctx.step("price", nothing())


async def badly_named(ctx):
    await ctx.step("\ud800", nothing)


async def blocks_the_loop(ctx):
    ctx.blocking.sleep(1)


async def unknown_type(ctx):
    def get() -> "Missing":  # noqa: F821
        pass

    await ctx.step("get", get)


@pytest.mark.parametrize(
    ("handler", "words"),
    [
        (nested, ["ctx.sleep was called inside Step 'outer'", "from the handler"]),
        (one_name_twice, ["Step 'fetch' was used from two", "item in the name"]),
        (two_waits, ["ctx.call(other) was called while ctx.sleep", "ctx.map"]),
        (two_calls, ["ctx.call(other)", "ctx.map"]),
        (unstorable, ["Step 'open'", "cannot be stored"]),
        (too_large, ["Step 'big'", "pass a reference"]),
        (called_already, ["Step 'price'", "the function itself"]),
        (badly_named, ["A step's name takes printable text"]),
        (blocks_the_loop, ["ctx.blocking", "await"]),
        (unknown_type, ["Step 'get'", "Missing", "top level"]),
    ],
)
async def test_a_misuse_fails_the_run_with_the_mend(app, virtual, handler, words):
    error = await error_of(app, virtual, handler)

    assert [word for word in words if word not in error] == [], error


async def test_a_stored_value_that_no_longer_fits_fails_the_run_and_is_kept(app, virtual):
    async def price() -> str:
        return "seven"

    @app.task
    async def job(ctx):
        value = await ctx.step("price", price)
        await ctx.sleep("1h")
        return value

    async with virtual(app) as clock:
        run = await job.enqueue()
        await clock.advance()
        price.__annotations__["return"] = int
        await clock.advance("1h")
        with pytest.raises(RunFailed, match=r"Step 'price': its stored value no longer fits.*name"):
            await run.result()
        price.__annotations__["return"] = int | str
        await app.runs.retry(run.id)
        await clock.advance()
        assert await run.result() == "seven"


async def test_a_record_has_limits(app, virtual, monkeypatch):
    monkeypatch.setattr(journal, "MAX_STEPS", 50)
    monkeypatch.setattr(record, "MAX_BYTES", 100_000)

    @app.task
    async def job(ctx, size: int):
        for n in range(60):
            await ctx.step(f"s{n}", lambda: "x" * size)
            if n % 10 == 3:
                await ctx.sleep(1)

    async with virtual(app) as clock:
        many, large = await job.enqueue(1), await job.enqueue(9000)
        await clock.advance(10)
        assert "Step 's45' is one too many" in (await many.info()).error
        assert "Step 's11' would take the run's record past" in (await large.info()).error


async def test_a_large_record_is_read_in_pages(app, virtual):
    @app.task
    async def job(ctx) -> int:
        sizes = [10**6 if n % 500 == 0 else n % 3 for n in range(3000)]
        texts = await asyncio.gather(
            *(ctx.step(f"{n}", text, size) for n, size in enumerate(sizes))
        )
        await ctx.sleep(1)
        return sum(len(each) != size for each, size in zip(texts, sizes, strict=True))

    async def text(size) -> str:
        ran.append(size)
        return "x" * size

    ran = []
    async with virtual(app) as clock:
        run = await job.enqueue()
        await clock.advance(1)
        assert (await run.result(), len(ran)) == (0, 3000)
