"""What a new user meets first: the starter app, and each way of getting the start wrong."""

import asyncio
import json

import pytest

from dispatcher import Client, RedisUnusable
from tests.support.servers import RedisServer, free_port


def assert_one_clear_error(process, *texts):
    assert process.returncode == 1
    assert process.stdout == ""
    assert "Traceback" not in process.stderr
    for text in texts:
        assert text in process.stderr


async def test_the_starter_app_runs_what_the_command_line_enqueues(processes, tmp_path):
    assert (await processes.run("init", cwd=tmp_path)).returncode == 0
    processes.start("worker", "app:app", cwd=tmp_path)

    sent = await processes.run(
        "enqueue", "greet", '{"name": "Ada"}', "--key", "k", "--wait", "1m", "--json"
    )
    again = await processes.run("enqueue", "greet", '{"name": "Bob"}', "--key", "k", "--json")

    answer = json.loads(sent.stdout)
    assert (answer["result"], answer["duplicate"]) == ("Hello, Ada", False)
    assert json.loads(again.stdout) == {"id": answer["id"], "duplicate": True}
    assert_one_clear_error(await processes.run("init", cwd=tmp_path), "Nothing was written")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("jobs.py", "such as jobs:app"),
        ("job:app", 'Did you mean "jobs"?'),
        ("jobs:app", "Did you mean jobs:main?"),
        ("broken:app", "broken.py, line 3:\nTask 'f': timeout: 'soon'"),
    ],
)
async def test_a_bad_app_names_its_mend(processes, tmp_path, name, text):
    head = "from dispatcher import Dispatcher\nmain = Dispatcher()\n"
    (tmp_path / "jobs.py").write_text(head)
    (tmp_path / "broken.py").write_text(head + "main.task(name='f', timeout='soon')(lambda ctx: 1)")

    assert_one_clear_error(await processes.run("worker", name, cwd=tmp_path), text)


@pytest.mark.parametrize(
    ("url", "text"),
    [
        ("redis://:hunter2@127.0.0.1:{closed}/0", "Cannot reach Redis"),
        ("redis://127.0.0.1:{closed}/0?password=hunter2", "Cannot reach Redis"),
        ("redis://:hunter2@127.0.0.1:{guarded}/0", "refused the login"),
        ("redis://:hunter2@127.0.0.1:port/0", "Cannot read the Redis URL"),
        ("postgres://me:hunter2@127.0.0.1:{closed}/db", "Cannot read the Redis URL"),
    ],
)
async def test_a_bad_url_names_its_mend_and_not_its_password(processes, url, text):
    with RedisServer(requirepass="right") as guarded:
        env = {"DISPATCHER_URL": url.format(closed=free_port(), guarded=guarded.port)}
        process = await processes.run("scheduler", env=env)

    assert_one_clear_error(process, text)
    assert "hunter2" not in process.stderr


@pytest.mark.parametrize(
    ("arguments", "text"),
    [(["[1]"], "must be a JSON object"), (["{}", "--delay", "soon"], "delay: 'soon'")],
)
async def test_a_bad_enqueue_names_its_mend(processes, arguments, text):
    assert_one_clear_error(await processes.run("enqueue", "greet", *arguments), text)


async def test_a_misspelt_name_is_used_with_a_warning(app, processes):
    @app.task
    async def greet(ctx) -> None: ...

    await app.run_until_idle()
    await app.publish("Invoice", {})

    for command, name, meant in ("enqueue", "gret", "greet"), ("publish", "Invoce", "Invoice"):
        misspelt, right = await processes.run(command, name), await processes.run(command, meant)
        assert (misspelt.returncode, right.returncode, right.stderr) == (0, 0, "")
        assert f'Did you mean "{meant}"?' in misspelt.stderr
    assert [run.task for run in await app.runs.list(task="gret")] == ["gret"]


@pytest.mark.parametrize(
    ("greeting", "version"),
    [
        (b"*4\r\n$4\r\nmode\r\n$10\r\nstandalone\r\n$7\r\nversion\r\n$6\r\n6.2.14\r\n", "6.2.14"),
        (b"-ERR unknown command `HELLO`\r\n", "5 or older"),
    ],
)
async def test_a_redis_older_than_7_is_refused(greeting, version):
    async def answer(reader, writer):
        while request := await reader.read(65536):
            others = request.count(b"SETINFO")
            writer.write(b"+OK\r\n" * others if others else greeting)
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        async with Client(f"redis://127.0.0.1:{port}") as client:
            with pytest.raises(RedisUnusable, match=f"is Redis {version}. Upgrade it to Redis 7.0"):
                await client.status()
