"""Batches, joins and filters as pure functions of a sequence of artifacts."""

from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from dispatcher.board.rules.artifacts import Entry, dump_payload
from dispatcher.board.rules.gathering import BatchSpec, JoinSpec
from dispatcher.board.rules.routing import Routing
from dispatcher.board.rules.subscriptions import Subscription


class Order(BaseModel):
    n: int


class Payment(BaseModel):
    n: int


def entries(*timed):
    return [
        Entry(f"{ms}-{at}", type(obj).__name__, dump_payload(obj), "shop", frozenset(), "c")
        for at, (ms, obj) in enumerate(timed)
    ]


def routing(*models, **options):
    return Routing("agent", [Subscription(models, **options)], {})


def places(groups):
    return [[entry.position.sequence for entry in group] for group in groups]


def faults(routed):
    return [(problem.fault, problem.entry.position.sequence) for problem in routed.problems]


def test_a_batch_is_timed_from_its_first_item_even_in_a_backlog():
    backlog = entries(*[(ms, Order(n=0)) for ms in (1000, 1900, 2000, 2001, 2002, 2003)])
    routed = routing(Order, batch=BatchSpec(size=3, timeout=1)).route(backlog, now=2500)
    assert places(routed.groups) == [[0, 1], [2, 3, 4]]
    assert routed.deadline == 3003


def test_nothing_expires_while_its_partner_may_still_be_unread():
    join = routing(Order, Payment, join=JoinSpec(by="n", timeout=1))
    order, payment = entries((1000, Order(n=1)), (1999, Payment(n=1)))
    assert join.route([order], now=None).problems == []
    routed = join.route([payment], now=10**9)
    assert (places(routed.groups), routed.release) == ([[0, 1]], [order.id])


def test_groups_follow_the_order_of_the_types_and_the_oldest_goes_first():
    arrivals = entries((1, Payment(n=1)), (2, Payment(n=2)), (3, Order(n=3)), (4, Order(n=4)))
    assert places(routing(Order, Payment).route(arrivals, 5).groups) == [[2, 0], [3, 1]]


def test_a_type_named_twice_needs_two_artifacts():
    arrivals = entries(*[(1, Order(n=n)) for n in (1, 2, 1)])
    assert places(routing(Order, Order).route(arrivals, 5).groups) == [[0, 1]]
    same = JoinSpec(on=lambda a, b: a.n == b.n)
    assert places(routing(Order, Order, join=same).route(arrivals, 5).groups) == [[0, 2]]


def test_a_full_join_gives_up_its_oldest_and_says_so():
    join = routing(Order, Payment, join=JoinSpec(by="n", max_pending=2))
    routed = join.route(entries(*[(1, Order(n=n)) for n in range(3)]), 5)
    assert faults(routed) == [("join_overflowed", 0)]
    assert len(routed.hold) == 2


def test_a_join_predicate_that_raises_for_one_partner_tries_the_others():
    join = routing(Order, Payment, join=JoinSpec(on=lambda a, b: b.n / a.n == 1))
    routed = join.route(entries((1, Order(n=0)), (1, Order(n=2)), (1, Payment(n=2))), 5)
    assert places(routed.groups) == [[1, 2]]
    assert faults(routed) == [("predicate_failed", 2)]
    assert "with 1-0" in routed.problems[0].reason


def test_a_key_that_cannot_be_hashed_is_reported_and_not_kept():
    join = routing(Order, Payment, join=JoinSpec(by=lambda payload: [payload.n]))
    routed = join.route(entries((1, Order(n=0))), 5)
    assert (faults(routed), routed.hold) == ([("predicate_failed", 0)], {})


def test_waiting_artifacts_follow_a_changed_declaration():
    waiting = entries(*[(1, Order(n=n)) for n in range(3)])
    changed = routing(Order, where=lambda order: order.n > 0, batch=BatchSpec(size=2))
    routed = changed.route([], 5, restored=waiting)
    assert places(routed.groups) == [[1, 2]]
    assert faults(routed) == [("waiting_artifact_dropped", 0)]
    assert sorted(routed.release) == [entry.id for entry in waiting]


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    steps=st.lists(
        st.tuples(st.integers(0, 600), st.sampled_from([Order, Payment]), st.integers(0, 3)),
        max_size=30,
    ),
    join=st.sampled_from(
        [
            None,
            JoinSpec(by="n", timeout=1),
            JoinSpec(by="n", max_pending=2),
            JoinSpec(on=lambda a, b: a.n <= b.n, timeout=1, max_pending=3),
        ]
    ),
    batch=st.sampled_from([None, BatchSpec(size=3), BatchSpec(size=3, timeout=1)]),
)
def test_a_restart_after_every_artifact_changes_nothing_and_loses_nothing(steps, join, batch):
    now, timed = 1, []
    for gap, model, n in steps:
        now += gap
        timed.append((now, model(n=n)))
    arrivals = entries(*timed)
    whole = routing(Order, Payment, join=join, batch=batch).route(arrivals, now)

    held, groups, lost = {}, [], []
    for entry in arrivals:
        fresh = routing(Order, Payment, join=join, batch=batch)
        routed = fresh.route([entry], entry.position.ms, restored=held.values())
        held |= routed.hold
        for id in routed.release:
            del held[id]
        groups += routed.groups
        lost += faults(routed)

    assert (places(groups), sorted(lost), held) == (
        places(whole.groups),
        sorted(faults(whole)),
        whole.hold,
    )
    fates = [at for group in places(groups) for at in group] + [at for _, at in lost]
    fates += [entry.position.sequence for entry in held.values()]
    assert sorted(fates) == list(range(len(arrivals)))
