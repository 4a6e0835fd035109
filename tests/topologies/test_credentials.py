"""Credential providers, and passwords that change under a running fleet."""

import asyncio
import sys
import threading
from pathlib import Path

import pytest
from redis.credentials import CredentialProvider

from dispatcher import BlockingClient, Client, OutcomeUnknown, RedisUnavailable, RedisUnusable
from tests.support.proxy import Proxy
from tests.support.servers import RedisServer
from tests.support.topologies import cluster, raw
from tests.support.waiting import PATIENCE, eventually
from tests.topologies.logins import Vault, change_password


async def test_a_rotated_password_is_asked_for_and_the_work_goes_on(load_on, serving):
    with RedisServer(requirepass="first") as server:
        vault = Vault("first")
        load = load_on(server.url, credentials=vault)
        async with serving(load.app):
            async with load.producing():
                await load.progresses()

                change_password(server, "second")
                vault.answer = ("default", "second")

                await load.progresses()
            await load.assert_exactly_once()
    assert threading.main_thread() not in vault.threads


async def test_a_cluster_and_a_blocking_client_use_the_provider(namespace):
    vault = Vault("first")
    async with cluster(config=lambda: {"requirepass": "first"}) as group:
        with BlockingClient(group.url, namespace=namespace, credentials=vault) as client:
            client.enqueue("anything")

            for node in group.nodes:
                change_password(node, "second")
            vault.answer = ("second",)

            assert client.status().runs["waiting"] == 1


async def test_an_async_provider_is_awaited_and_the_urls_user_is_kept(make_app):
    class Async(CredentialProvider):
        async def get_credentials_async(self):
            return ("token",)

    with RedisServer("user iam on >token ~* +@all", requirepass="admin") as server:
        await make_app(server.url.replace("//", "//iam:stale@"), credentials=Async()).status()


async def test_a_provider_that_fails_is_named_and_is_asked_again(make_app):
    with RedisServer(requirepass="secret") as server:
        vault = Vault("secret")
        app = make_app(server.url, credentials=vault, resend_for=0)
        for answer, message in [
            (KeyError("sealed"), r"Vault failed \(KeyError: 'sealed'\)"),
            ("secret", r"must return \(username, password\)"),
            (("secret!",), "refused the login.*`credentials`"),
        ]:
            vault.answer = answer
            with pytest.raises(RedisUnusable, match=message) as error:
                await app.enqueue("anything")
            assert "secret" not in str(error.value)

        vault.answer = ("secret",)

        assert (await app.status()).runs["waiting"] == 0


@pytest.mark.parametrize("given", ["hunter2", ("user", "hunter2"), Vault])
def test_what_is_no_provider_is_refused_without_being_shown(given):
    with pytest.raises(ValueError, match=r"DISPATCHER_CREDENTIALS.*module:attribute") as error:
        Client(credentials=given)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("name", "message"), [("no_such_module:x", "Cannot import"), ("os:sep", "is not a credential")]
)
async def test_a_wrong_name_of_a_provider_says_so(make_app, name, message):
    with pytest.raises(RedisUnusable, match=f"{message}.*DISPATCHER_CREDENTIALS"):
        await make_app(credentials=name).status()


async def test_commands_and_a_workers_processes_get_the_provider(processes, make_app, tmp_path):
    (tmp_path / "password").write_text("secret")
    with RedisServer(requirepass="secret") as server:
        processes.env |= {"DISPATCHER_URL": server.url, "PASSWORD_FILE": tmp_path / "password"}
        worker = processes.start("worker", "tests.topologies.rotating:app", "--process-slots", "1")
        # The installed command, which unlike `python -m` does not have its folder on the path.
        status = processes.spawn(
            Path(sys.executable).with_name("dispatcher"),
            "status",
            env={"DISPATCHER_CREDENTIALS": "rotating:provider"},
            cwd=Path(__file__).parent,
        )
        run = await make_app(server.url, credentials=Vault("secret")).enqueue("remember")

        assert await run.result(timeout=PATIENCE) != worker.pid
        assert await status.wait() == 0, status


@pytest.mark.parametrize(
    ("refuse", "allow", "cause"),
    [
        (["resetpass", ">other"], [">ours"], "refused the login"),
        (["-evalsha"], ["+evalsha"], "lacks a permission"),
        (["-time"], ["+time"], "does not allow TIME"),
    ],
    ids=["password", "scripts", "time"],
)
async def test_a_worker_that_is_shut_out_keeps_its_runs_and_resumes(
    make_app, serving, caplog, refuse, allow, cause
):
    with RedisServer("user app on >ours ~* +@all") as server:
        app = make_app(server.url.replace("//", "//app:ours@"), resend_for=0)
        starts, gate = [], asyncio.Event()

        @app.task
        async def held(ctx) -> int:
            starts.append(ctx.run_id)
            await gate.wait()
            return 1

        def complaining():
            lines = [getattr(record, "fields", {}) for record in caplog.records]
            return {line["part"] for line in lines if cause in line.get("error", "")}

        async with serving(app) as serve:
            run = await held.enqueue()
            await eventually(lambda: starts)

            raw(server, "ACL", "SETUSER", "app", *refuse)
            raw(server, "CLIENT", "KILL", "USER", "app")

            with pytest.raises(RedisUnavailable, match=cause):
                await held.enqueue()
            await eventually(lambda: complaining() >= {"lease", "election", "worker"})
            assert not serve.done()
            raw(server, "ACL", "SETUSER", "app", *allow)
            gate.set()
            assert await run.result(timeout=PATIENCE) == 1
        assert starts == [run.id]


async def test_a_write_that_is_in_doubt_stays_so_when_the_login_is_then_refused(make_app):
    with RedisServer(requirepass="first") as server, Proxy(server.port) as proxy:
        app = make_app(proxy.url, credentials=Vault("first"), resend_for=0)
        await app.status()
        raw(server, "CONFIG", "SET", "requirepass", "second")
        proxy.lose_reply("doubtful")

        with pytest.raises(OutcomeUnknown, match=r"may have applied.*refused the login"):
            await app.enqueue("anything", {"word": "doubtful"})
