"""Single servers: other makes and versions, TLS and a Unix socket."""

import ssl

import pytest

from dispatcher import RedisUnavailable, RedisUnusable
from tests.support.servers import HOST, RedisServer, free_port
from tests.support.topologies import (
    cluster,
    issue_certificate,
    make_authority,
    make_certificate,
    raw,
)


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
        for query, mend in [("", "ssl_ca_certs=FILE"), (f"ssl_ca_certs={certificate}", "a name")]:
            with pytest.raises(RedisUnusable, match=f"not trusted.*{mend}"):
                await make_app(tls_url(server, query)).status()
        for query in ("ssl_cert_reqs=none", f"ssl_ca_certs={certificate}&ssl_check_hostname=no"):
            await make_app(tls_url(server, query)).status()


@pytest.fixture
def as_python_3_13(monkeypatch):
    make_context = ssl.create_default_context

    def make_strict_context(*arguments, **options):
        context = make_context(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    monkeypatch.setattr(ssl, "create_default_context", make_strict_context)


@pytest.mark.usefixtures("as_python_3_13")
async def test_an_authority_from_plain_openssl_is_trusted_once_it_is_named(make_app, tmp_path):
    authority = make_authority(tmp_path)
    stranger, _ = make_certificate(tmp_path, "stranger")
    with tls_server(*issue_certificate(tmp_path, f"IP:{HOST}")) as server:
        await make_app(tls_url(server, f"ssl_ca_certs={authority}")).status()

        with pytest.raises(RedisUnusable, match="authority that signed it"):
            await make_app(tls_url(server, f"ssl_ca_certs={stranger}")).status()


async def test_nodes_that_announce_addresses_may_be_certified_for_the_urls_name(make_app, tmp_path):
    authority = make_authority(tmp_path)
    certificate, key = issue_certificate(tmp_path, "DNS:localhost")
    files = {"tls_cert_file": certificate, "tls_key_file": key, "tls_ca_cert_file": authority}

    def config():
        return {"tls_port": free_port(), "tls_cluster": "yes", "tls_auth_clients": "no", **files}

    async with cluster(config=config) as group:
        seed = f"{group.nodes[0].config['tls_port']}?ssl_ca_certs={authority}"
        for name in "abc":  # one for each node
            await make_app(f"rediss+cluster://localhost:{seed}", namespace=name).enqueue("anything")

        assert all(raw(node, "DBSIZE") for node in group.nodes)
        with pytest.raises(RedisUnusable, match="a name that it was issued for"):
            await make_app(f"rediss+cluster://{HOST}:{seed}").status()
