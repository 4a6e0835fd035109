"""Single servers: other makes and versions, TLS, a Unix socket, and a restricted user."""

import re

import pytest

from dispatcher import RedisUnavailable, RedisUnusable
from tests.support.programs import ROOT
from tests.support.servers import HOST, RedisServer, free_port
from tests.support.topologies import make_certificate, raw


@pytest.mark.parametrize("program", ["redis-server", "newest-redis", "valkey-server"])
async def test_each_supported_server_runs_everything(exercise, program):
    with RedisServer(program=program) as server:
        await exercise(server.url)


async def test_a_unix_socket(exercise):
    with RedisServer(unixsocket="redis.sock") as server:
        await exercise(f"unix://{server.folder}/redis.sock")


def tls_server(certificate, key, authority=None):
    return RedisServer(
        tls_port=free_port(),
        tls_cert_file=certificate,
        tls_key_file=key,
        tls_ca_cert_file=authority or certificate,
        tls_auth_clients="yes" if authority else "no",
    )


def tls_url(server, query=""):
    return f"rediss://{HOST}:{server.config['tls_port']}/0?{query}"


async def test_tls_with_a_private_authority_and_a_client_certificate(exercise, make_app, tmp_path):
    certificate, key = make_certificate(tmp_path, "server")
    ours, our_key = make_certificate(tmp_path, "client")
    with tls_server(certificate, key, authority=ours) as server:
        url = tls_url(server, f"ssl_ca_certs={certificate}")

        await exercise(f"{url}&ssl_certfile={ours}&ssl_keyfile={our_key}")

        with pytest.raises(RedisUnavailable):
            await make_app(url).status()


async def test_a_certificate_that_is_unknown_or_for_another_host_is_refused(make_app, tmp_path):
    certificate, key = make_certificate(tmp_path, "server", issued_for="DNS:elsewhere.invalid")
    with tls_server(certificate, key) as server:
        for query in ("", f"ssl_ca_certs={certificate}"):
            with pytest.raises(RedisUnusable, match="not trusted"):
                await make_app(tls_url(server, query)).status()
        for query in ("ssl_cert_reqs=none", f"ssl_ca_certs={certificate}&ssl_check_hostname=no"):
            await make_app(tls_url(server, query)).status()


def documented_user(namespace):
    """The words of the ACL SETUSER command in the docs."""
    page = (ROOT / "docs" / "redis.md").read_text(encoding="utf-8")
    [command] = re.findall(r"```\n(ACL SETUSER .*?)```", page, re.DOTALL)
    return command.replace("{default}", f"{{{namespace}}}").split()


@pytest.mark.parametrize("program", ["redis-server", "newest-redis", "valkey-server"])
async def test_the_documented_user_can_do_everything_in_its_namespace_only(
    exercise, make_app, namespace, program
):
    with RedisServer(program=program, requirepass="admin") as server:
        raw(server, *documented_user(namespace))
        url = f"redis://dispatcher:PASSWORD@{HOST}:{server.port}/1"

        await exercise(url)

        denied = {entry[entry.index("object") + 1] for entry in raw(server, "ACL", "LOG")}
        assert denied <= {"client|setinfo"}
        with pytest.raises(RedisUnusable, match="lacks a permission"):
            await make_app(url, namespace="another").status()


def test_the_documented_user_has_every_command_that_a_script_calls(namespace):
    scripts = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("dispatcher/**/*.lua"))
    called = {name.lower() for name in re.findall(r"redis\.p?call\(\s*'(\w+)'", scripts)}
    allowed = {word[1:] for word in documented_user(namespace) if word.startswith("+")}

    assert len(called) > 30
    assert called - allowed == set()
