"""The backend, through Django's public API: a test for each thing that Django documents of one."""

import pickle
from datetime import UTC, datetime, timedelta

import pytest
from asgiref.sync import async_to_sync
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.core.management.base import SystemCheckError
from django.db import transaction
from django.tasks import TaskResultStatus, default_task_backend, signals, task, task_backends
from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist, TaskResultMismatch
from mysite.dispatch import app
from reports import late, tasks
from reports.tasks import divide, echo
from shop.models import Order

from dispatcher.django import Backend, enqueue_on_commit
from dispatcher.testing import Harness

READY, RUNNING = TaskResultStatus.READY, TaskResultStatus.RUNNING
FAILED, SUCCESSFUL = TaskResultStatus.FAILED, TaskResultStatus.SUCCESSFUL


@pytest.fixture(autouse=True)
def clock():
    tasks.ran.clear()
    with Harness(app, concurrency=1) as clock:
        yield clock


@pytest.fixture
def finished(clock):
    def finished(result, after=0):
        clock.advance(after)
        result.refresh()
        return result

    return finished


@pytest.fixture
def heard():
    heard = []

    def hear(signal, sender, task_result, **kwargs):
        errors = [error.exception_class for error in task_result.errors]
        heard.append((signal, sender, task_result.id, task_result.status, errors))

    for signal in signals.task_enqueued, signals.task_started, signals.task_finished:
        signal.connect(hear)
    return heard, hear  # Signals keep no receiver alive.


def test_it_has_every_feature_and_passes_the_checks():
    features = "defer", "async_task", "get_result", "priority"

    assert isinstance(task_backends["default"], Backend)
    assert [getattr(default_task_backend, f"supports_{each}") for each in features] == [True] * 4
    call_command("check")


def test_a_result_is_ready_and_stays_so_until_it_is_refreshed(clock):
    result = echo.enqueue(1, "two", three=[3.0])
    stored = echo.get_result(result.id)
    clock.advance()

    for each in result, stored:
        assert (each.task, each.backend, each.status) == (echo, "default", READY)
        assert (each.args, each.kwargs) == ([1, "two"], {"three": [3.0]})
        assert (each.started_at, each.last_attempted_at, each.finished_at) == (None, None, None)
        assert (each.attempts, each.worker_ids, each.errors) == (0, [], [])
        assert each.enqueued_at.tzinfo is not None
        assert not each.is_finished
        with pytest.raises(ValueError, match="not finished"):
            _ = each.return_value
    assert isinstance(result.id, str)
    assert len(result.id) < 64


def test_a_success_has_its_value_times_and_worker(clock, finished):
    start = clock.now
    result = echo.using(run_after=start + timedelta(minutes=1)).enqueue(1, key=None)

    finished(result, "1h")

    assert (result.status, result.is_finished, result.errors) == (SUCCESSFUL, True, [])
    assert result.return_value == [[1], {"key": None}]
    assert result.enqueued_at == start
    assert result.started_at == result.last_attempted_at == start + timedelta(minutes=1)
    assert result.finished_at == result.started_at
    assert result.worker_ids == [app.blocking.status().workers[0].name]
    assert pickle.loads(pickle.dumps(result)) == result


def test_values_pass_through_json(finished):
    result = finished(echo.enqueue((1, 2), {3: b"bytes"}, 10**30, "é\0"))

    assert tasks.ran == [([1, 2], {"3": "bytes"}, 10**30, "é\0")]
    assert result.args == result.return_value[0] == list(tasks.ran[0])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (datetime(2027, 1, 1, tzinfo=UTC), "Unsupported type"),
        ([Order(pk=1)], r"Argument 1 of reports.tasks.echo is a model instance .* Pass its pk"),
    ],
)
def test_what_json_cannot_hold_is_refused_at_the_enqueue(clock, value, message):
    with pytest.raises(TypeError, match=message):
        echo.enqueue(value)
    assert clock.enqueued(echo) == []


@pytest.mark.parametrize(
    ("failing", "args", "kind"),
    [
        (divide, [0], ZeroDivisionError),
        (tasks.divide_async, [0], ZeroDivisionError),
        (divide, [], TypeError),
        (tasks.unstorable, [], TypeError),
    ],
)
def test_a_failure_has_its_error_and_is_not_retried(finished, failing, args, kind):
    result = finished(failing.enqueue(*args), "1d")

    assert (result.status, result.is_finished, result.attempts) == (FAILED, True, 1)
    [error] = result.errors
    assert error.exception_class is kind
    assert error.traceback.startswith("Traceback")
    assert kind.__name__ in error.traceback.splitlines()[-1]
    assert result.finished_at == result.started_at is not None
    with pytest.raises(ValueError, match="Task failed"):
        _ = result.return_value


def test_a_task_may_ask_for_retries_and_its_context_follows_them(finished):
    result = tasks.third_time_lucky.enqueue()

    assert (finished(result).status, result.attempts, result.finished_at) == (READY, 1, None)
    assert finished(result, "1h").return_value == "done"

    assert tasks.ran == [(n + 1, result.id, RUNNING, n) for n in range(3)]
    assert [error.exception_class for error in result.errors] == [KeyError, OSError]
    assert result.attempts == 3
    assert result.started_at + timedelta(minutes=3) <= result.last_attempted_at


def test_a_backend_may_ask_for_retries(finished):
    result = finished(divide.using(backend="patient").enqueue(0), "1d")

    assert (result.status, result.attempts, len(result.errors)) == (FAILED, 2, 2)
    assert task_backends["patient"].get_result(result.id).backend == "patient"


def test_a_timeout_and_a_cancellation_are_failures(clock, finished, heard):
    tasks.ran.append(clock)
    slow, cancelled = tasks.endless.enqueue(), echo.enqueue()
    app.blocking.runs.get(cancelled.id).cancel()

    assert finished(slow).status == RUNNING
    assert [error.exception_class for error in finished(slow, "2s").errors] == [TimeoutError]
    assert heard[0][-1] == (signals.task_finished, Backend, slow.id, FAILED, [TimeoutError])
    assert (finished(cancelled).status, cancelled.attempts) == (FAILED, 0)
    assert [error.exception_class.__name__ for error in cancelled.errors] == ["RunFailed"]


def test_higher_priorities_run_first(clock):
    for priority in 0, -100, 100, 5:
        echo.using(priority=priority).enqueue(priority)
    tasks.urgent.enqueue()

    clock.advance()

    assert tasks.ran == [(100,), "urgent", (5,), (0,), (-100,)]


def test_run_after_holds_a_task_back_and_comes_back_with_the_rest_of_using(clock, finished):
    changed = echo.using(run_after=clock.now + timedelta(hours=1), priority=3, queue_name="slow")
    result, overdue = changed.enqueue(), echo.using(run_after=clock.now - timedelta(1)).enqueue()

    assert (finished(result, "3599s").status, finished(overdue).status) == (READY, SUCCESSFUL)
    assert finished(result, "1s").status == SUCCESSFUL
    assert echo.get_result(result.id).task == changed
    assert app.blocking.runs.get(result.id).info().queue == "slow"


def test_without_time_zones_all_times_are_local(clock, finished, settings):
    settings.USE_TZ, settings.TIME_ZONE = False, "Asia/Tokyo"
    due = clock.now.replace(tzinfo=None) + timedelta(hours=9, minutes=1)

    result = finished(echo.using(run_after=due).enqueue(), "1h")

    assert (result.started_at, echo.get_result(result.id).task.run_after) == (due, due)


@pytest.mark.parametrize(
    "changes",
    [
        {"priority": 101},
        {"priority": 0.5},
        {"queue_name": "unlisted"},
        {"run_after": datetime(2027, 1, 1)},
    ],
)
def test_an_invalid_task_is_refused(changes):
    with pytest.raises(InvalidTask):
        echo.using(**changes)


def test_a_task_must_be_at_the_top_of_a_module():
    with pytest.raises(InvalidTask, match="module level"):
        task(lambda: None)


@pytest.mark.django_db
def test_the_async_calls_and_async_tasks(clock):
    Order.objects.create(item="tea")
    result = async_to_sync(tasks.count_orders.aenqueue)("tea")
    own = tasks.own_status.enqueue()

    assert async_to_sync(tasks.count_orders.aget_result)(result.id).status == READY
    clock.advance()
    async_to_sync(result.arefresh)()

    assert result.return_value == 1
    assert async_to_sync(default_task_backend.aget_result)(own.id).return_value == RUNNING


@pytest.mark.parametrize("get", [echo.get_result, async_to_sync(echo.aget_result)])
def test_a_result_that_is_missing_or_anothers_is_refused(clock, get):
    trimmed, not_djangos = echo.enqueue(), app.blocking.enqueue("another_services")
    clock.advance("2d")

    for id in "unknown", "", "\ud800", 7, trimmed.id, not_djangos.id:
        with pytest.raises(TaskResultDoesNotExist):
            get(id)
    with pytest.raises(TaskResultMismatch):
        get(divide.enqueue(1).id)


@pytest.mark.parametrize("dividing", [divide, tasks.divide_async])
@pytest.mark.parametrize(("by", "end"), [(1, (SUCCESSFUL, [])), (0, (FAILED, [ZeroDivisionError]))])
def test_signals_are_sent(clock, heard, dividing, by, end):
    enqueue = dividing.enqueue if dividing is divide else async_to_sync(dividing.aenqueue)

    id = enqueue(by).id
    clock.advance()

    assert heard[0] == [
        (signals.task_enqueued, Backend, id, READY, []),
        (signals.task_started, Backend, id, RUNNING, []),
        (signals.task_finished, Backend, id, *end),
    ]


@pytest.mark.parametrize("what", ["too large", "not a number", "too late"])
def test_no_signal_reports_a_success_that_is_not_stored(clock, finished, heard, what):
    tasks.ran.append(clock)

    result = finished(tasks.give.enqueue(what), "1m")

    assert heard[0][-1][:4] == (signals.task_finished, Backend, result.id, FAILED)
    assert result.status == FAILED


def test_a_task_that_will_be_retried_has_not_finished(clock, heard):
    divide.using(backend="patient").enqueue(0)
    clock.advance("1h")

    started, finished = signals.task_started, signals.task_finished
    assert [each[0] for each in heard[0][1:]] == [started, started, finished]


@pytest.mark.django_db(transaction=True)
def test_an_enqueue_is_at_once_unless_it_is_put_off_until_the_commit(clock):
    with transaction.atomic():
        echo.enqueue("at once")
        enqueue_on_commit(echo, "rolled back")
        transaction.set_rollback(True)
    with transaction.atomic():
        enqueue_on_commit(echo, items := ["as it was"], key=1)
        items.clear()
        with pytest.raises(TypeError, match="Pass its pk"):
            enqueue_on_commit(echo, order=Order(pk=1))

    assert clock.enqueued(echo) == [
        {"args": ["at once"], "kwargs": {}},
        {"args": [["as it was"]], "kwargs": {"key": 1}},
    ]


def test_tasks_of_a_module_that_is_imported_late_or_of_another_backend_run(clock, finished):
    results = late.shout.enqueue("a"), late.whisper.enqueue("B")
    moved = tasks.elsewhere.using(backend="default").enqueue()

    assert [finished(each).return_value for each in (*results, moved)] == ["A", "b", "here"]
    assert clock.enqueued(late.shout) == [{"args": ["a"], "kwargs": {}}]
    with pytest.raises(InvalidTask, match=r"has retries, .* in an installed app's tasks.py"):
        late.stubborn.enqueue()


@pytest.mark.parametrize("path", ["os.getpid", "reports.gone.task", "reports.__main__.x", ".x", ""])
def test_a_run_can_call_nothing_but_a_task(clock, path):
    run = app.blocking.enqueue("django.tasks:patient", {"path": path})
    clock.advance()

    assert run.status() == "failed"
    assert "cannot import the Django task" in run.info().error


def test_a_backend_that_no_worker_would_serve_is_refused(settings):
    settings.TASKS = {**settings.TASKS, "new": {"BACKEND": "dispatcher.django.Backend"}}
    with pytest.raises(ImproperlyConfigured, match="Name it in the settings module"):
        echo.using(backend="new").enqueue()

    settings.INSTALLED_APPS = ["shop"]
    with pytest.raises(ImproperlyConfigured, match=r'"dispatcher\.django" in INSTALLED_APPS'):
        echo.enqueue()
    with pytest.raises(SystemCheckError, match=r"dispatcher\.E001"):
        call_command("check")
