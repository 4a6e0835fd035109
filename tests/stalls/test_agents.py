"""Agents that used to stop routing."""

import asyncio
import threading

from pydantic import BaseModel

from dispatcher import JoinSpec, Retry
from dispatcher.board import router
from dispatcher.board.rules import gathering
from dispatcher.board.rules.routing import Routing
from tests.support.waiting import PATIENCE, eventually


class Order(BaseModel):
    n: int


class Payment(BaseModel):
    n: int


class Parcel(BaseModel):
    n: int


async def test_runs_that_wait_to_retry_do_not_keep_new_artifacts_waiting(app, virtual, monkeypatch):
    monkeypatch.setattr(router, "MAX_QUEUED", 100)
    seen = []

    @app.agent("ship").consumes(Order).handler
    async def ship(ctx):
        seen.append(ctx.artifacts[0].n)
        raise Retry(after="1h")

    async with virtual(app) as clock:
        await app.publish_many([Order(n=0)] * 60)
        await clock.advance("1s")

        await app.publish(Order(n=1))
        await clock.advance()

    assert seen == [0] * 60 + [1]


def join_of_three(app, on):
    agent = app.agent("match").consumes(Order, Payment, Parcel, join=JoinSpec(on=on))
    agent.handler(lambda ctx: None)
    return [model(n=n) for model in (Order, Payment) for n in range(400)]


async def test_a_predicate_is_tried_a_bounded_number_of_times_for_one_arrival(app):
    tries = []
    waiting = join_of_three(app, lambda order, payment, parcel: tries.append(1))
    await app.publish_many([*waiting, Parcel(n=0)])

    await app.run_until_idle()

    assert len(tries) == gathering.MAX_TRIES < 400 * 400
    [event] = await app.audit(event="predicate_failed")
    assert "by=" in event["reason"]


async def test_a_worker_that_stops_does_not_route_the_rest_of_a_page(app, serving, monkeypatch):
    began, go_on, parcels, ended = threading.Event(), threading.Event(), set(), []

    def on(order, payment, parcel):
        parcels.add(parcel.n)
        if not began.is_set():
            began.set()
            go_on.wait(PATIENCE)

    def noting(*arguments):
        ended.append(route(*arguments))
        return ended[-1]

    route = Routing.route
    monkeypatch.setattr(Routing, "route", noting)
    join_of_three(app, on)
    await app.publish_many([Order(n=0), Payment(n=0), *(Parcel(n=n) for n in range(50))])

    async with serving(app):
        await asyncio.to_thread(began.wait, PATIENCE)
    go_on.set()

    await eventually(lambda: ended)
    assert parcels == {0}
