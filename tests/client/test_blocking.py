"""`BlockingClient`: the same calls without `await`, from any thread, and after a fork."""

import asyncio
import inspect
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import BaseModel

from dispatcher import BlockingClient, Client, InvalidArguments, RunFailed, RunNotFound
from dispatcher.errors import Fail, RedisUnavailable, ScheduleNotFound
from tests.support.servers import free_port


class Note(BaseModel):
    text: str


@pytest.fixture
def client(redis_url, namespace):
    with BlockingClient(redis_url, namespace=namespace) as client:
        yield client


@pytest.fixture
def app(app):
    @app.task
    async def double(ctx, n: int) -> int:
        if n < 0:
            raise Fail("negative")
        return 2 * n

    return app


async def test_runs_are_enqueued_awaited_cancelled_and_retried(app, client):
    good = client.enqueue("double", {"n": 10**30}, key="k")
    again = client.enqueue("double", {"n": 1}, key="k")
    bad, later = client.enqueue("double", {"n": -1}), client.enqueue("double", {"n": 2}, delay="1h")
    assert (good.duplicate, again.duplicate, again.id) == (False, True, good.id)
    with pytest.raises(TimeoutError, match="still waiting"):
        good.result(timeout=0.01)
    assert later.cancel()
    await app.run_until_idle()

    assert client.runs.get(good.id).result(timeout=0) == 2 * 10**30
    with pytest.raises(RunFailed, match="negative"):
        bad.result()
    assert [run.id for run in client.runs.list(status="cancelled")] == [later.id]
    assert client.runs.retry(bad.id).status() == "waiting"
    with pytest.raises(RunNotFound):
        client.runs.get("nothing")
    with pytest.raises(InvalidArguments, match="n: Field required"):
        client.enqueue("double")


def test_schedules_are_steered(client):
    assert client.schedules.put("a/b", "double", {"n": 1}, every="1h").status == "active"
    client.schedules.pause("a/b")
    assert client.schedules.get("a/b").paused
    client.schedules.resume("a/b")
    client.wake("a/b", reason="a webhook")
    assert client.schedules.trigger("a/b").info().schedule_id == "a/b"
    start = datetime(2020, 1, 1, tzinfo=UTC)
    runs = client.schedules.backfill("a/b", start, start + timedelta(hours=2, milliseconds=-1))
    assert [run.status() for run in runs] == ["waiting"] * 2
    assert "a webhook" in str(client.audit("a/b"))
    client.schedules.delete("a/b")
    assert client.schedules.list() == []
    with pytest.raises(ScheduleNotFound):
        client.wake("a/b")


def test_artifacts_are_published_as_models_or_by_name(client):
    first = client.publish(Note(text="a"), key="k")
    assert client.publish("Note", {"text": "b"}, key="k").id == first.id
    client.publish("Note", {"text": "c"}, tags={"t"})
    assert [each.payload["text"] for each in client.board.list("Note")] == ["c", "a"]


def test_it_has_every_method_of_runs_and_schedules(client):
    def methods(holder):
        found = inspect.getmembers(holder, inspect.ismethod)
        return {name: inspect.signature(method) for name, method in found if name[0] != "_"}

    twin = Client("memory://")
    assert methods(client.runs) == methods(twin.runs)
    assert methods(client.schedules) == methods(twin.schedules)


def test_it_connects_on_first_use_and_again_after_closing(client):
    absent = BlockingClient(f"redis://127.0.0.1:{free_port()}")
    with pytest.raises(RedisUnavailable, match="Cannot reach Redis"):
        absent.enqueue("double")
    run = client.enqueue("double")
    client.close()
    assert run.status() == "waiting"


async def test_threads_share_one_client_and_each_gets_its_own_answer(app, client, serving):
    def work():
        with ThreadPoolExecutor(16) as threads:
            return list(
                threads.map(lambda n: client.enqueue("double", {"n": n}).result(60), range(200))
            )

    async with serving(app):
        assert await asyncio.to_thread(work) == [2 * n for n in range(200)]


FORKING = """
import json, os, threading
from dispatcher import BlockingClient

client, stop, mine = BlockingClient(), threading.Event(), []

def ask(n):
    run = client.enqueue("double", {"n": n})
    assert run.result(60) == 2 * n
    return run.id

def keep_asking():
    while not stop.is_set():
        mine.append(ask(len(mine)))

early = client.enqueue("double", {"n": 21})
thread = threading.Thread(target=keep_asking)
thread.start()
children = []
for child in range(4):
    if pid := os.fork():
        children.append(pid)
        continue
    assert early.result(60) == 42
    ids = [ask(1000 * child + n) for n in range(10)]
    client.close()
    os.write(1, json.dumps(ids).encode() + b"\\n")
    os._exit(0)
assert [os.waitpid(pid, 0)[1] for pid in children] == [0] * 4
assert thread.is_alive()
stop.set()
thread.join()
print(json.dumps([early.id, *mine, ask(7)]))
"""


async def test_parent_and_children_go_on_after_a_fork_amid_calls(app, client, processes, serving):
    async with serving(app):
        program = processes.python("-W", "ignore::DeprecationWarning", "-c", FORKING)
        assert (await program.wait(), program.stderr) == (0, "")
    lists = [json.loads(line) for line in program.stdout.splitlines()]
    ids = [id for listed in lists for id in listed]
    assert len(lists) == 5
    assert len(set(ids)) == len(ids) == client.status().runs["succeeded"]


DISCARDING = """
import gc, os
from dispatcher import BlockingClient

client = BlockingClient()
client.status()
if (pid := os.fork()) == 0:
    client = BlockingClient()
    gc.collect()
    os._exit(0)
os.waitpid(pid, 0)
client.status()
"""


async def test_child_that_discards_the_client_leaves_the_parent_its_connection(
    processes, own_redis
):
    def connections():
        return watcher.info("stats")["total_connections_received"]

    watcher = own_redis.client()
    before = connections()
    program = processes.python("-c", DISCARDING, env={"DISPATCHER_URL": own_redis.url})
    assert await program.wait() == 0, program
    assert connections() == before + 1
