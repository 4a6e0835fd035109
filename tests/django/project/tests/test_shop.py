"""The project's own tests, as its authors would write them. No Redis is running."""

import pytest
from django.db import connection, transaction
from django.utils.functional import SimpleLazyObject
from mysite.dispatch import app
from shop.models import Order
from shop.tasks import CONFIRMERS, Placed, confirm

from dispatcher import BlockingClient, Dispatcher, InvalidArguments
from dispatcher.django import enqueue_on_commit


@pytest.mark.django_db
@pytest.mark.parametrize("by", CONFIRMERS)
def test_an_order_is_confirmed(client, dispatcher_harness, django_capture_on_commit_callbacks, by):
    dispatcher_harness.raise_errors = True
    with django_capture_on_commit_callbacks(execute=True):
        pk = int(client.post("/orders", {"item": "tea", "by": by}).content)
    opened = connection.connection

    assert dispatcher_harness.enqueued(by) == [{"pk": pk}]
    assert Order.objects.get().confirmed_by == ""
    dispatcher_harness.advance()

    assert Order.objects.get().confirmed_by == by
    assert connection.connection is opened


@pytest.mark.django_db
def test_an_agents_predicate_sees_the_tests_rows(dispatcher_harness):
    app.blocking.publish(Placed(pk=Order.objects.create(item="tea").pk))
    dispatcher_harness.advance()

    assert Order.objects.get().confirmed_by == "clerk"


@pytest.mark.django_db(transaction=True)
def test_only_a_committed_transaction_enqueues(client, dispatcher_harness):
    assert client.post("/orders", {"item": "sold out"}).status_code == 409
    assert dispatcher_harness.enqueued(confirm) == []

    with transaction.atomic():
        assert enqueue_on_commit(confirm.options(delay="1h"), pk=1) is None
        with transaction.atomic():
            enqueue_on_commit(confirm, 2)
            transaction.set_rollback(True)
        assert dispatcher_harness.enqueued(confirm) == []
    enqueue_on_commit(confirm, 3)

    assert dispatcher_harness.enqueued(confirm) == [{"pk": 1}, {"pk": 3}]
    assert len({run.due_at for run in app.blocking.runs.list()}) == 2


@pytest.mark.django_db(transaction=True)
def test_bad_arguments_roll_the_transaction_back(dispatcher_harness):
    @transaction.atomic
    def place():
        Order.objects.create(item="tea")
        enqueue_on_commit(confirm, "first")

    with pytest.raises(InvalidArguments, match="pk: Input should be a valid integer"):
        place()
    with pytest.raises(TypeError, match="takes a task and then its arguments"):
        enqueue_on_commit(confirm.blocking.enqueue(1))

    assert not Order.objects.exists()


@pytest.mark.django_db(transaction=True)
@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_an_async_enqueue_in_on_commit_is_reported(client, dispatcher_harness, caplog):
    client.post("/careless", {"item": "tea"})

    assert dispatcher_harness.enqueued(confirm) == []
    assert [record.levelname for record in caplog.records] == ["ERROR"]
    assert "task.blocking.enqueue" in caplog.text


@pytest.mark.django_db
def test_a_query_of_pks_is_read_in_the_callers_transaction(dispatcher_harness):
    pks = [Order.objects.create(item=item).pk for item in ("tea", "jam")]

    BlockingClient().enqueue_many("confirm", Order.objects.order_by("pk").values("pk"))

    assert dispatcher_harness.enqueued(confirm) == [{"pk": pk} for pk in pks]


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("value", "mend"),
    [
        (Order(pk=1), r"a model instance \(Order\), .* Pass its pk"),
        ({"orders": [Order(pk=1), Order(pk=2)]}, r"a model instance \(Order\), .* Pass its pk"),
        (SimpleLazyObject(lambda: Order(pk=1)), r"a model instance \(Order\), .* Pass its pk"),
        (Order.objects.all(), "a QuerySet. Pass a list of pks"),
    ],
    ids=["row", "nested", "lazy", "query"],
)
def test_a_row_as_an_argument_gets_one_message_with_the_mend(dispatcher_harness, value, mend):
    untyped = Dispatcher().task(name="untyped")(lambda ctx, pk: None)

    for enqueue in (
        confirm.blocking.enqueue,
        untyped.blocking.enqueue,
        lambda pk: enqueue_on_commit(confirm, pk),
        lambda pk: BlockingClient().enqueue("another_services", {"pk": pk}),
    ):
        with pytest.raises(InvalidArguments, match=f"pk: got {mend}") as caught:
            enqueue(value)
        assert list(caught.value.problems) == ["pk"]


def test_a_handler_that_takes_a_row_gets_the_same_mend():
    @Dispatcher().task
    def ship(ctx, orders: list[Order] | None): ...

    with pytest.raises(ValueError, match=r"'orders' takes a model instance \(Order\).* its pk"):
        ship.blocking.enqueue(None)
