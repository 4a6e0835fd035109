"""The evidence is a file that the handlers write, so Redis's own counts are not taken on trust."""

import collections
import itertools
import json
import time

from tests.support.waiting import eventually

APP = """
import asyncio, json, os, time
from dispatcher import Dispatcher

app = Dispatcher(lease="3s")
evidence = os.open("evidence", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

def note(*fields):
    os.write(evidence, json.dumps([time.time(), os.getpid(), *fields]).encode() + b"\\n")

@app.task(max_concurrency=2, concurrency_key="user")
async def exclusive(ctx, user: int):
    note("start", user)
    while os.path.exists("hold"):
        await asyncio.sleep(0.01)
    await asyncio.sleep(0.01)
    note("end", user)

@app.task(rate_limit="5/500ms", concurrency_key="user")
async def metered(ctx, user: int):
    note("call", user)
"""


async def test_three_workers_one_killed_never_exceed_a_limit(app, processes, tmp_path):
    def evidence(*kinds):
        lines = (tmp_path / "evidence").read_text().splitlines(keepends=True)
        notes = [json.loads(line) for line in lines if line.endswith("\n")]
        return [note for note in notes if note[2] in kinds]

    async def all_succeeded():
        return (await app.status()).runs["succeeded"] == 180

    (tmp_path / "limited.py").write_text(APP)
    (tmp_path / "hold").touch()
    workers = [
        processes.start("worker", "limited:app", "--concurrency", "4", cwd=tmp_path)
        for _ in range(3)
    ]
    for worker in workers:
        await worker.logged("worker_started")
    began = time.time()
    for n in range(120):
        await app.enqueue("exclusive", {"user": n % 4})
    for n in range(60):
        await app.enqueue("metered", {"user": n % 2})

    await eventually(lambda: len(evidence("start")) == 8 and evidence("call"))
    victim = next(worker for worker in workers if worker.pid == evidence("start")[0][1])
    victim.kill()
    await victim.wait()
    killed_at = time.time()
    (tmp_path / "hold").unlink()
    await eventually(all_succeeded)

    running, most = collections.defaultdict(list), 0
    for at, pid, kind, user in evidence("start", "end"):
        running[user] = [each for each in running[user] if each != victim.pid or at < killed_at]
        (running[user].append if kind == "start" else running[user].remove)(pid)
        most = max(most, len(running[user]))
    assert most == 2

    # A handler can start late but not early, so the n-th call has an earliest possible time.
    for user in (0, 1):
        calls = sorted(at for at, _, _, each in evidence("call") if each == user)
        earliest = (began + n // 5 * 0.5 - 0.002 for n in itertools.count())
        assert len(calls) >= 30
        assert all(at >= bound for at, bound in zip(calls, earliest, strict=False))
