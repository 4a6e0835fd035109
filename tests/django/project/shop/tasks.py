"""No task has retries, which would hide a broken connection."""

import asyncio
import time

from asgiref.sync import sync_to_async
from django.db import connection, transaction
from mysite.dispatch import app
from pydantic import BaseModel

from shop.models import Order


def mark(pk, by):
    """Returns the id of the database's process, which tells connections apart."""
    order = Order.objects.get(pk=pk)
    order.confirmed_by = by
    order.save()
    return connection.connection.info.backend_pid


@app.task(retries=0)
def confirm(ctx, pk: int) -> int:
    with transaction.atomic():
        return mark(pk, ctx.task_name)


@app.task(retries=0)
async def confirm_async(ctx, pk: int) -> int:
    await Order.objects.aget(pk=pk)
    return await sync_to_async(mark)(pk, ctx.task_name)


@app.task(retries=0)
async def confirm_in_thread(ctx, pk: int) -> int:
    return await asyncio.to_thread(mark, pk, ctx.task_name)


@app.task(retries=0)
async def confirm_in_step(ctx, pk: int) -> int:
    return await ctx.step("mark", mark, pk, ctx.task_name)


@app.task(retries=0, executor="process")
def confirm_in_process(ctx, pk: int) -> int:
    return mark(pk, ctx.task_name)


@app.task(retries=0, executor="process")
async def confirm_async_in_process(ctx, pk: int) -> int:
    return await sync_to_async(mark)(pk, ctx.task_name)


CONFIRMERS = {
    task.name: task
    for task in (
        *(confirm, confirm_async, confirm_in_thread, confirm_in_step),
        *(confirm_in_process, confirm_async_in_process),
    )
}


class Placed(BaseModel):
    pk: int


def exists(placed):
    return Order.objects.filter(pk=placed.pk).exists()


@app.agent("clerk", retries=0).consumes(Placed, where=exists).handler
def clerk(ctx):
    mark(ctx.artifacts[0].pk, "clerk")


def wait_for_others(item, count):
    """Returns only once `count` calls are under way together."""
    Order.objects.create(item=item)
    while Order.objects.filter(item=item).count() < count:
        time.sleep(0.02)
    return connection.connection.info.backend_pid


@app.task(retries=0)
def meet(ctx, item: str, count: int) -> int:
    return wait_for_others(item, count)


@app.task(retries=0)
async def meet_async(ctx, item: str, count: int) -> int:
    return await sync_to_async(wait_for_others)(item, count)


@app.task(retries=0)
def leave_a_transaction_open(ctx, pk: int) -> None:
    transaction.atomic().__enter__()
    mark(pk, "nobody")


@app.task(retries=0, timeout="200ms")
async def time_out_in_a_query(ctx) -> None:
    await sync_to_async(lambda: connection.cursor().execute("SELECT pg_sleep(0.6)"))()
