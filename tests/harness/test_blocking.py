"""`with Harness(app)`: the harness for plain tests."""

import asyncio
import contextlib
import threading
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import BaseModel

from dispatcher import Dispatcher
from dispatcher.testing import BlockingHarness, Harness
from tests.support.servers import free_port

START = datetime(2027, 1, 1, tzinfo=UTC)


class Approved(BaseModel):
    by: str


@pytest.fixture
def app():
    """Its own URL leads nowhere."""
    return Dispatcher(f"redis://127.0.0.1:{free_port()}")


@pytest.mark.parametrize("store", ["memory", "redis"])
def test_runs_and_schedules_follow_the_virtual_clock(app, redis_url, store):
    ticks = []

    @app.task
    def double(ctx, n: int) -> int:
        return 2 * n

    @app.task
    async def tick(ctx):
        ticks.append(ctx.fire_time.hour)

    app.schedule("hourly", tick, cron="0 * * * *", missed_run_policy="skip")

    url = redis_url if store == "redis" else None
    with Harness(app, start=START + timedelta(minutes=1), url=url) as clock:
        now, later = double.blocking.enqueue(1), double.options(delay="90m").blocking.enqueue(2)
        with pytest.raises(TimeoutError, match=r"advance\(\), so call that first"):
            now.result()
        clock.advance()
        assert (now.result(), later.status()) == (2, "waiting")
        clock.advance("2h")
        assert later.result() == 4
        clock.outage("150m")
        clock.advance("1h")

        assert isinstance(clock, BlockingHarness)
        assert (ticks, clock.now) == ([1, 2, 5], START + timedelta(hours=5, minutes=31))


def test_blocking_code_runs_one_at_a_time_on_the_tests_thread(app):
    seen = []

    def look(what):
        seen.append((what, threading.current_thread()))

    @app.middleware
    async def outer(ctx):
        await asyncio.to_thread(look, "middleware")
        yield

    @app.task
    def plain(ctx):
        look("plain")

    @app.task(executor="process")
    def heavy(ctx):
        look("process")

    @app.task
    async def awaited(ctx):
        await asyncio.gather(asyncio.to_thread(look, "a"), asyncio.to_thread(look, "b"))
        await ctx.step("step", look, "step")

    with Harness(app) as clock:
        plain.blocking.enqueue_many([{}] * 5)
        heavy.blocking.enqueue()
        awaited.blocking.enqueue()
        clock.advance()

    assert {what for what, _ in seen} == {"middleware", "plain", "process", "a", "b", "step"}
    assert {thread for _, thread in seen} == {threading.current_thread()}


def test_a_plain_handler_can_make_every_blocking_call(app):
    @app.task
    def child(ctx, n: int) -> int:
        return n + 1

    async def in_a_thread():
        return await asyncio.to_thread(lambda: 10)

    @app.task
    def parent(ctx) -> list:
        ctx.store.set("seen", True)
        ten = ctx.blocking.step("ten", in_a_thread)
        ctx.blocking.sleep("1d")
        answer = ctx.blocking.wait_for(Approved, correlation_id="c", timeout=None)
        return [ctx.blocking.call(child, ten), answer.by, ctx.store.get("seen")]

    with Harness(app, raise_errors=True) as clock:
        run = parent.blocking.enqueue()
        clock.advance("2d")
        app.blocking.publish(Approved(by="Ada"), correlation_id="c")
        clock.advance()

        assert run.result(0) == [11, "Ada", True]


def test_a_plain_handler_can_wait_for_an_async_ones_result(app):
    @app.task
    async def child(ctx) -> int:
        return 1

    @app.task
    def parent(ctx) -> int:
        return child.blocking.enqueue().result() + 1

    with Harness(app) as clock:
        run = parent.blocking.enqueue()
        clock.advance()
        assert run.result() == 2


def test_an_async_handler_sleeps_on_the_virtual_clock(app):
    @app.task
    async def slow(ctx):
        await clock.sleep("1m")

    @app.task(retries=0)
    def plain(ctx):
        clock.sleep("1m")

    with Harness(app) as clock:
        run, refused = slow.blocking.enqueue(), plain.blocking.enqueue()
        clock.advance("59s")
        assert run.status() == "running"
        clock.advance("1s")
        assert run.status() == "succeeded"
        assert "Use ctx.blocking.sleep" in refused.info().error
        slow.blocking.enqueue()
        clock.advance()  # and it is left asleep


def test_the_lifespan_begins_and_ends_in_one_task_and_no_thread_is_left():
    tasks = []

    @contextlib.asynccontextmanager
    async def lifespan():
        tasks.append(asyncio.current_task())
        yield "pool"
        tasks.append(asyncio.current_task())

    app = Dispatcher("memory://", lifespan=lifespan)
    task = app.task(name="resources")(lambda ctx: ctx.resources)
    harness = Harness(app)

    for _ in range(2):
        with harness as clock:
            run = task.blocking.enqueue()
            clock.advance()
            assert (run.result(), len(clock.enqueued(task))) == ("pool", 1)

    assert tasks[::2] == tasks[1::2]
    assert "dispatcher-harness" not in [thread.name for thread in threading.enumerate()]
    with pytest.raises(RuntimeError, match="inside its `with` block"):
        clock.advance()


def test_an_app_that_cannot_start_raises_from_the_with(app):
    app.schedule("nightly", "missing", every="1d")

    with pytest.raises(ValueError, match="there is no task 'missing'"), Harness(app):
        pass

    assert "dispatcher-harness" not in [thread.name for thread in threading.enumerate()]


@pytest.mark.parametrize("kind", [KeyboardInterrupt, pytest.fail.Exception])
def test_what_interrupts_the_test_inside_a_handler_ends_the_test(app, kind):
    @app.task
    def interrupted(ctx):
        raise kind("stop")

    with Harness(app) as clock:
        interrupted.blocking.enqueue()
        with pytest.raises(kind, match="stop"):
            clock.advance("1d")
