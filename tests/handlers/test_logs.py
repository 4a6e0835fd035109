"""Logs that fit Python's conventions."""

import json

import pytest

APP = """
import contextlib, logging, logging.config
from dispatcher import Dispatcher

def configure():
    {configure}

@contextlib.asynccontextmanager
async def lifespan():
    {late}
    yield

{early}
log, quiet = logging.getLogger("shop"), logging.getLogger("shop.quiet")
quiet.setLevel("ERROR")
app = Dispatcher(lifespan=lifespan)

@app.task(retries=0)
def work(ctx):
    logging.getLogger("shop.till").info("the app's line", extra=dict(fields=[1]))
    quiet.warning("not wanted")
    raise OSError("down")
"""
ROOT = {"handlers": {"h": {"class": "logging.StreamHandler"}}, "root": {"handlers": ["h"]}}
SETUPS = {
    "none": "pass",
    "basicConfig": "logging.basicConfig(level=logging.INFO, format='OWN %(message)s')",
    "dictConfig": "logging.config.dictConfig({'version': 1})",
    "root": f"logging.config.dictConfig(dict(version=1, **{ROOT}))",
    "errors only": "(h := logging.StreamHandler()).setLevel(40), logging.root.addHandler(h)",
    "own handler": "logging.getLogger('shop').addHandler(logging.StreamHandler())",
}


@pytest.mark.parametrize(
    ("setup", "when"), [*((setup, "early") for setup in SETUPS), ("dictConfig", "late")]
)
async def test_the_apps_lines_and_ours_appear_once(app, processes, tmp_path, setup, when):
    calls = {"early": "", "late": "pass", when: "configure()"}
    (tmp_path / "shop.py").write_text(APP.format(configure=SETUPS[setup], **calls))
    run = await app.enqueue("work")

    worker = await processes.run("worker", "shop:app", "--burst", cwd=tmp_path)

    lines = worker.stderr.splitlines()
    found = [[x for x in lines if text in x] for text in ("worker_started", "run_failed", "app's")]
    assert [len(each) for each in found] == [1, 1, 1], worker
    assert "not wanted" not in worker.stderr
    if setup == "basicConfig":
        assert all(each[0].startswith("OWN ") for each in found)
    if setup in ("none", "dictConfig"):
        assert json.loads(found[2][0])["run_id"] == run.id
        assert 'raise OSError("down")' in json.loads(found[1][0])["traceback"]


async def test_a_failures_record_has_its_error_and_a_template_of_its_own(app, caplog):
    await app.task(name="100%s", retries=1, backoff=0)(lambda ctx: 1 / 0).enqueue()
    await app.run_until_idle()

    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError] * 2
    assert len({record.msg for record in caplog.records}) == 2
    texts = [json.loads(record.getMessage()) for record in caplog.records]
    assert [(text["event"], text["task"]) for text in texts] == [
        ("attempt_failed", "100%s"),
        ("run_failed", "100%s"),
    ]
