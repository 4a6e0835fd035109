"""The app that wrote the format fixtures, and that carries on from them. Only ever add to it."""

from pydantic import BaseModel

from dispatcher import BatchSpec, Cadence, Cursor, Dispatcher, Fail, JoinSpec

FOR_EVER = "30000d"


class Order(BaseModel):
    order_id: int


class Payment(BaseModel):
    order_id: int


class Summary(BaseModel):
    order_ids: list[int]


def build(url, namespace, *, hold):
    """`await hold()` is where a handler stands at the moment when the fixture is taken."""
    retentions = {f"{kind}_retention": FOR_EVER for kind in ("succeeded", "failed", "ledger")}
    app = Dispatcher(url, namespace=namespace, retired_retention=FOR_EVER, lease="3s", **retentions)

    @app.task
    async def echo(ctx, value=None):
        return value

    @app.task(retries=1, backoff="1h")
    async def flaky(ctx, fatal: bool = False):
        if ctx.attempt == 1:
            raise (Fail if fatal else OSError)("the first attempt fails")
        return ctx.attempt

    @app.task(max_concurrency=1, concurrency_key="user", rate_limit="100/1h", timeout="1d")
    async def slow(ctx, user: str):
        await hold()
        return ctx.attempt

    @app.task(delivery="at-most-once", timeout="1d")
    async def charge(ctx):
        await hold()

    @app.task
    async def poll(ctx, head: str):
        cursor = await ctx.store.aget("repo", Cursor(resource_id="repo"), model=Cursor)
        await ctx.store.aset("repo", cursor.model_copy(update={"last_known_sha": head}))
        return cursor.last_known_sha

    @app.task
    async def tick(ctx):
        return ctx.timer_iteration

    @app.task
    async def think(ctx):
        usage = {"input_tokens": 10, "output_tokens": 5, "cache_read_input_tokens": 90}
        ctx.record_usage(usage, model="some-model")
        return ctx.timer_iteration

    app.schedule("every", tick, every="10m")
    app.schedule("interval", tick, interval="10m", jitter="1s")
    app.schedule("cron", tick, cron="*/10 * * * *", missed_run_policy="backfill", max_backfill=2)
    app.schedule("daily", tick, at="01:05", timezone="Europe/Berlin")
    app.schedule("fired", tick, at="2026-01-01T00:01:00Z")
    app.schedule("unfired", tick, at="2026-01-02T00:00:00Z")
    app.schedule("paced", think, cadence=Cadence())

    def summarise(artifacts):
        return Summary(order_ids=[artifact.order_id for artifact in artifacts])

    join = JoinSpec(by="order_id", timeout=FOR_EVER)
    batcher = app.agent("batcher").consumes(Order, batch=BatchSpec(size=3))
    joiner = app.agent("joiner").consumes(Order, Payment, join=join)
    reader = app.agent("reader").schedule(every="10m").consumes(Order, since="last_run")
    batcher.publishes(Summary).handler(lambda ctx: summarise(ctx.artifacts))
    joiner.publishes(Summary).handler(lambda ctx: summarise(ctx.artifacts))
    reader.publishes(Summary).handler(
        lambda ctx: summarise(orders) if (orders := ctx.get_artifacts(Order)) else None
    )
    for model in (Order, Payment, Summary):
        app.retain(model, age=FOR_EVER)
    return app
