"""Enqueueing once a transaction has committed."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec

from django.db import transaction

from dispatcher.client.task import Task, template_of
from dispatcher.django.arguments import plain_call
from dispatcher.django.project import is_django_task
from dispatcher.model.names import shown
from dispatcher.store.direct import run_here

if TYPE_CHECKING:
    from django import tasks

Parameters = ParamSpec("Parameters")


def enqueue_on_commit(
    task: "Task[Parameters, Any] | tasks.Task[Parameters, Any]",
    /,
    *args: Parameters.args,
    **kwargs: Parameters.kwargs,
) -> None:
    """Start a run when the default database's transaction commits, or now if there is none.

    The arguments are checked and copied at once, so bad ones raise inside the transaction.
    """
    transaction.on_commit(_prepare(task, args, kwargs))


def _prepare(task: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[[], object]:
    if isinstance(task, Task):
        template = template_of(task)
        run = template.new_run(template.task.signature.bind(args, kwargs))
        return lambda: run_here(template.start(run))
    if is_django_task(task):
        call = plain_call(task.module_path, args, kwargs)
        return functools.partial(task.enqueue, *call["args"], **call["kwargs"])
    raise TypeError(
        f"enqueue_on_commit takes a task and then its arguments, but got {shown(task)}. "
        "Write it like enqueue_on_commit(send_receipt, order.pk)."
    )
