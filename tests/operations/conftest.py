import asyncio
import io
import json
import sys
from typing import NamedTuple

import pytest

from dispatcher.cli import main


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def command(monkeypatch, capsys, redis_url, namespace):
    """Runs `dispatcher WORDS` in this process, against the test's namespace."""
    monkeypatch.setenv("DISPATCHER_URL", redis_url)
    monkeypatch.setenv("DISPATCHER_NAMESPACE", namespace)

    def call():
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code or 0

    async def run(*words, typed=""):
        monkeypatch.setattr(sys, "argv", ["dispatcher", *map(str, words)])
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        capsys.readouterr()
        return Ran(await asyncio.to_thread(call), *capsys.readouterr())

    return run
