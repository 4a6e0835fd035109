"""Real workers of a Django project, and their connections to PostgreSQL."""

import asyncio
import json

import pytest

from tests.support.django_6 import find_django_6
from tests.support.waiting import PATIENCE, eventually

CONFIRMERS = [
    *("confirm", "confirm_async", "confirm_in_thread", "confirm_in_step"),
    *("confirm_in_process", "confirm_async_in_process"),
]


async def results(runs):
    return await asyncio.gather(*(run.result(PATIENCE) for run in runs))


async def confirm_in_every_way(app, site, each=3):
    orders = {task: [{"pk": site.new_order()} for _ in range(each)] for task in CONFIRMERS}
    await results([run for task in orders for run in await app.enqueue_many(task, orders[task])])
    await app.publish("Placed", {"pk": (pk := site.new_order())})  # for an agent's predicate
    confirmer = "SELECT confirmed_by FROM shop_order WHERE id = %s"
    await eventually(lambda: site.sql(confirmer, pk) == ["clerk"], every=0.1)


async def meet(app, task, count):
    """Has the worker use that many connections at once."""
    return await results(await app.enqueue_many(task, [{"item": task, "count": count}] * count))


@pytest.mark.parametrize("age", [0, 1])
async def test_an_idle_worker_keeps_no_connection_past_conn_max_age(app, site, age):
    site.database["CONN_MAX_AGE"] = age
    worker = site.worker()

    for task in "meet", "meet_async":
        assert len(set(await meet(app, task, 10))) == 10
    await confirm_in_every_way(app, site)
    await app.enqueue("time_out_in_a_query")
    await worker.logged("run_failed", task="time_out_in_a_query")

    await eventually(lambda: site.connections() == [])
    assert worker.returncode is None
    assert set(site.sql("SELECT confirmed_by FROM shop_order")) == {"", "clerk", *CONFIRMERS}


@pytest.mark.parametrize(
    "settings",
    [
        {"CONN_MAX_AGE": None},
        {"CONN_HEALTH_CHECKS": True, "OPTIONS": {"pool": {"min_size": 1, "max_size": 2}}},
    ],
    ids=["kept", "pooled"],
)
async def test_jobs_succeed_after_every_connection_is_terminated(app, site, settings):
    site.database |= settings
    worker = site.worker()
    await confirm_in_every_way(app, site)

    # Each way in turn is the first to meet a dead connection.
    for task in CONFIRMERS:
        assert any(site.connections("pg_terminate_backend(pid, 5000)"))
        await results([await app.enqueue(task, {"pk": site.new_order()})])
    site.connections("pg_terminate_backend(pid, 5000)")
    await confirm_in_every_way(app, site)

    worker.terminate()
    assert await worker.wait() == 0


async def test_a_kept_connection_serves_every_thread_unless_it_was_left_in_a_transaction(app, site):
    site.database["CONN_MAX_AGE"] = 600
    site.worker()
    pk = site.new_order()

    async def used_by(task):
        return await (await app.enqueue(task, {"pk": pk})).result(PATIENCE)

    [kept] = {await used_by(task) for task in CONFIRMERS[:4] * 2}
    assert site.connections() == [kept]

    await used_by("leave_a_transaction_open")
    await eventually(lambda: site.connections() == [])
    assert site.sql("SELECT confirmed_by FROM shop_order") == ["confirm_in_step"]
    assert await used_by("confirm") != kept


SHOPPING = """
import django
django.setup()
from django.test import Client
print([Client().post("/orders", {"item": item}).status_code for item in ("sold out", "tea")])
"""


async def test_a_view_enqueues_what_it_has_committed(app, site):
    shopping = site.start("-c", SHOPPING)
    assert (await shopping.wait(), shopping.stdout) == (0, "[409, 201]\n"), shopping

    # This module imports models, which it cannot do before Django is set up.
    worker = site.worker("--burst", app="shop.tasks:app")

    assert await worker.wait() == 0, worker
    assert site.sql("SELECT item || ' ' || confirmed_by FROM shop_order") == ["tea confirm"]
    assert [run.status for run in await app.runs.list()] == ["succeeded"]


ENQUEUEING = """
import json, time, django
django.setup()
from reports import late, tasks

results = [
    tasks.count_orders.enqueue(""), late.shout.enqueue("a"), late.whisper.enqueue("B"),
    tasks.process_id.enqueue(), tasks.divide.enqueue(0),
]
for result in results:
    while not result.is_finished:
        time.sleep(0.02)
        result.refresh()
failed = results.pop()
print(json.dumps([x.return_value for x in results] + [failed.errors[0].exception_class_path]))
"""


async def test_djangos_own_tasks_run_on_a_real_worker(site):
    site.python = find_django_6()
    site.new_order()
    worker, enqueueing = site.worker(), site.start("-c", ENQUEUEING)

    assert await enqueueing.wait() == 0, (enqueueing, worker)

    count, loud, quiet, pid, error = json.loads(enqueueing.stdout)
    assert (count, loud, quiet, error) == (1, "A", "b", "builtins.ZeroDivisionError")
    assert pid not in (worker.pid, enqueueing.pid)
    await eventually(lambda: site.connections() == [])
