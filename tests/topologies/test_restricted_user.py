"""The user that the manual gives."""

import re

import pytest

from dispatcher import RedisUnusable
from dispatcher.store.server import SCRIPT_COMMANDS, find_refused_commands
from tests.support.programs import ROOT
from tests.support.servers import RedisServer
from tests.support.topologies import raw
from tests.topologies.as_documented_user import documented_user, url_of_user

CAN_DO_WITHOUT = {"INFO"}
PROGRAMS = ["redis-server", "newest-redis", "valkey-server"]


@pytest.mark.parametrize("program", PROGRAMS)
async def test_the_documented_user_can_do_everything_in_its_namespace_only(
    exercise, make_app, namespace, program
):
    with RedisServer(program=program, requirepass="admin") as server:
        raw(server, *documented_user(namespace))
        url = url_of_user(server).removesuffix("0") + "1"

        await exercise(url)

        denied = {entry[entry.index("object") + 1] for entry in raw(server, "ACL", "LOG")}
        assert denied <= {"client|setinfo"}
        with pytest.raises(RedisUnusable, match="lacks a permission"):
            await make_app(url, namespace="another").status()


async def test_behaviour_tests_pass_as_the_documented_user(processes):
    """Those that list and read, which use the commands that a load does not."""
    files = "tests/tasks/test_records.py", "tests/board/test_reading.py"
    chosen = "(pages_list or by_every_means or trimmed) and not memory"
    plugins = "-p", "tests.topologies.as_documented_user", "-p", "no:cacheprovider"

    tests = processes.python("-m", "pytest", "-q", "-k", chosen, *plugins, *files)

    assert await tests.wait(timeout=150) == 0, tests.stdout


def test_the_user_and_doctor_have_every_command_that_a_script_names(redis_server, namespace):
    """Wherever it stands in the text, since some commands are chosen as the script runs."""
    scripts = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("dispatcher/**/*.lua"))
    exist = {name.upper() for name in raw(redis_server, "COMMAND", "LIST")}
    named = set(re.findall(r"""['"]([A-Z]+)['"]""", scripts)) & exist
    allowed = {word[1:].upper() for word in documented_user(namespace) if word.startswith("+")}

    assert {"HSET", "ZREVRANK"} <= named
    assert named - allowed == set(), "add them to the user in docs/redis.md"
    assert named - {*SCRIPT_COMMANDS, *CAN_DO_WITHOUT} == set(), (
        "add them in dispatcher/store/server.py"
    )
    assert set(SCRIPT_COMMANDS) <= allowed


@pytest.mark.parametrize("program", PROGRAMS)
async def test_each_command_that_a_user_lacks_is_found(make_app, namespace, program):
    # Without the first three, no script gets as far as trying the others.
    lacking = sorted({*SCRIPT_COMMANDS, "BZPOPMIN", "BLMPOP", "XREAD"} - {"TIME", "HMGET", "DEL"})
    with RedisServer(program=program) as server:
        raw(server, *documented_user(namespace))
        store = make_app(url_of_user(server))._runtime.store
        assert await find_refused_commands(store) == []
        assert raw(server, "DBSIZE") == 0

        raw(server, "ACL", "SETUSER", "dispatcher", *(f"-{name}" for name in lacking))

        assert await find_refused_commands(store) == lacking
