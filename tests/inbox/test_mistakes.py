import json
import random

import pytest

from dispatcher import RunFailed
from dispatcher.inbox.entries import FIELDS
from tests.support.waiting import PATIENCE, eventually

MALFORMED = [
    (["args", "{}"], "?", "it has no task field"),
    (["task", ""], "?", "must be text that is not empty"),
    (["task", b"\xff"], "?", "task: must be UTF-8 text"),
    (["task", "a\tb"], "?", "control character"),
    (["task", "x" * 201], "?", "201 characters"),
    (["task", "echo", "task", "echo"], "echo", "task: was given twice"),
    (["task", "echo", "arg", "{}"], "echo", 'Did you mean "args"?'),
    (["task", "echo", "args", "{'value': 1}"], "echo", "args: is not valid JSON"),
    (["task", "echo", "args", ""], "echo", "args: is not valid JSON"),
    (["task", "echo", "args", '{"value": NaN}'], "echo", "args: is not valid JSON"),
    (["task", "echo", "args", b'{"value": "\xff"}'], "echo", "args: is not valid JSON"),
    (["task", "echo", "args", "[" * 1500], "echo", "args: is not valid JSON"),
    (["task", "echo", "args", "[1]"], "echo", "args: must be a JSON object"),
    (["task", "echo", "args", "{}" + " " * 20_000], "echo", "limit of 2,000 bytes"),
    (["task", "echo", "delay", "soon"], "echo", "delay:"),
    (["task", "echo", "delay", "-5"], "echo", "delay:"),
    (["task", "echo", "delay", "1", "at", "2030-01-01T00:00Z"], "echo", "not both"),
    (["task", "echo", "at", "whenever"], "echo", "whenever"),
    (["task", "echo", "key", ""], "echo", "key: must be text"),
    (["task", "echo", "key", "😀" * 20_000], "echo", "key: must be"),
    (["task", "echo", "priority", "high"], "echo", "priority: must be a whole number"),
    (["task", "echo", *["queue", "a"] * 5000], "echo", "queue: was given twice"),
]


@pytest.fixture
def app(make_app):
    app = make_app(max_payload_bytes=2000)

    @app.task
    async def echo(ctx, value: int = 0):
        return value

    return app


async def test_each_malformed_entry_is_a_failed_run_and_those_behind_it_run(app, add, caplog):
    ids = [(add(*fields), add("task", "echo")) for fields, _, _ in MALFORMED]

    await app.run_until_idle()

    for (bad, good), (_, task, cause) in zip(ids, MALFORMED, strict=True):
        run = await (await app.runs.get(bad)).info()
        assert (run.status, run.task, run.attempts) == ("failed", task, 0), cause
        assert cause in run.error
        assert await (await app.runs.get(good)).status() == "succeeded"
    events = await app.audit(event="inbox_entry_refused")
    assert [event["run_id"] for event in events] == [bad for bad, _ in ids]
    logged = [x.levelname for x in caplog.records if "inbox_entry_refused" in x.getMessage()]
    assert logged == ["ERROR"] * len(ids)


async def test_the_failed_run_shows_what_was_sent(app, add):
    id = add("task", "echo", "args", b"\xff" + b"x" * 600)

    await app.run_until_idle()

    [run] = await app.runs.list(status="failed")
    excerpt = "\\xff" + "x" * 499 + "…"
    assert (run.id, run.args) == (id, {"inbox_entry": {"task": "echo", "args": excerpt}})


async def test_arguments_that_do_not_fit_fail_the_run_once_and_name_the_field(app, add):
    id = add("task", "echo", "args", '{"value": "many"}')

    await app.run_until_idle()

    run = await app.runs.get(id)
    with pytest.raises(RunFailed, match="value: Input should be a valid integer"):
        await run.result()
    assert (await run.info()).attempts == 1


async def test_a_key_of_the_wrong_type_stops_nothing_else(app, add, redis, inbox, serving, caplog):
    redis.lpush(inbox, "not a stream")

    async with serving(app):
        await eventually(lambda: "is not a stream" in caplog.text)
        assert await (await app.enqueue("echo", {"value": 1})).result(PATIENCE) == 1
        redis.delete(inbox)
        add("task", "echo")
        await eventually(lambda: redis.xlen(inbox) == 0)

    assert caplog.text.count("intake_blocked") == 1


PIECES = [
    *(name.encode() for name in FIELDS),
    *b'echo {} {"value":1} {"value":"x"} [] null 0 1 -1 1e999 1e-999 5s 1M nan inf PT1S'.split(),
    *b"2030-01-01T00:00Z 0001-01-01T00:00+14:00 9999-12-31T23:59-12:00 06/07/2027".split(),
    *["9" * 5000, "٣", "😀", "\u2028", '"\\ud800"', '{"\\ud800":1}', '{"value":1e999}'],
    *[b"", b" ", b"\0", b"\t", b"\r\n", b"\xff\xfe", b"\xed\xa0\x80", b'"hooked":true', b"%s"],
]


def random_value(dice):
    value = dice.choice(PIECES)
    value = value.encode() if isinstance(value, str) else value
    if dice.random() < 0.2:
        cut = dice.randint(0, len(value))
        return value[:cut] + dice.randbytes(dice.randint(0, 3)) + value[cut + dice.randint(0, 1) :]
    return value


def random_entry(dice):
    names = dice.sample(FIELDS, dice.randint(1, 2))
    fields = {name if dice.random() < 0.9 else random_value(dice) for name in names}
    fields = {name: random_value(dice) for name in sorted(fields, key=repr)}
    return {"task": "echo"} | fields if dice.random() < 0.9 else fields


@pytest.mark.parametrize("seed", range(3))
async def test_any_entry_becomes_one_readable_run_or_a_counted_duplicate(app, redis, inbox, seed):
    dice, count = random.Random(seed), 900
    with redis.pipeline() as pipeline:
        for _ in range(count):
            pipeline.xadd(inbox, random_entry(dice))
        pipeline.execute()

    await app.run_until_idle()

    runs, status = await app.runs.list(limit=1000), await app.status()
    assert len(runs) + status.counters.get("duplicate_refused", 0) == count
    assert redis.xlen(inbox) == 0
    assert {run.status for run in runs} >= {"succeeded", "failed", "waiting"}
    assert all(run.error for run in runs if run.status == "failed")
    assert all(json.loads(run.model_dump_json()) for run in runs)
