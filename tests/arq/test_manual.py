"""Runs the examples of docs/arq.md, as they are printed."""

import re

import pytest

from tests.support.programs import ROOT

PAGE = (ROOT / "docs/arq.md").read_text()
NAMES = "app", "client", "worker", "feeder", "formats"


@pytest.fixture
def python(processes, own_redis, tmp_path):
    examples = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    for name, code in zip(NAMES, examples, strict=True):
        (tmp_path / f"{name}.py").write_text(code)
    env = {"DISPATCHER_URL": own_redis.url}
    return lambda *arguments: processes.python(*arguments, env=env, cwd=tmp_path)


async def test_replacing_the_workers(python):
    await python("-m", "dispatcher", "worker", "app:app").logged("worker_started")

    for example in python("client.py"), python("formats.py"):
        assert await example.wait() == 0, example.stderr


async def test_keeping_the_workers(python):
    python("-m", "arq", "worker.WorkerSettings")

    example = python("feeder.py")

    assert await example.wait() == 0, example.stderr
