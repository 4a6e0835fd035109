import re
import select
import socket
import string

import pytest

from dispatcher import AgentContext, Context, Dispatcher, TaskContext


async def resize(ctx, path: str): ...


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"retires": 3}, 'Did you mean "retries"?'),
        ({"timeout": "5 parsecs"}, "timeout: '5 parsecs'"),
        ({"timeout": 0}, "timeout: must be positive"),
        ({"retries": -1}, "retries: must be a whole number"),
        ({"priority": 1.5}, "priority: must be a whole number"),
        ({"queue": ""}, "queue name must be text"),
        ({"delivery": "at-most-one"}, 'Did you mean "at-most-once"?'),
        ({"delivery": "at-most-once", "retries": 0}, "takes no retries="),
        ({"max_concurrency": 0}, "max_concurrency: must be"),
        ({"max_concurrency": 1, "concurrency_key": "pth"}, 'Did you mean "path"?'),
        ({"concurrency_key": "path"}, "give max_concurrency or rate_limit too"),
        ({"rate_limit": "100"}, 'must be like "100/1m"'),
    ],
)
def test_a_bad_task_option_names_its_mend(options, text):
    with pytest.raises(ValueError, match=re.escape(text)):
        Dispatcher("memory://").task(**options)(resize)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"dealy": 1}, 'Did you mean "delay"?'),
        ({"delay": -1}, "is negative"),
        ({"delay": 1, "at": "2027-01-01T00:00:00Z"}, "not both"),
        ({"at": 5}, "at: must be a datetime"),
        ({"key": ""}, "key: must be text"),
        ({"key": "\ud800"}, "lone surrogate"),
        ({"key_ttl": "1h"}, "needs key="),
    ],
)
def test_a_bad_enqueue_option_names_its_mend(options, text):
    with pytest.raises(ValueError, match=re.escape(text)):
        Dispatcher("memory://").task(resize).options(**options)


def without_ctx(): ...
def starred(ctx, *paths): ...
def generating(ctx):
    yield


@pytest.mark.parametrize(
    ("handler", "text"),
    [
        (without_ctx, "`ctx`"),
        (starred, "stored by name"),
        (generating, "generator"),
        ("a", "name="),
    ],
)
def test_what_cannot_be_a_handler_is_refused(handler, text):
    with pytest.raises(ValueError, match=text):
        Dispatcher("memory://").task(handler)


def test_two_tasks_of_one_name_are_refused():
    app = Dispatcher("memory://")
    app.task(resize)

    with pytest.raises(ValueError, match="'resize' is already declared"):
        app.task(resize)


async def test_a_type_that_cannot_be_stored_is_refused_at_the_start(app):
    class Socket: ...

    @app.task
    async def send(ctx, through: Socket): ...

    with pytest.raises(ValueError, match=r"Task 'send'.*cannot be stored as JSON"):
        await app.run_until_idle()


def test_building_an_app_makes_no_connection():
    with socket.create_server(("127.0.0.1", 0)) as server:
        app = Dispatcher(f"redis://127.0.0.1:{server.getsockname()[1]}")
        app.schedule("nightly", app.task(resize), args={"path": "a.png"}, cron="0 2 * * *")

        assert select.select([server], [], [], 0)[0] == []


def test_the_context_has_three_names():
    assert AgentContext is TaskContext is Context


def test_arguments_win_over_the_environment(monkeypatch):
    monkeypatch.setenv("DISPATCHER_NAMESPACE", "outer")

    assert Dispatcher().namespace == "outer"
    assert Dispatcher(namespace="inner").namespace == "inner"


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ({"lease": "soon"}, "DISPATCHER_LEASE"),
        ({"leese": 1}, 'Did you mean "lease"?'),
        ({"namespace": "a{b}"}, "braces"),
        ({"lifespan": generating.__name__}, "async context manager"),
    ],
)
def test_a_bad_setting_names_its_mend(settings, text):
    with pytest.raises(ValueError, match=re.escape(text)):
        Dispatcher("memory://", **settings)


def test_a_schedules_sets_are_stored_in_one_order_whatever_the_hash_seed():
    app, letters = Dispatcher("memory://"), set(string.ascii_lowercase)

    @app.task
    async def tag(ctx, tags: set[str], groups: list[dict[str, frozenset[str]]]): ...

    definition = app.schedule("s", tag, {"tags": letters, "groups": [{"a": letters}]}, every=1)

    assert definition.args == {"tags": sorted(letters), "groups": [{"a": sorted(letters)}]}
