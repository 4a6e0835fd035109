"""The values of a concurrency key take turns, whatever their backlogs."""

import asyncio
from collections import Counter

import pytest

from dispatcher.store.sessions import Session
from dispatcher.testing import Harness
from tests.support.waiting import eventually


def declare(app, clock=None, **options):
    app.seen = []

    @app.task(concurrency_key="tenant", fair=True, **options)
    async def export(ctx, tenant: str) -> None:
        app.seen.append(tenant)
        if clock:
            await clock.sleep("1s")

    return export


def many(tenant, count):
    return [{"tenant": tenant}] * count


@pytest.mark.parametrize("store", ["redis", "memory"])
@pytest.mark.parametrize("concurrency", [1, 2, 7])
async def test_values_take_turns(app, virtual, store, concurrency):
    clock = (virtual if store == "redis" else Harness)(app, concurrency=concurrency)
    export = declare(app, clock)
    async with clock:
        await export.enqueue_many(many("a", 12) + many("b", 8) + many("c", 4))
        await clock.advance("1m")
    assert "".join(app.seen) == "abc" * 4 + "ab" * 4 + "a" * 4


@pytest.mark.parametrize("by_name", [False, True])
async def test_a_small_tenant_starts_within_one_turn_of_two_with_50_000_each(
    app, make_app, serving, by_name
):
    seen, small_has_run = [], asyncio.Event()
    gate, sender = asyncio.Semaphore(0), make_app() if by_name else app

    @app.task(concurrency_key="tenant", fair=True)
    async def export(ctx, tenant: str) -> None:
        seen.append(tenant)
        if len(seen) == 5:
            await sender.enqueue("export", {"tenant": "small"})
        if tenant == "small":
            small_has_run.set()
            await gate.acquire()

    for tenant in "ab":
        await export.enqueue_many(many(tenant, 50_000))
    async with serving(app, concurrency=1):
        await asyncio.wait_for(small_has_run.wait(), 60)
        gate.release()

    assert max(Counter(seen[5 : seen.index("small")]).values(), default=0) <= 1


async def test_a_backlog_by_name_is_sorted_before_it_can_starve_anyone(app, make_app):
    declare(app)
    sender = make_app()
    await asyncio.gather(*(sender.enqueue("export", each) for each in many("big", 700)))
    await sender.enqueue("export", {"tenant": "small"})

    await app.run_until_idle()

    assert app.seen.index("small") == 1


async def test_one_value_alone_uses_every_slot(app, virtual):
    export = declare(app, clock := virtual(app, concurrency=10))
    async with clock:
        await export.enqueue_many(many("a", 30))
        await clock.advance()
        assert len(app.seen) == 10


async def test_priority_comes_before_fairness(app, virtual):
    export = declare(app, clock := virtual(app, concurrency=1))
    async with clock:
        await export.enqueue("low")
        await export.options(priority=1).enqueue_many(many("a", 2) + many("b", 1))
        await clock.advance("1m")
    assert app.seen == ["a", "b", "a", "low"]


@pytest.mark.parametrize(
    "options", [{"max_concurrency": 2}, {"rate_limit": "2/1s"}, {"ordered": True}], ids=str
)
async def test_turns_are_kept_under_a_limit(app, virtual, options):
    export = declare(app, clock := virtual(app, concurrency=3), **options)
    async with clock:
        await export.enqueue_many([each for tenant in "abcde" for each in many(tenant, 6)])
        await clock.advance("1m")
    assert [sorted(app.seen[n : n + 5]) for n in range(0, 30, 5)] == [list("abcde")] * 6


async def test_a_limit_holds_one_value_back_and_no_other(app, virtual):
    export = declare(app, clock := virtual(app, concurrency=10), max_concurrency=2)
    async with clock:
        await export.enqueue_many(many("a", 30) + many("b", 1))
        await clock.advance()
        assert Counter(app.seen) == {"a": 2, "b": 1}


async def test_each_of_thousands_of_values_has_a_turn_before_any_has_two(app):
    export = declare(app)
    await export.enqueue_many([each for n in range(2000) for each in many(str(n), 2)])

    await app.run_until_idle(concurrency=15)

    assert len(set(app.seen[:2000])) == len(app.seen) / 2 == 2000


async def test_a_steady_stream_by_name_does_not_stop_the_work(app, make_app, monkeypatch, serving):
    export, sender, classify = declare(app), make_app(), Session.classify

    async def classify_as_another_comes(*arguments):
        await sender.enqueue("export", {"tenant": "stream"})
        await classify(*arguments)

    monkeypatch.setattr(Session, "classify", classify_as_another_comes)
    await export.enqueue_many(many("a", 50))
    await sender.enqueue("export", {"tenant": "stream"})

    async with serving(app, concurrency=4):
        await eventually(lambda: app.seen.count("a") == 50)
