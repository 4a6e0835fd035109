"""Shell completion of the names that live in Redis."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

import typer

from dispatcher.cli.running import with_client
from dispatcher.client.guesses import recent_run_ids
from dispatcher.errors import DispatcherError
from dispatcher.features import Client
from dispatcher.runtime import runtime_of
from dispatcher.store import tasks

_SECONDS_TO_COMPLETE = 1.0
_MOST_OFFERED = 100


def complete_run(ctx: typer.Context, incomplete: str) -> list[str]:
    return _complete(ctx, incomplete, recent_run_ids)


def complete_queue(ctx: typer.Context, incomplete: str) -> list[str]:
    async def names(client: Client) -> list[str]:
        return [each.queue for each in (await client.status()).queues]

    return _complete(ctx, incomplete, names)


def complete_task(ctx: typer.Context, incomplete: str) -> list[str]:
    async def names(client: Client) -> list[str]:
        waiting = [each.task for each in (await client.status()).queues]
        return [*waiting, *await tasks.declared_queues(runtime_of(client).store)]

    return _complete(ctx, incomplete, names)


def complete_schedule(ctx: typer.Context, incomplete: str) -> list[str]:
    async def ids(client: Client) -> list[str]:
        return [each.id for each in await client.schedules.list(prefix=incomplete or None)]

    return _complete(ctx, incomplete, ids)


def _complete(
    ctx: typer.Context, incomplete: str, read: Callable[[Client], Awaitable[list[str]]]
) -> list[str]:
    async def briefly(client: Client) -> list[str]:
        return await asyncio.wait_for(read(client), _SECONDS_TO_COMPLETE)

    # A key press is no place for an error.
    with contextlib.suppress(DispatcherError, ValueError, TimeoutError):
        names = with_client(ctx.params.get("url"), ctx.params.get("namespace"), briefly)
        # Some shells expand what they are offered, so only plain words are.
        plain = (name for name in names if all(c.isalnum() or c in "-_.@+/:" for c in name))
        return sorted({name for name in plain if name.startswith(incomplete)})[:_MOST_OFFERED]
    return []
