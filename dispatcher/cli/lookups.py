"""What a half-typed or mistyped name may have meant: for shell completion and for errors."""

import asyncio
import contextlib
import difflib
from collections.abc import Awaitable, Callable, Iterable

import typer

from dispatcher.cli.running import with_client
from dispatcher.client import Client
from dispatcher.client.runs import STATUSES
from dispatcher.errors import DispatcherError
from dispatcher.store import run_ids, tasks

_SECONDS_TO_COMPLETE = 1.0
_MOST_OFFERED = 100
# Ids begin with their time, so any two of one day are more alike than two words that are confused.
_LEAST_LIKENESS = 0.8


async def recent_run_ids(client: Client) -> list[str]:
    found = []
    for status in STATUSES:
        async for page in run_ids.pages(client._store, status):
            found += page
            break
    return found


def nearest_run(id: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing if no id is close."""
    known = list(known)
    close = [each for each in known if id and id in each]
    close = close or difflib.get_close_matches(id[:300], known, n=1, cutoff=_LEAST_LIKENESS)
    return f' Did you mean "{close[0]}"?' if close else ""


def complete_run(ctx: typer.Context, incomplete: str) -> list[str]:
    return _complete(ctx, incomplete, recent_run_ids)


def complete_queue(ctx: typer.Context, incomplete: str) -> list[str]:
    async def names(client: Client) -> list[str]:
        return [each.queue for each in (await client.status()).queues]

    return _complete(ctx, incomplete, names)


def complete_task(ctx: typer.Context, incomplete: str) -> list[str]:
    async def names(client: Client) -> list[str]:
        waiting = [each.task for each in (await client.status()).queues]
        return [*waiting, *await tasks.declared_queues(client._store)]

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
