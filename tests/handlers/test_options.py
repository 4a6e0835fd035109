"""`retry_on`, `on_failure`, keyed children, and the errors that say what was meant."""

import pytest
from pydantic import BaseModel

from dispatcher import Dispatcher, InvalidArguments, Retry, RunFailed
from dispatcher.declare.registry import compile_all


class Note(BaseModel):
    pass


@pytest.mark.parametrize("retry_on", [OSError, (KeyError, OSError), lambda e: "down" in str(e)])
@pytest.mark.parametrize(
    ("error", "attempts"),
    [(ConnectionError("down"), 3), (ValueError("bug"), 1), (Retry(), 3), (None, 3)],
)
async def test_only_accepted_errors_timeouts_and_retry_are_retried(
    app, virtual, retry_on, error, attempts
):
    lasts = []

    @app.task(retries=2, retry_on=retry_on, timeout="1m")
    async def work(ctx):
        lasts.append(ctx.is_last_attempt)
        if error is None:
            await clock.sleep("1h")
        raise error

    async with virtual(app) as clock:
        run = await work.enqueue()
        await clock.advance("1h")

        assert (await run.status(), lasts) == ("failed", [False, False, True][:attempts])


async def test_a_predicate_that_raises_ends_the_run_with_both_errors(app):
    run = await app.task(name="work", retry_on=lambda e: e.status)(lambda ctx: 1 / 0).enqueue()
    await app.run_until_idle()

    with pytest.raises(RunFailed, match=r"ZeroDivisionError.*cannot be retried.*'status'"):
        await run.result(0)


@pytest.fixture
def alerts(app):
    alerts = []

    @app.task(queue="alerts")
    async def alert(ctx, run_id: str):
        info = await (await app.runs.get(run_id)).info()
        alerts.append((run_id, info.status, dict(ctx.headers)))

    return alerts


@pytest.mark.parametrize("cause", ["error", "timeout", "arguments", "lost", "deaths", "inbox"])
async def test_on_failure_runs_once_whatever_the_cause(app, virtual, alerts, redis, cause):
    options = {"delivery": "at-most-once"} if cause == "lost" else {"retries": 1}

    @app.task(on_failure="alert", timeout="1h", **options)
    async def work(ctx):
        assert cause != "error"
        await clock.sleep("2h")

    async with virtual(app) as clock:
        if cause == "inbox":
            redis.xadd(app._runtime.store.key("inbox"), {"task": "work", "delay": "soon"})
        elif cause == "arguments":
            redis.xadd(app._runtime.store.key("inbox"), {"task": "work", "args": '{"odd": 1}'})
        else:
            await work.options(headers={"id": "7"}).enqueue()
        for _ in range(3 if cause in ("lost", "deaths") else 0):
            await clock.advance("1m")
            await clock.outage("1s")
        await clock.advance("3h")

        (run,) = await app.runs.list(task="work")
        headers = {} if cause in ("inbox", "arguments") else {"id": "7"}
        assert alerts == [(run.id, "lost" if cause == "lost" else "failed", headers)]
        (alert,) = await app.runs.list(task="alert")
        assert (alert.enqueued_at, alert.queue, alert.parent_id) == (run.ended_at, "alerts", run.id)


async def test_on_failure_is_for_each_failure_and_for_nothing_else(any_app):
    alerts = []
    alert = any_app.task(name="alert")(lambda ctx, run_id: alerts.append(run_id))
    work = any_app.task(name="work", retries=0, on_failure=alert)(lambda ctx, n: 1 / n)

    failing = await work.enqueue(0)
    await work.options(key="k").enqueue(1)
    await (await work.enqueue(0)).cancel()
    await any_app.run_until_idle()
    await any_app.runs.retry(failing.id)
    await any_app.run_until_idle()

    assert alerts == [failing.id] * 2


async def test_an_on_failure_run_and_its_descendants_trigger_none(app):
    options = {"retries": 0, "on_failure": "alert"}

    @app.task(**options)
    async def work(ctx):
        raise OSError

    @app.task(**options)
    async def alert(ctx, run_id: str):
        ctx.enqueue(work)
        ctx.publish(Note())

    app.agent("reader", **options).consumes(Note).handler(lambda ctx: 1 / 0)
    app.schedule("once", work, at="2020-01-01T00:00Z")
    await app.run_until_idle()

    runs = sorted((run.task, run.status) for run in await app.runs.list())
    assert runs == [("alert", "succeeded"), ("reader", "failed"), *[("work", "failed")] * 2]


async def test_a_chain_under_one_key_goes_on_and_a_dropped_child_is_on_record(any_app):
    pages, children = [], []

    @any_app.task
    async def feed(ctx, page: int):
        pages.append(page)
        for _ in range(2 if page < 3 else 0):
            children.append(ctx.enqueue(feed.options(key="feed", key_ttl=0), page + 1))

    await feed.options(key="feed", key_ttl=0).enqueue(1)
    await any_app.run_until_idle()

    assert pages == [1, 2, 3]
    dropped = [
        x for event in await any_app.audit(event="children_dropped") for x in event["children"]
    ]
    assert [(x["id"], x["key"], x["holder"]) for x in dropped] == [
        (children[1], "feed", children[0]),
        (children[3], "feed", children[2]),
    ]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"executor": "thread"}, 'executor: must be "process"'),
        ({"retry_on": "OSError"}, "retry_on: must be exception classes"),
        ({"retry_on": OSError, "delivery": "at-most-once"}, "takes no retry_on="),
        ({"on_failure": "other"}, r"must take that as text.*run_id: str"),
        ({"on_failure": "othre"}, 'no task .* Did you mean "other"'),
        ({"on_failure": print}, "Decorate the function with @app.task"),
        ({"aliases": ["other"]}, "both answer to 'other'"),
        ({"aliases": "former"}, "both answer to 'former'"),
        ({"aliases": ["work"]}, "its present one"),
        ({"redact": ["pasword"]}, 'not one of the handler.* Did you mean "password"'),
        ({"soft_time_limit": 5}, 'Did you mean "timeout"'),
    ],
)
def test_a_bad_option_is_refused_by_start_up(app, options, error):
    def start():
        app.task(name="work", **options)(lambda ctx, password: None)
        compile_all(app._runtime)

    app.task(name="other", aliases=["former"])(lambda ctx: None)

    with pytest.raises(ValueError, match=error):
        start()


async def test_mistakes_name_what_was_meant(app):
    @app.task
    async def work(ctx, x: int):
        with pytest.raises(InvalidArguments, match=r"task\.options\(delay=…\)"):
            ctx.enqueue(work, x, delay="1m")
        with pytest.raises(AttributeError, match=r"'repo'.*parameter of the handler.*args"):
            _ = ctx.repo
        with pytest.raises(AttributeError, match='Did you mean "run_id"'):
            _ = ctx.runid
        return hasattr(ctx, "repo")

    run = await work.enqueue(1)
    await app.run_until_idle()

    assert await run.result(0) is False
    with pytest.raises(ValueError, match=r"Dispatcher\(model='openai/gpt-4.1'\)"):
        Dispatcher("openai/gpt-4.1")
