"""Shows the progress of what goes through many runs: searching, selecting, retrying, cancelling."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator, Sequence

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from dispatcher.client.guesses import nearest_run, recent_run_ids
from dispatcher.client.runs import OnProgress
from dispatcher.errors import RunNotFound
from dispatcher.features import Client
from dispatcher.model.search import BulkReport

_MOST_HINTS = 5


async def apply(
    client: Client, ids: Sequence[str], act: Callable[..., Awaitable[BulkReport]], title: str
) -> BulkReport:
    """`act` is `retry_many` or `cancel_many`."""
    with progress_bar(title, len(ids)) as progress:
        report = await act(ids, progress=progress)
    missing = [id for id, reason in report.refused.items() if reason == str(RunNotFound(id))]
    if missing and not report.interruption:
        known = await recent_run_ids(client)
        for id in missing[:_MOST_HINTS]:
            report.refused[id] += nearest_run(id, known)
    return report


@contextlib.contextmanager
def progress_bar(title: str, total: int | None = None) -> Iterator[OnProgress]:
    """Only a terminal shows it."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn()
    with Progress(
        *columns,
        TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ) as progress:
        bar = progress.add_task(title, total=total)
        yield lambda completed: progress.update(bar, completed=completed)
