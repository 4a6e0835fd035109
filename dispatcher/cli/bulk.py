"""Acts on many runs: finds them, asks first, shows progress, and reports what was left alone."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from dispatcher.client.guesses import nearest_run, recent_run_ids
from dispatcher.errors import Conflict, DispatcherError, RunNotFound
from dispatcher.features import Client
from dispatcher.model.records import RunStatus
from dispatcher.runtime import runtime_of
from dispatcher.store import run_ids

_AT_ONCE = 16
_MOST_HINTS = 5


@dataclass
class Report:
    done: list[str] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    """Why, by run id."""
    interruption: str | None = None


async def select(client: Client, statuses: Sequence[RunStatus], **filters: str | None) -> list[str]:
    """The runs that match now. Acting on this list alone means that the count asked about holds."""
    ids: dict[str, None] = {}
    with _progress() as progress:
        bar = progress.add_task("Finding runs", total=None)
        for status in statuses:
            async for page in run_ids.pages(runtime_of(client).store, status, **filters):
                ids |= dict.fromkeys(page)
                progress.update(bar, completed=len(ids))
    return list(ids)


async def apply(
    client: Client, ids: Sequence[str], act: Callable[[str], Awaitable[object]], title: str
) -> Report:
    report, pending, missing = Report(), iter(ids), []

    async def work() -> None:
        for id in pending:
            try:
                await act(id)
                report.done.append(id)
            except RunNotFound as error:
                report.refused[id] = str(error)
                missing.append(id)
            except Conflict as error:
                report.refused[id] = str(error)
            except DispatcherError as error:
                report.interruption = str(error)
            progress.advance(bar)
            if report.interruption:
                return

    with _progress() as progress:
        bar = progress.add_task(title, total=len(ids))
        await asyncio.gather(*(work() for _ in range(_AT_ONCE)))
    if missing and not report.interruption:
        known = await recent_run_ids(client)
        for id in missing[:_MOST_HINTS]:
            report.refused[id] += nearest_run(id, known)
    return report


def _progress() -> Progress:
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn()
    return Progress(
        *columns,
        TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
