import asyncio

import pytest

from dispatcher.inbox.feature import InboxIntake
from dispatcher.store.scripts import load_script
from tests.support.waiting import eventually


def fill(redis, inbox, numbers):
    with redis.pipeline() as pipeline:
        for number in numbers:
            pipeline.xadd(inbox, {"task": "note", "args": f'{{"number": {number}}}'})
        pipeline.execute()


@pytest.mark.parametrize("script", ["inbox/read", "inbox/take"])
async def test_a_lost_reply_makes_no_second_run(make_app, proxy, redis, inbox, serving, script):
    app, seen = make_app(proxy.url), []
    app.task(name="note")(lambda ctx, number: seen.append(number))
    redis.script_load(load_script(script).source)
    lost = proxy.lose_reply(load_script(script).sha)
    fill(redis, inbox, range(20))

    async with serving(app):
        await eventually(lambda: len(seen) >= 20 and redis.xlen(inbox) == 0)

    assert lost.is_set()
    assert sorted(seen) == list(range(20))
    assert sum((await app.status()).runs.values()) == 20


async def test_workers_that_read_the_same_entries_make_one_run_of_each(app, redis, inbox):
    fill(redis, inbox, range(50))

    taken = await asyncio.gather(*(InboxIntake(app._runtime.store).take() for _ in range(4)))

    assert sum(count for _, count in taken) == (await app.status()).runs["waiting"] == 50


async def test_each_entry_is_one_run_although_workers_are_killed(
    app, processes, redis, inbox, tmp_path
):
    evidence = tmp_path / "evidence"
    env = {"EVIDENCE": evidence, "DISPATCHER_LEASE": "2s"}
    workers = [processes.start("worker", "tests.inbox.sample:app", env=env) for _ in range(3)]
    for worker in workers:
        await worker.logged("worker_started")

    for worker, numbers in zip(workers, (range(1500), range(1500, 3000)), strict=False):
        fill(redis, inbox, numbers)
        await eventually(lambda: redis.xlen(inbox) < 1500, every=0.001)
        worker.kill()

    async def all_succeeded():
        return (await app.status()).runs["succeeded"] >= 3000

    await eventually(all_succeeded)
    runs = {tuple(line.split()) for line in evidence.read_text().splitlines()}
    assert sorted(int(number) for number, _ in runs) == list(range(3000))
    assert (sum((await app.status()).runs.values()), redis.xlen(inbox)) == (3000, 0)
