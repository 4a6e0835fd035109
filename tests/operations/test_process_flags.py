import os
import signal

import pytest

from tests.operations.scraping import SHOP
from tests.support.waiting import eventually


async def test_a_burst_worker_does_its_queues_and_exits(app, processes):
    shipped, packed = await app.enqueue("ship"), await app.enqueue("pack")
    later = await app.enqueue("ship", delay="1h")
    ran = await processes.run("worker", SHOP, "--burst", "--queues", "post, air", "--processes", 2)
    assert ran.returncode == 0, ran
    assert [await x.status() for x in (shipped, packed, later)] == [
        "succeeded",
        "waiting",
        "waiting",
    ]


async def test_a_pool_ends_with_an_error_when_one_of_its_processes_dies(app, processes):
    pool = processes.start("worker", SHOP, "--processes", 2, "--concurrency", 3)
    await eventually(lambda: len(pool.logs("worker_started")) == 2)
    assert [worker.concurrency for worker in (await app.status()).workers] == [3, 3]
    child = await (await app.enqueue("pack")).result(timeout=60)
    os.kill(child, signal.SIGKILL)
    assert await pool.wait() == 1
    assert f"The worker process {child} ended" in pool.stderr
    assert len(pool.logs("worker_stopped")) == 1


async def test_a_scheduler_retires_everything_only_when_told_to(app, processes, tmp_path):
    first = processes.start("scheduler", SHOP)
    await first.logged("scheduler_started")
    (tmp_path / "empty.py").write_text("import dispatcher\napp = dispatcher.Dispatcher()\n")
    refused = await processes.run("scheduler", "empty:app", cwd=tmp_path)
    assert refused.returncode == 1
    assert "--retire-all" in refused.stderr
    assert (await app.schedules.get("yearly")).status == "active"
    told = processes.start("scheduler", "empty:app", "--retire-all", cwd=tmp_path)
    await told.logged("scheduler_started")
    assert (await app.schedules.get("yearly")).status == "retired"


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--concurrency", 0], "--concurrency"),
        (["--processes", 0], "--processes"),
        (["--metrics-port", 70000], "--metrics-port"),
        (["--queues", "post,"], "queue name"),
    ],
)
async def test_bad_flags_stop_a_worker_before_it_starts(command, flags, complaint):
    ran = await command("worker", SHOP, *flags)
    assert ran.code != 0
    assert complaint in ran.err
