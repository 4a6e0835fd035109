import re
import subprocess
import sys

from tests.support.processes import ROOT

PROGRAM = """
from typing import assert_type

from dispatcher import BlockingRun, Context, Dispatcher
from dispatcher.django import enqueue_on_commit

app = Dispatcher()

@app.task(retries=3)
async def resize(ctx: Context, path: str, width: int = 800) -> int:
    ctx.enqueue(label, path)
    ctx.enqueue(label, width)  # wrong
    return width

@app.task
def label(ctx: Context, text: str) -> str:
    return text

async def main() -> None:
    assert_type(await (await resize.enqueue("a.png")).result(), int)
    assert_type(await (await label.options(delay="1s").enqueue(text="a")).result(), str)
    await resize.enqueue(1)  # wrong
    await resize.options(key="k").enqueue("a.png", height=1)  # wrong
    resize.options(dealy=1)  # wrong

def view() -> BlockingRun:
    assert_type(resize.blocking.enqueue("a.png").result(timeout=5), int)
    assert_type(label.options(delay="1s").blocking.enqueue_many([{"text": "a"}])[0].result(), str)
    resize.blocking.enqueue(1)  # wrong
    resize.delay("a.png")  # wrong
    enqueue_on_commit(resize, "a.png", width=1)
    enqueue_on_commit(resize, width=1)  # wrong
    app.blocking.enqueue_many("resize", [{"path": "a.png"}], dealy=1)  # wrong
    return app.blocking.enqueue("resize", {"path": "a.png"})
"""


def test_mypy_checks_enqueues_against_the_handler(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    # With the project's own settings, so that the cache of `make lint` serves.
    report = subprocess.run(
        [sys.executable, "-m", "mypy", tmp_path / "program.py"],
        cwd=ROOT,
        capture_output=True,
        text=True,
    ).stdout

    refused = {int(line) for line in re.findall(r"program\.py:(\d+): error", report)}
    wrong = {n for n, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert refused == wrong, report
