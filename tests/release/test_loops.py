"""Watches, the economical cadence and reminders beside release 1."""

import pytest

from dispatcher import Cadence, Conflict

APP = "tests.release.beside:app"


@pytest.mark.parametrize(
    ("role", "ready"), [("worker", "worker_started"), ("scheduler", "leading")]
)
async def test_each_is_refused_while_an_old_process_lives(app, old, role, ready):
    app.task(name="think")(lambda ctx: None)
    app.task(name="look")(lambda ctx: None)
    await app.schedules.put("plain", "think", cadence=Cadence())
    process = old("dispatcher", role, APP)
    await process.logged(ready)
    acts = [
        lambda: app.schedules.put("watched", "think", cadence=Cadence(), watch="look"),
        lambda: app.schedules.put("thrifty", "think", cadence=Cadence.economical()),
        lambda: app.wake("plain", reason="later", delay="1h"),
    ]

    for act in acts:
        with pytest.raises(Conflict, match=rf"the {role} .*:{process.pid}\b.* an earlier release"):
            await act()
    assert [(x.id, x.reminders) for x in await app.schedules.list()] == [("plain", [])]

    process.terminate()
    await process.wait()
    for act in acts:
        await act()
    assert {x.id for x in await app.schedules.list()} == {"plain", "thrifty", "watched"}
    assert [x.reason for x in (await app.schedules.get("plain")).reminders] == ["later"]
