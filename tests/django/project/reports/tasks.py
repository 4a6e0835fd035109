"""Tasks of `django.tasks`, which know nothing of Dispatcher."""

import asyncio
import contextlib
import os

from django.tasks import task
from shop.models import Order

ran = []


@task
def echo(*args, **kwargs):
    ran.append(args)
    return args, kwargs


@task
async def count_orders(item):
    return await Order.objects.filter(item=item).acount()


@task(priority=10, queue_name="slow")
def urgent():
    ran.append("urgent")


@task
def divide(by):
    return 1 / by


@task
async def divide_async(by):
    return 1 / by


@task
def unstorable():
    return {1, 2}


@task(timeout="1s")
async def give(what):
    if what == "too late":
        with contextlib.suppress(asyncio.CancelledError):
            await ran[0].sleep("1h")
    return {"too large": "x" * 2**23, "not a number": float("nan")}.get(what)


@task(takes_context=True, retries=2, backoff="1m")
def third_time_lucky(context):
    result = context.task_result
    ran.append((context.attempt, result.id, result.status, len(result.errors)))
    if context.attempt < 3:
        raise (KeyError, OSError)[context.attempt - 1]
    return "done"


@task(takes_context=True)
async def own_status(context):
    return (await own_status.aget_result(context.task_result.id)).status


@task(timeout="1s")
async def endless():
    await ran[0].sleep("1h")


@task(executor="process")
def process_id():
    return os.getpid()


@task(backend="immediate")
def elsewhere():
    return "here"
