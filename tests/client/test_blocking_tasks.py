"""`task.blocking` and `app.blocking`, and what happens to an enqueue that is never awaited."""

import asyncio
import gc
import inspect
import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from pydantic import BaseModel

from dispatcher import (
    BlockingClient,
    Client,
    Dispatcher,
    InvalidArguments,
    OutcomeUnknown,
    RedisFull,
)
from dispatcher.store import background
from dispatcher.store.link import MAX_CONNECTIONS
from tests.support.servers import HOST, RedisServer, free_port
from tests.support.topologies import make_certificate


class Size(BaseModel):
    width: int


def measure(ctx, width: int) -> Size:
    return Size(width=width)


@pytest.fixture
def declare(namespace):
    """An app and its task, past the first calls, which check the server and load the scripts."""
    apps = []

    def declare(url, **settings):
        apps.append(app := Dispatcher(url, namespace=namespace, **settings))
        task = app.task(measure)
        for _ in range(2):
            task.blocking.enqueue(0).cancel()
        return app, task

    yield declare
    for app in apps:
        app.blocking.close()


def waiting(app):
    return sorted(run.args["width"] for run in app.blocking.runs.list(status="waiting", limit=1000))


def work(app):
    async def until_idle():
        async with app:
            await app.run_until_idle()

    asyncio.run(until_idle())


@pytest.mark.parametrize("store", ["redis", "memory"])
def test_a_task_is_enqueued_with_its_options_and_gives_typed_results(declare, redis_url, store):
    app, task = declare(redis_url if store == "redis" else "memory://blocking")

    one, many = task.blocking.enqueue(1), task.blocking.enqueue_many([{"width": 2}, {"width": 3}])
    keyed = task.options(key="k", delay="1h").blocking
    first, second = keyed.enqueue(4), keyed.enqueue(width=5)
    work(app)

    assert [run.result(0) for run in (one, *many)] == [Size(width=n) for n in (1, 2, 3)]
    assert (first.duplicate, second.duplicate, second.id) == (False, True, first.id)
    assert waiting(app) == [4]


def test_the_apps_blocking_client_has_its_store_tasks_and_hooks(declare, redis_url):
    app, _ = declare(redis_url)
    threads = []
    app.on_enqueue(lambda task, headers: threads.append(threading.current_thread()))

    run = app.blocking.enqueue("measure", {"width": 7})
    app.blocking.publish(Size(width=8))
    with pytest.raises(InvalidArguments, match="width: Field required"):
        app.blocking.enqueue("measure")
    work(app)

    assert isinstance(app.blocking, BlockingClient)
    assert run.result(0) == Size(width=7)
    assert [each.payload for each in app.blocking.board.list("Size")] == [{"width": 8}]
    assert threads == [threading.current_thread()]


@pytest.fixture(params=["password", "unix", "tls"])
def single_url(request, tmp_path):
    certificate, key = make_certificate(tmp_path, "server")
    port = free_port()
    tls = {"tls_cert_file": certificate, "tls_key_file": key, "tls_ca_cert_file": certificate}
    with RedisServer(
        requirepass="sesame", unixsocket="redis.sock", tls_port=port, tls_auth_clients="no", **tls
    ) as server:
        yield {
            "password": f"redis://:sesame@{HOST}:{server.port}/3",
            "unix": f"unix://:sesame@{server.folder}/redis.sock?db=3",
            "tls": f"rediss://:sesame@{HOST}:{port}/3?ssl_ca_certs={certificate}",
        }[request.param]


def test_an_enqueue_to_a_single_server_needs_no_other_thread(declare, single_url, monkeypatch):
    app, task = declare(single_url)
    task.options(delay="1h").blocking.enqueue(1)

    with monkeypatch.context() as patched:
        patched.delattr(background.BackgroundLoop, "submit")
        task.blocking.enqueue(2)
        task.options(delay="1h").blocking.enqueue(3)

    assert waiting(app) == [1, 2, 3]


async def test_it_also_works_where_an_event_loop_is_running(declare, redis_url):
    app, task = declare(redis_url)
    threads = []

    @app.on_enqueue
    def ask_redis(task, headers):
        threads.append((threading.current_thread(), app.blocking.status().runs["waiting"]))

    under_way = asyncio.create_task(task.enqueue(1))
    await asyncio.sleep(0)
    task.blocking.enqueue(2)
    await under_way

    assert waiting(app) == [1, 2]
    assert threads == [(threading.current_thread(), 0)] * 2


def test_more_threads_than_connections_each_store_their_own_runs(declare, own_redis):
    app, task = declare(own_redis.url)

    with ThreadPoolExecutor(MAX_CONNECTIONS + 16) as threads:
        runs = list(threads.map(task.blocking.enqueue, range(600)))

    assert waiting(app) == list(range(600))
    assert [runs[n].info().args["width"] for n in (0, 299, 599)] == [0, 299, 599]
    with closing(own_redis.client()) as watcher:
        assert watcher.info("clients")["connected_clients"] <= 2 * MAX_CONNECTIONS + 1


FORKING = """
import os, threading
from dispatcher import Dispatcher

app, stop = Dispatcher(), threading.Event()
task = app.task(name="measure")(lambda ctx, width: None)

def ask(width):
    run = task.options(key=str(width)).blocking.enqueue(width)
    again = task.options(key=str(width)).blocking.enqueue(width)
    assert (run.duplicate, again.duplicate, again.id) == (False, True, run.id)

def keep_asking():
    for width in range(-2, -10**6, -1):
        ask(width)
        if stop.is_set():
            break

ask(-1)
thread = threading.Thread(target=keep_asking)
thread.start()
children = []
for child in range(4):
    if pid := os.fork():
        children.append(pid)
        continue
    for n in range(50):
        ask(50 * child + n)
    app.blocking.close()
    os._exit(0)
assert [os.waitpid(pid, 0)[1] for pid in children] == [0] * 4
assert thread.is_alive()
stop.set()
thread.join()
ask(200)
"""


async def test_parent_and_children_never_read_each_others_answers(app, processes):
    program = processes.python("-W", "ignore::DeprecationWarning", "-c", FORKING)
    assert (await program.wait(), program.stderr) == (0, "")

    stored, cursor = [], None
    while cursor or not stored:
        page = await app.runs.list(limit=1000, cursor=cursor)
        stored, cursor = stored + [run.args["width"] for run in page], page.cursor
    assert sorted(width for width in stored if width >= 0) == list(range(201))


def test_a_lost_answer_is_asked_for_again_and_stores_one_run(declare, proxy):
    app, task = declare(proxy.url)
    lost = proxy.lose_reply("EVALSHA")

    run = task.blocking.enqueue(1)

    assert lost.is_set()
    assert (waiting(app), run.duplicate) == ([1], False)


def test_an_answer_that_is_lost_for_good_leaves_the_outcome_unknown(declare, proxy):
    app, task = declare(proxy.url, resend_for=0)
    lost = proxy.lose_reply("EVALSHA"), proxy.lose_reply("EVALSHA")

    with pytest.raises(OutcomeUnknown) as caught:
        task.blocking.enqueue(1)

    assert all(each.is_set() for each in lost)
    assert app.blocking.runs.get(caught.value.id).info().args == {"width": 1}


def test_it_goes_on_after_a_restart_of_redis_with_no_patience(declare, own_redis):
    app, task = declare(own_redis.url, resend_for=0)
    own_redis.restart()

    task.blocking.enqueue(1)
    task.blocking.enqueue(2)

    assert waiting(app) == [1, 2]


def test_every_enqueue_waits_for_the_replicas_that_are_asked_for(own_redis):
    with closing(Dispatcher(own_redis.url, replicas=1, resend_for="10ms").blocking) as client:
        for _ in range(3):
            with pytest.raises(OutcomeUnknown, match="too few replicas"):
                client.enqueue("measure")


def test_a_refusal_is_explained_and_leaves_no_doubt(declare, own_redis):
    _, task = declare(own_redis.url)
    with closing(own_redis.client()) as redis:
        redis.config_set("maxmemory", 1)

    with pytest.raises(RedisFull):
        task.blocking.enqueue(1)


@pytest.mark.parametrize("is_published", [True, False])
async def test_both_clients_enqueue_many_by_name(app, redis_url, namespace, is_published):
    app.task(measure)
    if is_published:
        await app.run_until_idle()

    async with Client(redis_url, namespace=namespace) as client:
        runs = await client.enqueue_many("measure", ({"width": n} for n in (1, 2)), priority=5)
    with BlockingClient(redis_url, namespace=namespace) as blocking:
        runs += await asyncio.to_thread(blocking.enqueue_many, "measure", [{"width": 3}])
        assert blocking.enqueue_many("measure", []) == []
    await app.run_until_idle()

    found = [await (await app.runs.get(run.id)).info() for run in runs]
    assert [(x.result["width"], x.priority) for x in found] == [(1, 5), (2, 5), (3, 0)]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([{"width": 1}, {"width": "wide"}], {}, r"\[1\].width: Input should be a valid integer"),
        ([{"width": 1}, 2], {}, r"\[1\].args: must map parameter names"),
        ({"width": 1}, {}, "must list one mapping for each run, but got a dict"),
        ([{"width": 1}], {"key": "k"}, "A key belongs to one run"),
        ([{"width": 1}], {"dealy": 1}, "not an enqueue option.*delay"),
    ],
)
def test_one_refusal_keeps_all_from_being_enqueued(declare, redis_url, arguments, options, message):
    app, _ = declare(redis_url)
    work(app)

    with BlockingClient(redis_url, namespace=app.namespace) as stranger:
        for client in app.blocking, stranger:
            with pytest.raises(ValueError, match=message):
                client.enqueue_many("measure", arguments, **options)

    assert waiting(app) == []


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize(
    ("call", "mend"),
    [
        (lambda app, task: task.enqueue("secret"), "task.blocking.enqueue."),
        (lambda app, task: task.options(delay=1).enqueue(1), "task.blocking.enqueue."),
        (lambda app, task: task.enqueue_many([]), "task.blocking.enqueue_many."),
        (lambda app, task: app.enqueue("measure"), "app.blocking.enqueue or"),
        (lambda app, task: app.enqueue_many("measure", []), "app.blocking.enqueue_many or"),
    ],
)
def test_every_enqueue_that_is_never_awaited_is_logged_with_the_mend(caplog, call, mend):
    app = Dispatcher("memory://")
    task = app.task(measure)

    for _ in range(2):
        call(app, task)

    assert [record.levelno for record in caplog.records] == [logging.ERROR] * 2
    logged = json.loads(caplog.messages[0])
    assert (logged["event"], logged["task"]) == ("never_awaited", "measure")
    assert mend in logged["error"]
    assert "secret" not in caplog.text


async def test_other_coroutines_get_only_pythons_warning_and_enqueue_stays_async(app, caplog):
    task = app.task(measure)

    with pytest.warns(RuntimeWarning, match="'sleep' was never awaited"):
        asyncio.sleep(0)
    await task.enqueue(1)
    task.enqueue(2).close()
    gc.collect()

    assert "never_awaited" not in caplog.text
    assert inspect.iscoroutinefunction(task.enqueue)


@pytest.mark.parametrize(
    ("name", "hint"),
    [("delay", "task.blocking.enqueue"), ("si", "ctx.call"), ("blockng", '"blocking"')],
)
def test_a_method_that_tasks_lack_gets_a_hint(name, hint):
    with pytest.raises(AttributeError, match=hint):
        getattr(Dispatcher("memory://").task(measure), name)
