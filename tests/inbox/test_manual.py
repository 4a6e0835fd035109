"""Runs the examples of docs/inbox.md through the real redis-cli."""

import re

import pytest
from redis.exceptions import NoPermissionError

from dispatcher.inbox.entries import FIELDS
from tests.support.programs import ROOT, find_program
from tests.support.waiting import eventually

PAGE = (ROOT / "docs/inbox.md").read_text()


async def test_the_commands_start_runs(make_app, own_redis, processes, serving):
    app, seen = make_app(own_redis.url, namespace="default"), []

    @app.task
    async def resize(ctx, path: str, width: int = 800):
        seen.append((path, width, ctx.run_id))

    find_program("redis-cli")
    script = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL))
    async with serving(app):
        shell = processes.spawn("sh", "-ec", script, env={"DISPATCHER_URL": own_redis.url})
        assert await shell.wait() == 0, shell.stderr
        await eventually(lambda: len(seen) == 2)

    entries = [line.split("-") for line in shell.stdout.split()]
    first, second = (f"inbox-{millis}-{sequence:0>6}" for millis, sequence in entries)
    assert seen == [("a.png", 800, first), ("b.png", 400, second)]


def test_the_restricted_user_can_add_entries_and_nothing_else(own_redis):
    [rule] = re.findall(r"(?m)^ACL .*", PAGE)
    with own_redis.client() as admin:
        admin.execute_command(*rule.split())

    with own_redis.client(username="sender", password="choose-a-password") as sender:
        assert sender.xadd("dispatcher:{default}:inbox", {"task": "resize"})
        with pytest.raises(NoPermissionError):
            sender.xadd("dispatcher:{default}:audit", {"event": "{}"})


def test_every_field_is_described():
    assert [name for name in FIELDS if f"`{name}`" not in PAGE] == []
