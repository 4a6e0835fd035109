"""`executor="process"`, and replacing processes."""

import os
from collections import Counter

import psutil
import pytest

from dispatcher import Dispatcher, RunFailed
from tests.handlers.unruly import Made
from tests.support.waiting import eventually


async def test_all_of_ctx_works_in_a_child(unruly):
    client = unruly.client
    await client.publish(Made(text="earlier"))
    worker = await unruly.worker("--process-slots", "1", children=True)
    run = await unruly.enqueue("whole", {"text": "mine"}, headers={"id": "7"})

    async def progress():
        return (await run.info()).progress

    assert dict(await eventually(progress)) == {"done": 1, "total": 2}
    unruly.open()
    result = await run.result(60)

    assert await (await client.runs.get(result.pop("child"))).result(60) == worker.pid
    assert result == {
        "store": "mine",
        "board": ["earlier"],
        "headers": {"id": "7"},
        **dict.fromkeys(["own_lifespan", "wrapped_here", "main_thread", "own_loop"], True),
    }
    assert [each.text for each in await client.get_artifacts(Made)] == ["earlier", "mine"]
    assert [row.input_tokens for row in await client.ledger()] == [7]
    assert worker.logs(message="from the child", run_id=run.id)

    (child,) = {await (await unruly.enqueue("child_pid")).result(60) for _ in range(3)}
    assert await (await unruly.enqueue("pooled_apart")).result(60) == [1]
    await client.publish(Made(text="hey"), tags="shout")
    assert await eventually(lambda: client.get_artifacts(Made, from_agents="shouter")) == [
        Made(text=f"HEY {child}")
    ]
    unruly.open("slow-teardown")
    worker.terminate()
    assert await worker.wait() == 0
    assert unruly.noted("lifespan-ended") == [child, worker.pid]


@pytest.mark.parametrize(
    ("how", "fate"),
    [("segfault", "killed by SIGSEGV"), ("kill", "killed by SIGKILL"), ("exit", "with code 3")],
)
async def test_a_crash_costs_its_own_attempt_alone(unruly, how, fate):
    await unruly.worker("--process-slots", "2", children=True)
    neighbour = await unruly.enqueue("child_pid", {"gate": "gate"})
    await unruly.saw("neighbour")

    with pytest.raises(RunFailed, match=fate):
        await (await unruly.enqueue("crashing", {"how": how})).result(60)

    unruly.open()
    assert [await neighbour.result(60)] == unruly.noted("neighbour")
    assert (len(set(unruly.noted("crashing"))), await unruly.deaths()) == (2, 0)


@pytest.mark.parametrize("why", ["timeout", "cancel", "lost lease", "sigterm", "sigkill"])
async def test_a_child_and_all_that_it_started_are_killed(unruly, redis, why):
    worker = await unruly.worker("--process-slots", "1", children=True, drain=0)
    run = await unruly.enqueue("spawning_briefly" if why == "timeout" else "spawning")

    async def progress():
        return (await run.info()).progress

    await eventually(progress)
    unruly.open()
    family = await unruly.saw("family", 3)
    everyone = [each.pid for each in psutil.Process(worker.pid).children(recursive=True)]

    if why == "cancel":
        await run.cancel()
    elif why == "lost lease":
        redis.delete(unruly.client._runtime.store.key("leases"))
    elif why != "timeout":
        worker.kill() if why == "sigkill" else worker.terminate()

    await unruly.ended(everyone if why.startswith("sig") else family)
    if why in ("timeout", "cancel"):
        with pytest.raises(RunFailed, match="TimeoutError" if why == "timeout" else "cancelled"):
            await run.result(60)
        assert [row.input_tokens for row in await unruly.client.ledger()] == [7]
    if why == "sigterm":
        assert (await worker.wait(), await run.status()) == (0, "waiting")
    elif why != "sigkill":
        assert await (await unruly.enqueue("child_pid")).result(60) not in family


async def test_a_late_return_is_a_timeout_even_if_the_worker_was_not_looking(unruly):
    late = await unruly.enqueue("overrunning", priority=9)
    await unruly.enqueue("blocking_the_loop")
    await unruly.worker("--process-slots", "1", children=True)

    with pytest.raises(RunFailed, match="TimeoutError"):
        await late.result(60)
    assert await (await unruly.enqueue("child_pid")).result(60)


async def test_a_worker_claims_no_run_that_it_cannot_start(unruly):
    await unruly.worker("--process-slots", "1", children=True)
    runs = [await unruly.enqueue("child_pid", {"gate": "gate"}, priority=9) for _ in range(3)]
    await unruly.saw("neighbour")

    assert await (await unruly.enqueue("pid")).result(60)
    assert [await run.status() for run in runs] == ["running", "waiting", "waiting"]

    await unruly.worker("--process-slots", "1", children=True)
    await unruly.saw("neighbour", 2)
    unruly.open()
    assert len({await run.result(60) for run in runs}) == 2
    assert [(await run.info()).attempts for run in runs] == [1, 1, 1]


async def test_a_call_that_holds_the_gil_past_the_lease_runs_once(unruly):
    worker = await unruly.worker("--process-slots", "1", children=True, lease=3)

    assert await (await unruly.enqueue("stalling_apart", {"seconds": 5})).result(60) == 1
    assert (worker.logs("worker_stalled"), await unruly.deaths()) == ([], 0)


async def test_a_child_that_cannot_start_is_refused_at_start_up(unruly):
    unruly.open("no-lifespan")
    worker = unruly.start("--process-slots", "1", children=True)

    assert await worker.wait() == 1
    assert "could not start: AssertionError: no-lifespan for children" in worker.stderr
    assert (await unruly.client.status()).workers == []


async def test_an_app_that_no_module_has_is_refused_but_runs_under_the_harness(app, virtual):
    @app.task(executor="process")
    def work(ctx):
        return os.getpid()

    with pytest.raises(ValueError, match=r"'work' .* no module has the app"):
        await app.run_until_idle()
    async with virtual(app) as clock:
        run = await work.enqueue()
        await clock.advance()
        assert await run.result() == os.getpid()


async def test_in_memory_it_runs_in_this_process_and_says_so(namespace, caplog):
    async with Dispatcher(f"memory://{namespace}") as app:
        run = await app.task(name="work", executor="process")(lambda ctx: os.getpid()).enqueue()
        await app.run_until_idle()

        assert await run.result() == os.getpid()
        assert "no_processes" in caplog.text


SCRIPT = """
import asyncio, os
from dispatcher import Dispatcher

app = Dispatcher()

@app.task(executor="process")
def pid(ctx) -> int:
    return os.getpid()

async def main():
    async with app:
        run = await pid.enqueue()
        await app.run_until_idle(process_slots=1)
        print(await run.result() != os.getpid())

if __name__ == "__main__":
    asyncio.run(main())
"""


async def test_a_script_can_serve_its_own_app(processes, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    script = processes.python("script.py", cwd=tmp_path)

    assert (await script.wait(), script.stdout) == (0, "True\n"), script


@pytest.mark.parametrize("task", ["pid", "child_pid"])
async def test_each_process_is_replaced_by_its_own_count(unruly, task):
    runs = [await unruly.enqueue(task) for _ in range(8)]

    worker = unruly.start(
        "--max-runs", "3", "--process-slots", "1", "--burst", children=task == "child_pid"
    )

    assert await worker.wait() == 0, worker
    assert sorted(Counter([await run.result(0) for run in runs]).values()) == [2, 3, 3]
    assert len(worker.logs("worker_started")) == (3 if task == "pid" else 1)
    assert {(await run.info()).attempts for run in runs} == {1}


@pytest.mark.parametrize("task", ["leaking", "child_pid"])
async def test_a_process_that_has_grown_is_replaced_between_runs(unruly, task):
    flags = "--max-memory", "250MiB", "--concurrency", "1"
    worker = await unruly.worker(*flags, children=task == "child_pid")

    pids = [
        await (await unruly.enqueue(task, {"mebibytes": size})).result(60) for size in (1, 250, 1)
    ]

    assert pids[0] == pids[1] != pids[2]
    await unruly.ended(pids[:1])
    assert pids[0] in unruly.noted("lifespan-ended")
    assert (worker.returncode, await unruly.deaths()) == (None, 0)


@pytest.mark.parametrize("size", ["lots", "500"])
async def test_a_bad_size_is_refused(unruly, size):
    worker = unruly.start("--max-memory", size)

    assert await worker.wait() == 1
    assert "such as 500MB" in worker.stderr


async def test_a_worker_whose_app_has_changed_on_disk_makes_way(app, processes, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    flags = "--process-slots", "1", "--max-runs", "1"
    worker = processes.start("worker", "script:app", *flags, cwd=tmp_path)
    await worker.logged("worker_started")
    (tmp_path / "script.py").write_text(SCRIPT.replace("pid(ctx)", "pid(ctx, more: int = 0)"))

    await (await app.enqueue("pid")).result(60)

    assert "no longer the one" in (await worker.logged("worker_retiring"))["reason"]
    await eventually(lambda: len(worker.logs("worker_started")) == 2)
    assert await (await app.enqueue("pid", {"more": 1})).result(60)
