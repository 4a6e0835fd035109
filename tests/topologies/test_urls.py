import os

import pytest

from dispatcher import Dispatcher
from dispatcher.store.address import DEV_URL_FILE, find_address


@pytest.mark.parametrize(
    "url",
    [
        "localhost:6379",
        "http://:hunter2@host",
        "redis://:hunter2@host:port",
        "redis://:hunter2@host/jobs",
        "redis://user:12/hunter2@host",
        "redis://user:12?hunter2@host",
        "redis://user:12#hunter2@host",
        "redis://host?password=hunter2&colour=red",
        "rediss://:hunter2@host?ssl_cert_reqs=perhaps",
        "redis+shards://:hunter2@host",
        "redis+sentinel://:hunter2@host",
        "redis+sentinel://:hunter2@one,,two/jobs",
        "redis+sentinel://user:12/hunter2@host/jobs",
        "redis+sentinel://host:port/jobs?sentinel_password=hunter2",
        "redis+cluster://:hunter2@one,two/1",
        "redis+cluster://user:12?hunter2@host",
        "redis+cluster://user:12?hunter2=@host",
    ],
)
def test_a_bad_url_gets_the_right_forms_and_keeps_its_password(url):
    with pytest.raises(ValueError, match=r"Write it like redis://.*redis\+sentinel://") as error:
        find_address(url, "default")

    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("url", "is_cluster"),
    [
        ("redis://host", False),
        ("rediss://user:p%40ss@host:6380/2?client_name=jobs", False),
        ("unix:///run/redis.sock?db=1", False),
        ("redis+sentinel://one,two:26380,[::1]:26381/jobs/2", False),
        ("rediss+sentinel://u:p@one/jobs?sentinel_username=u&sentinel_password=p", False),
        ("redis+cluster://one:7000,two:7001/0", True),
        ("rediss+cluster://u:p@one?ssl_cert_reqs=none", True),
    ],
)
def test_reading_a_url_needs_no_connection(url, is_cluster):
    assert find_address(url, "default").is_cluster == is_cluster


def test_the_url_is_the_argument_then_the_variable_then_devs_then_localhost(monkeypatch, tmp_path):
    def chosen(url=None):
        return Dispatcher(url)._runtime.store.link.address.shown

    monkeypatch.chdir(tmp_path)
    assert chosen() == "redis://localhost:6379/0"
    DEV_URL_FILE.parent.mkdir()
    DEV_URL_FILE.write_text(f"{os.getpid()} redis://dev")
    assert chosen() == "redis://dev"
    monkeypatch.setenv("DISPATCHER_URL", "redis://variable")
    assert chosen() == "redis://variable"
    assert chosen("redis://argument") == "redis://argument"
