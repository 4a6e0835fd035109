"""Release 1 keeps neither the index of keys nor that of retrying runs."""

from tests.support.waiting import eventually


async def test_what_release_1_has_enqueued_and_ended_is_found_by_key(app, old_client, serving):
    await old_client(
        "[await (await app.enqueue('gated', {'gate': '/'}, key='ended')).cancel(),"
        " await app.enqueue('other', key='waiting')]"
    )
    assert [run.status for run in await app.runs.list(key="waiting", task="other")] == ["waiting"]

    async with serving(app):
        (run,) = await eventually(lambda: app.runs.list(key="ended"))
    assert run.status == "cancelled"


async def test_a_retrying_run_that_release_1_ends_is_forgotten(app, old_client, serving):
    @app.task(backoff="1h")
    async def flaky(ctx) -> None:
        raise OSError

    async def retrying(count):
        return (await app.status()).retrying == count

    run = await flaky.enqueue()
    async with serving(app):
        await eventually(lambda: retrying(1))
        await old_client(f"await (await app.runs.get({run.id!r})).cancel()")
        assert await app.runs.list(status="retrying") == []
        await eventually(lambda: retrying(0))
