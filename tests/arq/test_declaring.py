import json
import sys

import pytest

from dispatcher import MissingExtra
from tests.support.servers import HOST, free_port

BRIDGES = [lambda app: app.accept_arq(), lambda app: app.arq_task("report")]


@pytest.mark.parametrize("declare", BRIDGES)
def test_a_missing_extra_is_named(app, declare, monkeypatch):
    monkeypatch.setitem(sys.modules, "arq", None)

    with pytest.raises(MissingExtra, match="needs the 'arq' extra"):
        declare(app)


@pytest.mark.parametrize("declare", BRIDGES)
async def test_cluster_is_refused_at_start_up(make_app, declare):
    app = make_app(f"redis+cluster://{HOST}:{free_port()}")
    declare(app)

    with pytest.raises(ValueError, match="cannot work on Redis Cluster"):
        await app.serve()


@pytest.mark.parametrize("order", [1, -1])
def test_one_queue_cannot_serve_both_bridges(app, order):
    first, second = BRIDGES[::order]
    first(app)

    with pytest.raises(ValueError, match="cannot serve both"):
        second(app)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda app: [app.accept_arq(), app.accept_arq()], "already accepted"),
        (lambda app: app.accept_arq(""), "arq queue must be text"),
        (lambda app: app.accept_arq(job_serializer=json.dumps), "Give both"),
        (lambda app: app.accept_arq(job_serializer="a", job_deserializer="b"), "are functions"),
        (lambda app: app.accept_arq(poll_delay=0), "poll_delay"),
        (lambda app: app.accept_arq(keep_result="long"), "keep_result"),
        (lambda app: [app.arq_task("a"), app.arq_task("a")], "already declared"),
        (lambda app: app.arq_task("a", delivery="at-most-once"), "not fenced"),
        (lambda app: app.arq_task("a", timout=1), 'Did you mean "timeout"'),
    ],
)
def test_bad_declarations_are_refused(app, declare, message):
    with pytest.raises(ValueError, match=message):
        declare(app)


async def test_an_app_without_a_bridge_does_not_import_arq(processes):
    code = "import sys, dispatcher; dispatcher.Dispatcher(); sys.exit('arq' in sys.modules)"

    assert await processes.python("-c", code).wait() == 0
