"""`pytest -p tests.topologies.as_documented_user` runs any tests as the manual's Redis user."""

import re

import pytest

from tests.support.programs import ROOT
from tests.support.servers import HOST, RedisServer
from tests.support.topologies import raw


def documented_user(namespace):
    """The words of the ACL SETUSER command in the docs."""
    page = (ROOT / "docs" / "redis.md").read_text(encoding="utf-8")
    [command] = re.findall(r"```\n(ACL SETUSER .*?)```", page, re.DOTALL)
    return command.replace("{default}", f"{{{namespace}}}").split()


def url_of_user(server):
    return f"redis://dispatcher:PASSWORD@{HOST}:{server.port}/0"


@pytest.fixture(scope="session", autouse=True)
def _shared_server_is_restricted(redis_server):
    # With the manual's additions for the harness and for the bridge.
    raw(redis_server, *documented_user("*"), "+scan", "~arq:*")
    usual = RedisServer.url.fget
    with pytest.MonkeyPatch.context() as patch:
        url = property(lambda server: (url_of_user if server is redis_server else usual)(server))
        patch.setattr(RedisServer, "url", url)
        yield
    denied = {entry[entry.index("object") + 1] for entry in raw(redis_server, "ACL", "LOG", 128)}
    assert denied <= {"client|setinfo", "config|get"}
