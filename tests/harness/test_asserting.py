"""`raise_errors`, `enqueued`, captured clients and the pytest fixture."""

import asyncio
from datetime import timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel

from dispatcher import BlockingClient, Client, Dispatcher, InvalidArguments, Retry
from dispatcher.testing import Harness


class Address(BaseModel):
    city: str
    country: str = "NO"


@pytest.fixture
def app():
    return Dispatcher("memory://asserting")


@pytest.fixture
def mail(app):
    @app.task
    def mail(ctx, to: str) -> None: ...

    return mail


def test_raise_errors_raises_the_handlers_own_error_and_stops_the_clock(app):
    error = KeyError("sku")

    @app.task(backoff="1m")
    def flaky(ctx):
        if ctx.attempt == 1:
            raise error

    with Harness(app, raise_errors=True) as clock:
        start, run = clock.now, flaky.options(delay="1h").blocking.enqueue()
        with pytest.raises(KeyError) as caught:
            clock.advance("1d")

        assert (caught.value, caught.traceback[-1].name) == (error, "flaky")
        assert error.__notes__ == ["In attempt 1 of the task 'flaky'."]
        assert (clock.now - start, run.status()) == (timedelta(hours=1), "waiting")
        clock.advance("2m")
        assert run.status() == "succeeded"


async def test_raise_errors_covers_steps_and_timeouts_but_not_a_granted_retry(app):
    @app.task(retries=1, backoff=0)
    async def patient(ctx, times: int):
        if ctx.attempt <= times:
            raise Retry("later")

    @app.task(retries=0, timeout="1s")
    async def slow(ctx):
        await clock.sleep("1m")

    @app.task
    async def stepping(ctx):
        await ctx.step("divide", lambda: 1 / 0)

    async with Harness(app, raise_errors=True) as clock:
        await patient.enqueue(1)
        await clock.advance()
        for enqueue, kind in [
            (lambda: patient.enqueue(2), Retry),
            (slow.enqueue, TimeoutError),
            (stepping.enqueue, ZeroDivisionError),
        ]:
            await enqueue()
            with pytest.raises(kind):
                await clock.advance("2s")


def test_without_raise_errors_a_failure_is_only_recorded(app):
    task = app.task(name="divide", retries=0)(lambda ctx: 1 / 0)

    with Harness(app) as clock:
        run = task.blocking.enqueue()
        clock.advance()
        assert [x.error_class for x in run.info().history] == ["builtins.ZeroDivisionError"]

        clock.raise_errors = True
        task.blocking.enqueue_many([{}, {}])
        with pytest.raises(ZeroDivisionError) as caught:
            clock.advance()
        assert "Another attempt failed" in caught.value.__notes__[-1]


def test_enqueued_lists_arguments_as_the_handler_gets_them_by_every_way_in(app, mail):
    @app.task
    def ship(ctx, price: Decimal, to: Address, express: bool = False):
        ctx.enqueue(mail, "child")

    app.schedule("daily", mail, {"to": "schedule"}, every="1d")

    with Harness(app) as clock:
        assert clock.enqueued(mail) == []
        mail.options(delay="30d").blocking.enqueue("delayed")
        ship.blocking.enqueue(Decimal("1.10"), Address(city="Oslo"))
        for _ in range(2):
            BlockingClient().enqueue("mail", {"to": "keyed"}, key="k")
        assert clock.enqueued(ship) == [{"price": Decimal("1.10"), "to": Address(city="Oslo")}]

        clock.advance("3d")  # past the retention of those that have run

        assert clock.enqueued("mail") == [{"to": "delayed"}, {"to": "keyed"}, {"to": "child"}]


async def test_enqueued_knows_other_services_tasks_and_refuses_a_misspelling(app, mail):
    async with Harness(app) as clock:
        await app.enqueue("invoice", {"n": 1})

        assert (clock.enqueued("invoice"), clock.enqueued("refund")) == ([{"n": 1}], [])
        with pytest.raises(ValueError, match='Did you mean "mail"'):
            clock.enqueued("mails")
        with pytest.raises(ValueError, match="takes a task or its name"):
            clock.enqueued(mail.handler)


@pytest.fixture
def real(monkeypatch, redis_url, namespace):
    """The store that a client with no URL would reach."""
    monkeypatch.setenv("DISPATCHER_URL", redis_url)
    monkeypatch.setenv("DISPATCHER_NAMESPACE", namespace)
    with BlockingClient(redis_url) as client:
        yield lambda: sorted(run.args["to"] for run in client.runs.list())


def test_a_plain_with_captures_the_clients_that_name_no_url(app, mail, real, redis_url):
    with BlockingClient() as early, BlockingClient(redis_url) as named:
        early.enqueue("mail", {"to": "before"})
        with Harness(app) as clock:
            late = BlockingClient()
            early.enqueue("mail", {"to": "early"})
            late.enqueue("mail", {"to": "late"})
            named.enqueue("mail", {"to": "named"})
            with pytest.raises(InvalidArguments):
                late.enqueue("mail")
            late.close()
            assert clock.enqueued(mail) == [{"to": "early"}, {"to": "late"}]
        early.enqueue("mail", {"to": "early, after"})
        late.enqueue("mail", {"to": "late, after"})
        late.close()

    assert real() == ["before", "early, after", "late, after", "named"]


@pytest.mark.parametrize("captures", [True, False])
async def test_async_with_captures_them_when_asked_to(app, mail, real, captures):
    options = {"capture_clients": True} if captures else {}
    async with Client() as client, Harness(app, **options) as clock:
        await client.enqueue("mail", {"to": "x"})

        assert (clock.enqueued(mail), real()) == (([{"to": "x"}], []) if captures else ([], ["x"]))


def test_an_inner_harness_takes_the_clients_but_not_the_outer_app(real):
    outer, inner, client = Dispatcher(), Dispatcher(), BlockingClient()

    with Harness(outer) as first:
        with Harness(inner) as second:
            client.enqueue("job", {"to": "inner"})
            asyncio.run(outer.enqueue("job", {"to": "outer's own"}))
            assert second.enqueued("job") == [{"to": "inner"}]
        client.enqueue("job", {"to": "outer"})
        assert first.enqueued("job") == [{"to": "outer's own"}, {"to": "outer"}]

    assert real() == []


@pytest.mark.parametrize(("ini", "said"), [("", "not set"), ("json:loads", "'json:loads'")])
async def test_the_fixture_says_how_to_name_the_app(processes, tmp_path, ini, said):
    (tmp_path / "pytest.ini").write_text(f"[pytest]\ndispatcher_app = {ini}\n")
    (tmp_path / "test_it.py").write_text("def test_it(dispatcher_harness): ...\n")

    only_ours = "--disable-plugin-autoload", "-p", "dispatcher"
    tests = processes.python("-m", "pytest", *only_ours, cwd=tmp_path)

    assert await tests.wait() == 1
    assert f'dispatcher_app = "shop.dispatch:app". It is {said}.' in tests.stdout
